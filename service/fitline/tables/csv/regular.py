"""Tells whether a CSV file's rows are regular, and rewrites those that are not.

polars pads short rows, reads blank lines as rows and loses its place at a stray quote. A regular
file goes to it as it is. In any other, the lines around each oddity are first written out again
by Python's csv module.
"""

import csv
import io
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError, TooLargeError, UnreadableError
from fitline.tables import grid
from fitline.tables.content import BLOCK, CELL_BYTES, Content, check_decoded, count_byte
from fitline.tables.csv.layout import CsvLayout, spaced_line
from fitline.wording import count

QUOTE, CR, LF = b'"\r\n'
_MOST_EMPTY_LINES = 2**21  # Twice what a spreadsheet can leave below its table.
_LINES_AT_ONCE = 2**14


def _blocks(content: Content, here: slice) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    head = np.frombuffer(content, np.uint8)[: here.stop]
    return ((at, head[at : at + BLOCK]) for at in range(here.start, len(head), BLOCK))


def has_lone_cr(content: Content, here: slice) -> bool:
    whole = np.frombuffer(content, np.uint8)
    return content.find(b"\r", here.start, here.stop) >= 0 and any(
        (whole.take(np.flatnonzero(block == CR) + at + 1, mode="clip") != LF).any()
        for at, block in _blocks(content, here)
    )


def is_regular(content: Content, rows: slice, separator: str) -> bool:
    """Whether every CR is part of a CRLF, and quotes enclose whole cells."""
    if has_lone_cr(content, rows):
        return False
    if content.find(b'"', rows.start, rows.stop) < 0:
        return True
    whole = np.frombuffer(content, np.uint8)
    borders = np.isin(np.arange(256), [ord(separator), QUOTE, CR, LF])
    seen = 0
    for at, block in _blocks(content, rows):
        quotes = np.flatnonzero(block == QUOTE) + at
        outside = np.concatenate([quotes[seen % 2 :: 2] - 1, quotes[1 - seen % 2 :: 2] + 1])
        if not borders[whole.take(outside, mode="clip")].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def count_separators(content: Content, start: int, separator: str) -> int:
    """Counts the separators outside quotes, in a regular file."""
    total = seen = 0
    for _, block in _blocks(content, slice(start, len(content))):
        found, quotes = block == ord(separator), np.flatnonzero(block == QUOTE)
        if len(quotes) or seen % 2:
            found = (np.searchsorted(quotes, np.flatnonzero(found)) + seen) % 2 == 0
        total += int(np.count_nonzero(found))
        seen += len(quotes)
    return total


@dataclass(frozen=True, slots=True)
class Rewritten:
    content: bytes  # regular UTF-8
    separator: str
    line_numbers: "array[int]"  # where each row came from
    empty_rows: list[int]
    second_table: int | None  # the line of its names


def plain_lines(content: Content, start: int, layout: CsvLayout) -> NDArray[np.bool_]:
    """Which lines surely hold a whole, regular row with something in it."""
    found = [np.zeros(0, bool)]
    if layout.separator == " " or has_lone_cr(content, slice(0, len(content))):
        return found[0]
    separator = ord(layout.separator)
    is_mark = np.isin(np.arange(256), range(33, 128)) & ~np.isin(np.arange(256), [separator, QUOTE])
    while end := content.find(b"\n", start + BLOCK) + 1 or content.rfind(b"\n", start) + 1:
        block = np.frombuffer(content, np.uint8)[start:end]
        if len(block) > 2 * BLOCK:  # A very long line, which would take many times its size.
            found.append(np.zeros(count_byte(content, LF, start, end), bool))
        else:
            ends, quotes = np.flatnonzero(block == LF), np.flatnonzero(block == QUOTE)
            separators = np.flatnonzero(block == separator)
            starts, seen = np.append(0, ends[:-1] + 1), np.append(0, quotes.searchsorted(ends))
            if len(quotes) and is_regular(content, slice(start, end), layout.separator):
                separators = separators[quotes.searchsorted(separators) % 2 == 0]
                is_whole = (seen[:-1] % 2 == 0) & (seen[1:] % 2 == 0)
            else:
                is_whole = seen[:-1] == seen[1:]
            cells = np.diff(separators.searchsorted(ends), prepend=0) + 1
            near_ends = np.clip([starts, starts + 1, ends - 1, ends - 2, ends - 3], starts, ends)
            is_filled = is_mark[block[near_ends]].any(axis=0)
            found.append(is_whole & is_filled & (cells == len(layout.header)))
        start = end
    return np.concatenate(found)


