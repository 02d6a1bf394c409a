"""CSV files. A plain one is parted at byte offsets; a gzip or UTF-16 one is read from its start."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnreadableError
from fitline.streams.batches import Batch, Opened, Typing, position_of
from fitline.streams.csv_cutting import Chunk, chunks, count_lines
from fitline.streams.files import File
from fitline.tables import csv_rows, decoding, grid
from fitline.tables.csv_body import Body, Plan
from fitline.tables.csv_layout import Layout, sniff
from fitline.tables.csv_regular import RegularRows
from fitline.tables.csv_table import look_like_floats
from fitline.tables.faults import damaged, reading
from fitline.tables.names import name_columns
from fitline.tables.table import Column, ColumnRequest, NumberColumn
from fitline.tables.types.columns import plain_column
from fitline.wording import quote

GZIP = b"\x1f\x8b"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEAD_BYTES = 2**22

Read = Callable[[int], bytes]


@dataclass(frozen=True, slots=True)
class Shape:
    """What the first lines show, and every chunk needs."""

    layout: Layout
    names: Sequence[str]  # one for each cell of a row
    floats: frozenset[int]  # the columns that seem to hold nothing else
    start: int  # the bytes above the first row


def open_csv(file: File, options: ReadOptions) -> Opened:
    with _utf8_compatible(file) as (read, is_plain):
        head = read(_HEAD_BYTES)
    layout = _sniff(head, options)
    columns = list(zip_longest(*layout.sample, fillvalue=""))[: len(layout.header)]
    columns += [()] * (len(layout.header) - len(columns))
    names, unnamed = name_columns(layout.header)
    floats = frozenset(at for at, cells in enumerate(columns) if cells and look_like_floats(cells))
    start = sum(map(len, head.splitlines(keepends=True)[: layout.lines_above]))
    shape = Shape(replace(layout, sample=[]), names, floats, start)
    # A separator at the end of every line makes no column.
    kept = [n for n, cells in zip(names, columns, strict=True) if n not in unnamed or any(cells)]
    partitions = list(_stretches(file, shape)) if is_plain else [Stretch(file, shape, None)]
    sample = dict(zip(names, columns, strict=True))
    return Opened(file, kept, unnamed, partitions, sample, layout.separator == ";")


def _sniff(head: bytes, options: ReadOptions) -> Layout:
    if len(head) >= _HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    if b"\0" in head[:1000]:
        raise decoding.not_text()
    lines = io.TextIOWrapper(io.BytesIO(_as_utf8(head, 0)), "utf_8_sig", newline="")
    return sniff(csv_rows.bounded(lines), options)


@contextmanager
def _utf8_compatible(file: File) -> Iterator[tuple[Read, bool]]:
    """A way to read bytes in which ASCII is itself, and whether those are the file's own."""
    with file.open() as raw:
        is_packed = raw.read(2) == GZIP
        raw.seek(0)
        stream = gzip.GzipFile(fileobj=raw) if is_packed else raw
        try:
            is_wide = stream.read(2) in _UTF_16
            stream.seek(0)
            if not is_wide:
                yield stream.read, not is_packed
            else:
                yield _Narrowed(stream.read).read, False
        except (gzip.BadGzipFile, EOFError, zlib.error) as fault:
            raise damaged("gzip") from fault
        except UnicodeError:
            raise decoding.not_text() from None


class _Narrowed:
    """UTF-16 as UTF-8."""

    def __init__(self, read: Read) -> None:
        self._read, self._held = read, b""
        self._decode = codecs.getincrementaldecoder("utf_16")().decode

    def read(self, size: int) -> bytes:
        while len(self._held) < size and (more := self._read(2 * size)):
            self._held += self._decode(more).encode()
        content, self._held = self._held[:size], self._held[size:]
        return content


def _chunks(file: File, shape: Shape) -> Iterator[Chunk]:
    with _utf8_compatible(file) as (read, _):
        read(shape.start)
        yield from chunks(read, shape.layout.separator, shape.layout.lines_above)


def _stretches(file: File, shape: Shape) -> Iterator["Stretch"]:
    start = shape.start
    for chunk in _chunks(file, shape):
        yield Stretch(file, shape, _Span(start, len(chunk.content), replace(chunk, content=b"")))
        start += len(chunk.content)


@dataclass(frozen=True, slots=True)
class _Span:
    start: int
    length: int
    chunk: Chunk  # without its content


