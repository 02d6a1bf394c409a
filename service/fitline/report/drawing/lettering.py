"""Fits users' names to a plot's fonts and space."""

import unicodedata
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

from fitline.formatting.text import shorten, visible
from fitline.wording import escape_unless

OWN_FONT = "DejaVu Sans"  # comes with matplotlib
_WIDER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Arial Unicode MS"),
    *("Microsoft YaHei", "Malgun Gothic"),
)


@cache
def png_fonts() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return [OWN_FONT, *(name for name in _WIDER_FONTS if name in installed)]


@cache
def _letters(font: str) -> frozenset[str]:
    return frozenset(map(chr, get_font(findfont(FontProperties(family=[font]))).get_charmap()))


def for_png(text: str) -> str:
    """Escapes the letters that no installed font has, which would be drawn as boxes."""
    known = [_letters(font) for font in png_fonts()]
    return escape_unless(lambda letter: any(letter in font for font in known), text)


def for_measuring(text: str) -> str:
    """A letter that only the reader's fonts have is measured as a wide one."""
    known = _letters(OWN_FONT)
    return "".join(c if c in known else "W" for c in text)


def fit_label(text: str, room: int, *, png: bool) -> str:
    """Cut to the width of about `room` ordinary letters."""
    text = visible(shorten(text, 4 * room))
    text = for_png(text) if png else text
    most = min(len(text), 2 * room)
    while _width(shorten(text, most)) > room:
        most -= 1
    return shorten(text, most)


def _width(text: str) -> float:
    wide = sum(c in "MWmw@%…" or unicodedata.east_asian_width(c) in "WF" for c in text)
    return len(text) + 0.7 * wide + 0.15 * sum(map(str.isupper, text))
