"""Text that may hold users' names, made safe to show and fitted to a width."""

import shlex
import unicodedata
from collections.abc import Sequence

from rich.cells import cell_len, chop_cells

from fitline.wording import escape_unless

# The joiners that Persian, Indic scripts and emoji are written with.
_JOINERS = "\u200c\u200d"


def visible(text: str) -> str:
    """With control and direction characters spelt out, so that they cannot hide or reorder text."""
    return text if text.isprintable() else escape_unless(_is_harmless, text)


def _is_harmless(letter: str) -> bool:
    return letter.isprintable() or letter in _JOINERS or unicodedata.category(letter) == "Zs"


def shorten(text: str, most: int) -> str:
    """Cut in the middle, since names that share a start often differ at the end."""
    if len(text) <= most:
        return text
    tail = (most - 1) // 2
    return f"{text[: most - 1 - tail]}…{text[len(text) - tail :]}"


def wrap(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    """`first` and `rest` start the lines. Widths are in cells, of which 漢 takes two."""
    lines, start = [first], first
    for word in visible(text).split(" "):
        for piece in chop_cells(word, width - max(len(first), len(rest))) or [""]:
            if lines[-1] == start:
                lines[-1] += piece
            elif cell_len(lines[-1]) + 1 + cell_len(piece) <= width:
                lines[-1] += f" {piece}"
            else:
                lines.append(rest + piece)
                start = rest
    return [line.rstrip() for line in lines]


def flow(items: Sequence[str], width: int) -> list[str]:
    """Items side by side, with a line break only ever between two."""
    lines: list[str] = []
    for item in items:
        if lines and cell_len(lines[-1]) + 3 + cell_len(item) <= width:
            lines[-1] += f"   {item}"
        else:
            lines += wrap(item, width, rest="  ")
    return lines


def align_decimals(numbers: Sequence[str]) -> list[str]:
    """Padded to one width, with their decimal points in line."""
    wholes = [len(text.partition(".")[0]) for text in numbers]
    shifted = [" " * (max(wholes) - whole) + t for t, whole in zip(numbers, wholes, strict=True)]
    width = max(map(len, shifted), default=0)
    return [text.ljust(width) for text in shifted]


def shell_word(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # Control characters must not reach the terminal, and $'…' is how a shell reads them back.
    spelt = (
        c
        if c.isprintable() and c not in "'\\!"
        else "".join(f"\\{byte:03o}" for byte in c.encode(errors="surrogateescape"))
        for c in text
    )
    return f"$'{''.join(spelt)}'"