class _Lines:
    """Lines in turn. Those in the midst of plain ones can be taken without being split."""

    def __init__(self, lines: Iterable[str], is_plain: NDArray[np.bool_] | None = None) -> None:
        self._lines, self.n_read = iter(lines), 0
        self._is_plain = b"" if is_plain is None else is_plain.tobytes()

    def __iter__(self) -> Iterator[str]:
        for line in self._lines:
            self.n_read += 1
            yield line

    def take_plain(self) -> list[str]:
        """All but the last, since a row after a gap is compared with that."""
        most = min(len(self._is_plain), self.n_read + _LINES_AT_ONCE)
        odd = self._is_plain.find(0, self.n_read, most)
        taken = list(islice(self._lines, max(0, (most if odd < 0 else odd) - self.n_read - 1)))
        self.n_read += len(taken)
        return taken


def rewrite(
    lines: Iterable[str], is_plain: NDArray[np.bool_], layout: CsvLayout, max_bytes: int, above: int
) -> Rewritten:
    """`lines` are rows of the table, and follow `above` other lines of the file."""
    width, separator = len(layout.header), layout.separator.replace(" ", ",")
    out = io.TextIOWrapper(io.BytesIO(), "utf-8", newline="")
    writer, body = csv.writer(out, delimiter=separator), _Lines(lines, is_plain)
    line_numbers, empty_rows, end = array("q"), [], None
    for line, row in _table_rows(_records(body, layout, above), layout, above):
        if row is None:
            end = line
            break
        if not row:
            empty_rows.append(len(line_numbers))
        line_numbers.append(line)
        writer.writerow(row if len(row) == width else [*row, *[""] * width][:width])
        if len(is_plain) and line == above + body.n_read and (taken := body.take_plain()):
            out.write("".join(taken))
            line_numbers.frombytes((line + 1 + np.arange(len(taken), dtype=np.int64)).tobytes())
        check_decoded(len(line_numbers) * width * CELL_BYTES, max_bytes)
    out.seek(0)
    return Rewritten(out.buffer.read(), separator, line_numbers, empty_rows, end)


def has_second_table(lines: Iterable[str], layout: CsvLayout, above: int) -> bool:
    rows = (row for _, row in _records(_Lines(lines), layout, above))
    return grid.second_table(rows, layout.header) is not None


def _records(lines: _Lines, layout: CsvLayout, above: int) -> Iterator[tuple[int, list[str]]]:
    """Each row below the header, with the line that it starts on."""
    padding = re.compile(rf'" +(?=[{layout.separator}\r\n]|$)')
    if layout.separator == " ":
        body: Iterable[str] = map(spaced_line, lines)
    else:
        body = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=True)
    line, width = above + 1, len(layout.header)
    try:
        for row in reader:
            if not grid.is_remark(row, width):
                yield line, row
            line = above + lines.n_read + 1
    except csv.Error:
        raise UnreadableError(
            "unreadable_file",
            f"A cell on line {line:,} opens with a quote that does not close at the cell's end. "
            'Put the whole cell in quotes, and double each quote inside it: "5"" pipe".',
        ) from None


def _table_rows(
    records: Iterable[tuple[int, list[str]]], layout: CsvLayout, above: int
) -> Iterator[tuple[int, list[str] | None]]:
    """The rows that belong to the table. An empty one is [], and None starts another table."""
    width = len(layout.header)
    needed = max((at + 1 for at, name in enumerate(layout.header) if name.strip()), default=width)
    # Empty rows, and notes below them, count only if the table goes on after them.
    held: list[tuple[int, list[str] | None]] = []
    last_line = 0
    last: list[str] = []
    for line, row in records:
        if line - (last_line or above) > _MOST_EMPTY_LINES:
            raise TooLargeError(
                "too_many_empty_lines",
                f"Over {_MOST_EMPTY_LINES:,} lines before line {line:,} hold no row. Delete them.",
            )
        if not any(map(str.strip, row)):
            # A blank line is no row, except where a row of one empty cell would look the same.
            is_row = len(row) >= needed or width == 1
            if last_line and (is_row or not held):
                held.append((line, [] if is_row else None))
        elif held and width > 1 and grid.is_note(row):
            held.append((line, row))
        elif held and grid.starts_table(
            row, last, layout.header, is_titled=any(cells for _, cells in held)
        ):
            yield line, None
        else:
            for number, cells in (*held, (line, row)):
                if cells and len(cells) != width:
                    _check_ragged(cells, number, needed, layout)
                if cells is not None:
                    yield number, cells
            held, last_line, last = [], line, row


def _check_ragged(row: list[str], line: int, needed: int, layout: CsvLayout) -> None:
    if len(row) >= needed and not grid.filled(row[len(layout.header) :]):
        return
    if len(row) < needed:
        mend = "Give it a cell for every column, empty if need be, or delete it."
    else:
        mend = "Put quotes around any cell that holds the separator, and name every column."
    if layout.header_line is None:
        names, doubt = "`column_names`", ""
    else:
        names = f"the header on line {layout.header_line:,}"
        doubt = " If that is not the header, set `header_row` or `separator`."
    raise InvalidError(
        "ragged_row",
        f"Line {line:,} has {count(len(row), 'cell')}, but {names} has {needed:,}. {mend}{doubt}",
    )
