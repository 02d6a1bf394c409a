"""Turns a text file's bytes into UTF-8, by the encoding that is given or that chardet finds."""

import codecs
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from fitline.errors import FitlineError, InvalidError, UnreadableError, UnsupportedMediaError
from fitline.tables.content import Content
from fitline.tables.faults import damaged
from fitline.tables.warnings import FileWarning
from fitline.wording import quote, truncate

_UNICODE = ("utf-8", "utf-8-sig", "utf-16")
# What spreadsheets write. With all its candidates chardet is wrong far more often.
_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp932", "euc_kr", "gb18030")
# Python has these codecs too, but they are for names and source code.
_NOT_FOR_FILES = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "undefined")
_BLOCK = 2**20
_SAMPLED_LINES = 500
# chardet weighs letters, and without any it takes £5 for the Polish Ł5 and °C for Korean.
# These few outweigh no real text, and leave a table of symbols and numbers Western.
_SOME_ENGLISH = b"the total price of other\n"
_CONTROL = re.compile(b"[\0-\x08]")


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str = "utf-8"
    warnings: Sequence[FileWarning] = ()


def encoding_of(content: Content, given: str | None) -> Encoding:
    if given is not None:
        return Encoding(codec_name(given))
    if not (sample := _sample(content)):
        return Encoding()
    import chardet  # Slow to load, and ASCII needs none of it.

    found = chardet.detect(
        sample + _SOME_ENGLISH,
        include_encodings=_UNICODE + _CODE_PAGES,
        compat_names=False,
    )
    if found["encoding"] is None:
        raise not_text()
    if (name := codec_name(found["encoding"])) in _UNICODE:
        return Encoding(name)
    words = re.findall(r'[^\s,;|"]+', sample.decode(name, "replace"), re.ASCII)
    # A wrong guess shows best in the word that holds the most of it.
    word = truncate(max(words, key=_count_odd), 30)
    return Encoding(name, [("encoding_guessed", {"encoding": name, "word": word})])


def _count_odd(word: str) -> int:
    return len(word) - len(word.encode("ascii", "ignore"))


def _sample(content: Content) -> bytes:
    """The first lines that are not ASCII, however late, and differ in more than their numbers."""
    whole = np.frombuffer(content, np.uint8)
    for at in range(0, len(whole), _BLOCK):
        if (block := whole[at : at + _BLOCK]).max() >= 0x80:
            first = at + int(np.argmax(block >= 0x80))
            start = max(content.rfind(b"\n", 0, first) + 1, first - 1000)
            end = content.find(b"\n", start + _BLOCK) + 1 or len(content)
            odd = (line for line in io.BytesIO(content[start:end]) if not line.isascii())
            lines = islice(odd, _SAMPLED_LINES)
            return b"".join({line.translate(None, b"0123456789."): line for line in lines}.values())
    return b""


def codec_name(given: str) -> str:
    try:
        name = codecs.lookup(given).name
        if name not in _NOT_FOR_FILES:
            "".encode(name)  # Refuses codecs that do not give text, such as zlib.
            return "utf-8" if name == "utf-8-sig" else name
    except (LookupError, ValueError):
        pass
    raise InvalidError(
        "unknown_encoding",
        f"`encoding` is {quote(given)}, which is not a text encoding. "
        'Give one such as "utf-8", "cp1252", "cp1250" or "shift_jis".',
    )


def as_utf8(content: Content, encoding: str, lines_above: int = 0) -> Content:
    """UTF-8 comes back as it is, unchecked: pass the fault of a later byte to `undecodable`."""
    if encoding == "utf-8":
        return content
    try:
        return str(content, encoding).encode()
    except UnicodeError:
        raise undecodable(content, encoding, lines_above) from None


def undecodable(content: Content, encoding: str = "utf-8", lines_above: int = 0) -> FitlineError:
    try:
        str(content, encoding)
    except UnicodeDecodeError as fault:
        above = str(content[: fault.start], encoding, "replace")
        line = lines_above + 1 + (above.count("\n") or above.count("\r"))
        return not_in(encoding, f"on line {line:,}")
    return damaged("CSV")


def not_in(encoding: str, where: str) -> UnreadableError:
    return UnreadableError(
        "mixed_encoding",
        f"Text {where} is not in {encoding}, as which the file was read. Set `encoding` to the "
        "right one or, if the file mixes two, check its accents and save it as CSV in UTF-8.",
    )


def refuse_binary(text: Content) -> None:
    if _CONTROL.search(text, 0, 1000):
        raise not_text()


def not_text() -> UnsupportedMediaError:
    return UnsupportedMediaError(
        "unsupported_file",
        "The file is in no known format, and holds control characters such as NUL, so it is not "
        'text. If it is UTF-16 with no byte-order mark, set `encoding` to "utf-16-le". '
        "Otherwise save it as CSV in UTF-8.",
    )
