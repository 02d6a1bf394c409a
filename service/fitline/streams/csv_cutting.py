"""Cuts a CSV file's rows into chunks, each of which reads alone as it would in the whole file.

No cut falls inside quotes, or beside an empty row or a note, whose fate depends on what follows.
"""

import csv
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fitline.errors import InvalidError
from fitline.tables import csv_rows, grid

CHUNK_BYTES = 2**24
_LONGEST_UNCUT = 2**26


@dataclass(frozen=True, slots=True)
class Chunk:
    content: bytes
    lines_above: int
    is_last: bool


def chunks(read: Callable[[int], bytes], separator: str, lines_above: int) -> Iterator[Chunk]:
    """`read` starts at the first row."""
    held = read(CHUNK_BYTES)
    while more := read(CHUNK_BYTES):
        cut = _quick_cut(held, separator) or _careful_cut(held, separator)
        if cut:
            yield Chunk(content := held[:cut], lines_above, is_last=False)
            lines_above += count_lines(content)
        elif len(held) >= _LONGEST_UNCUT:
            raise InvalidError(
                "unreadable_file",
                f"No row ends within {_LONGEST_UNCUT:,} bytes of line {lines_above + 1:,}. Look "
                "there for a quote that never closes, or for a long run of empty lines.",
            )
        held = held[cut:] + more
    if held:
        yield Chunk(held, lines_above, is_last=True)


def count_lines(content: bytes) -> int:
    lone_returns = content.count(b"\r") - content.count(b"\r\n") if b"\r" in content else 0
    return content.count(b"\n") + lone_returns


def _quick_cut(content: bytes, separator: str) -> int:
    """Where quotes only ever enclose whole cells, their count tells if a line break ends a row."""
    end = content.rfind(b"\n")
    cut = content.rfind(b"\n", 0, max(end, 0)) + 1
    quotes = content.count(b'"', 0, cut) if b'"' in content else 0
    while cut and quotes % 2:
        end, cut = cut - 1, content.rfind(b"\n", 0, cut - 1) + 1
        quotes -= content.count(b'"', cut, end)
    if not cut or not csv_rows.is_regular(b"\n" + content[:cut], slice(1, cut + 1), separator):
        return 0
    lines = content[content.rfind(b"\n", 0, cut - 1) + 1 : cut], content[cut:end]
    above, below = (line.decode("latin-1").replace('"', "").split(separator) for line in lines)
    return cut if _may_part(above, below) else 0


def _careful_cut(content: bytes, separator: str) -> int:
    # Latin-1 keeps one character for each byte, and no encoding here hides ASCII in another's.
    text = io.StringIO(content.decode("latin-1"), newline="")
    above: list[str] = []
    cut = start = 0
    for row in csv.reader(iter(text.readline, ""), delimiter=separator, skipinitialspace=True):
        if text.tell() < len(content) and _may_part(above, row):  # The last may be cut short.
            cut = start
        above, start = row, text.tell()
    return cut


def _may_part(above: list[str], below: list[str]) -> bool:
    cells = len(grid.filled(above))
    is_row = cells > 1 or (cells == 1 and not grid.is_note(above))
    return is_row and bool(grid.filled(below))
