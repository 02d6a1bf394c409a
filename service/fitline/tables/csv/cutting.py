"""Finds where a CSV file may be cut, so that each part reads alone as it would in the whole."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitline.errors import InvalidError
from fitline.tables import grid
from fitline.tables.content import Content, count_byte
from fitline.tables.csv.layout import CsvLayout
from fitline.tables.csv.regular import QUOTE, is_regular

CHUNK_BYTES = 2**24
_LONGEST_UNCUT = 2**26
_REST_OF_QUOTED_ROW = re.compile(rb'[^"]*+"(?:[^"\n]++|"[^"]*+")*+\n')


def cut(content: Content, start: int, size: int) -> Iterator[slice]:
    """Regular rows, in one or more pieces of about `size` bytes."""
    while (end := content.find(b"\n", start + size) + 1) not in (0, len(content)):
        quoted = content.find(b'"', start, end) >= 0
        if quoted and count_byte(content, QUOTE, start, end) % 2:
            rest = _REST_OF_QUOTED_ROW.match(content, end)
            end = rest.end() if rest else len(content)
        yield slice(start, end)
        start = end
    yield slice(start, len(content))


@dataclass(frozen=True, slots=True)
class Chunk:
    """Where some consecutive rows lie in a file."""

    start: int
    length: int
    lines_above: int
    is_last: bool


def chunks(
    read: Callable[[int], bytes], start: int, layout: CsvLayout
) -> Iterator[tuple[Chunk, bytes]]:
    """Any rows, regular or not, from byte `start` of a file that is too large to hold."""
    lines_above = layout.lines_above
    held = read(start + CHUNK_BYTES)[start:]
    while more := read(CHUNK_BYTES):
        if length := _chunk_length(held, layout.separator):
            yield Chunk(start, length, lines_above, is_last=False), (content := held[:length])
            start, lines_above = start + length, lines_above + count_lines(content)
        elif len(held) >= _LONGEST_UNCUT:
            raise InvalidError(
                "unreadable_file",
                f"No row ends within {_LONGEST_UNCUT:,} bytes of line {lines_above + 1:,}. Look "
                "there for a quote that never closes, or for a long run of empty lines.",
            )
        held = held[length:] + more
    if held:
        yield Chunk(start, len(held), lines_above, is_last=True), held


def has_gap(content: bytes, separator: str) -> bool:
    """Whether a line has no cell filled. Two bytes rule out most lines, and quickly."""
    whole = np.frombuffer(content, np.uint8)
    end = b"\n" if b"\n" in content else b"\r"
    blank = f' \t"{separator}'.encode()
    starts = np.flatnonzero(whole[:-1] == ord(end))
    second = whole.take(starts + 2, mode="clip")
    first, unfilled = whole[starts + 1], list(blank + b"\r\n")
    maybe = np.isin(first, list(b"\r\n")) | (np.isin(first, unfilled) & np.isin(second, unfilled))
    gap = re.compile(b"%s[%s]*[\r\n]" % (end, blank))
    return bool(maybe.any()) and gap.search(content, starts[maybe.argmax()]) is not None


def count_lines(content: bytes) -> int:
    lone_returns = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    return content.count(b"\n") + lone_returns


def _chunk_length(content: bytes, separator: str) -> int:
    """Splitting cells is slow, so regular rows are skipped and the search starts near the end."""
    for share in (0.999, 0.9):
        skipped: int = next(cut(content, 0, int(share * len(content)))).stop
        can_skip = is_regular(content, slice(0, skipped), separator)
        if can_skip and (length := _last_boundary(content[skipped:], separator)):
            return skipped + length
    return _last_boundary(content, separator)


def _last_boundary(content: bytes, separator: str) -> int:
    """The last place between two rows of data, or 0.

    Whether an empty row or a note belongs to the table depends on the rows around it.
    """
    # Latin-1 keeps one character for each byte, and no code page hides a quote or a line break.
    text = io.StringIO(content.decode("latin-1"), newline="")
    follows_data = False
    boundary = start = 0
    for row in csv.reader(iter(text.readline, ""), delimiter=separator, skipinitialspace=True):
        cells = grid.filled(row)
        if follows_data and cells and text.tell() < len(content):  # The last may be cut short.
            boundary = start
        follows_data, start = bool(cells) and not grid.is_note(cells), text.tell()
    return boundary
