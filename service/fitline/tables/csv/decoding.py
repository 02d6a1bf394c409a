"""Turns a text file's bytes into UTF-8."""

import math
import re

import numpy as np
from charset_normalizer import from_bytes

from fitline.errors import UnreadableError, UnsupportedMediaError
from fitline.tables.content import Content
from fitline.tables.faults import damaged

_ENCODINGS = {"utf_8": "UTF-8", "utf_16": "UTF-16", "cp1252": "Windows-1252"}
_BLOCK = 2**20
# Runs on in pairs past UTF-8's continuation bytes and UTF-16's surrogates, to cut no character.
_SAMPLE = re.compile(rb"(?s).{0,16384}(?:[\x80-\xff].|.[\xdc-\xdf]){0,16384}")
# UTF-8 for an accent, a dash or a curly quote. Read as Windows-1252, é would become Ã©.
_GARBLED = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def as_utf8(content: Content) -> Content:
    """UTF-8 comes back as it is, unchecked: pass the fault of a later byte to `undecodable`."""
    found = from_bytes(_sample(content), cp_isolation=list(_ENCODINGS), threshold=math.inf)
    # A table is not prose, so how tidy the text looks is no guide: the first that fits wins.
    fitting = {name for match in found for name in match.could_be_from_charset}
    encoding = next((name for name in _ENCODINGS if name in fitting), None)
    if encoding is None:
        raise not_text()
    if encoding == "utf_8":
        return content
    if encoding == "cp1252" and (garbled := _GARBLED.search(content)):
        raise _mixed(content, garbled.start(), "UTF-8, but other text in the file is not")
    try:
        return str(content, encoding).encode()
    except UnicodeError:
        raise undecodable(content, encoding) from None


def _sample(content: Content) -> bytes:
    """From the first byte that is not ASCII, however late: the others tell nothing."""
    whole = np.frombuffer(content, np.uint8)
    for at in range(0, len(whole), _BLOCK):
        if (block := whole[at : at + _BLOCK]).max() >= 0x80:
            found = _SAMPLE.match(content, at + int(np.argmax(block >= 0x80)))
            return found[0] if found else b""
    return b""


def undecodable(content: Content, encoding: str = "utf_8") -> UnreadableError:
    try:
        str(content, encoding)
    except UnicodeDecodeError as fault:
        return _mixed(content, fault.start, f"not {_ENCODINGS[encoding]}, unlike the text above it")
    return damaged("CSV")


def _mixed(content: Content, at: int, what: str) -> UnreadableError:
    above = content[:at]
    line = 1 + (above.count(b"\n") or above.count(b"\r"))
    return UnreadableError(
        "mixed_encoding",
        f"Text on line {line:,} is {what}. Check its accents, and save the file as CSV in UTF-8.",
    )


def not_text() -> UnsupportedMediaError:
    return UnsupportedMediaError(
        "unsupported_file",
        "The file is not xlsx, Parquet or Arrow, nor text in UTF-8, Windows-1252 or UTF-16 with a "
        "byte-order mark, free of control characters such as NUL. Save it as CSV in UTF-8.",
    )