@dataclass(frozen=True, slots=True)
class Stretch:
    file: File
    shape: Shape
    span: _Span | None  # None for the whole file
    n_rows = None

    def batches(self, names: Sequence[str]) -> Generator[Batch, None, None]:
        for chunk in self._chunks():
            yield _CsvBatch(self.file, self.shape, chunk, names)

    def _chunks(self) -> Iterator[Chunk]:
        if self.span is None:
            yield from _chunks(self.file, self.shape)
            return
        with self.file.open() as stream:
            stream.seek(self.span.start)
            content = stream.read(self.span.length)
        yield replace(self.span.chunk, content=content)


def _as_utf8(content: bytes, lines_above: int) -> bytes:
    if content.isascii():
        return content
    try:
        return bytes(decoding.as_utf8(content)).decode().encode()
    except (UnicodeError, UnreadableError):
        raise InvalidError(
            "mixed_encoding",
            f"The text on lines {lines_above + 1:,} to {lines_above + count_lines(content) + 1:,} "
            "is not in one encoding. Check its accents, and save the file as CSV in UTF-8.",
        ) from None


class _CsvBatch(Batch):
    def __init__(self, file: File, shape: Shape, chunk: Chunk, names: Sequence[str]) -> None:
        self._file, self._lines_above = file, chunk.lines_above
        self._positions = {name: position_of(name, shape.names, file) for name in names}
        self._line_numbers: Sequence[int] | None = None
        self._parsed = self._parse(shape, chunk).get_columns()
        super().__init__(names, len(self._parsed[0]))
        self._texts = {at: s for at, s in enumerate(self._parsed) if s.dtype == pl.String}
        self._read_again([at for at in self._positions.values() if self._parsed[at].has_nulls()])
        self._last_row = [text[-1] for text in self._texts.values()] if self.n_rows else []
        self._is_whole = chunk.is_last and chunk.lines_above == shape.layout.lines_above
        if chunk.is_last and not self._is_whole:
            self._refuse_lone_total()

    def _parse(self, shape: Shape, chunk: Chunk) -> pl.DataFrame:
        layout = shape.layout
        plan = replace(Plan.of(layout, shape.floats), lines_above=1)
        content = b"header\n" + _as_utf8(chunk.content, chunk.lines_above)
        self._body = Body(content, plan)
        frame = RegularRows(plan, sys.maxsize).finish(content)
        if frame is not None:
            return frame
        lines = io.TextIOWrapper(io.BytesIO(content), "utf_8", newline="")
        lines.readline()
        rows = csv_rows.bounded(lines)
        rewritten = csv_rows.rewrite(rows, layout, sys.maxsize, chunk.lines_above)
        self._body = Body(rewritten.content, plan.once_rewritten())
        self._line_numbers, self.empty_rows = rewritten.line_numbers, rewritten.empty_rows
        with reading("CSV"):
            return self._body.read(len(rewritten.line_numbers))

    def series(self, name: str) -> pl.Series:
        self._read_again([self._positions[name]])
        return self._texts[self._positions[name]]

    def typed(self, typings: Sequence[Typing]) -> dict[str, Column]:
        columns = super().typed(typings)
        if self._is_whole and self.n_rows:
            where = f"line {self._line(self.n_rows - 1)}"
            grid.refuse_total(self._last_row, list(columns.values()), where)
        return columns

    def place(self, row: int, name: str) -> str:
        return f"line {self._line(row)} of {quote(self._file.name)}, column {quote(name)}"

    def _line(self, row: int) -> int:
        if self._line_numbers is not None:
            return self._line_numbers[row]
        texts = (text.head(row) for text in self._texts.values())
        breaks = sum(int(text.str.count_matches("\n", literal=True).sum()) for text in texts)
        return self._lines_above + 1 + row + breaks

    def _read_plain(self, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
        parsed = self._parsed[self._positions[request.name]]
        if mark != "." or request.is_category or parsed.dtype == pl.String or parsed.has_nulls():
            return super()._read_plain(request, mark)
        return plain_column(parsed.to_numpy(), {}, request)

    def _read_again(self, positions: Sequence[int]) -> None:
        if again := sorted(set(positions) - set(self._texts)):
            with reading("CSV"):
                frame = self._body.read_as_text(again).head(self.n_rows)
            self._texts.update(zip(again, frame, strict=True))

    def _refuse_lone_total(self) -> None:
        """The sums of earlier chunks are not at hand, so a label used nowhere else must tell."""
        for text in self._texts.values() if self.n_rows else ():
            if grid.is_total(text[-1]) and (text == text[-1]).sum() == 1:
                raise InvalidError(
                    "total_row",
                    f"The last row, line {self._line(self.n_rows - 1)}, is marked "
                    f"{quote(text[-1])}, so it is not an observation. Delete it.",
                )
