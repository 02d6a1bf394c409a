"""CSV files. A plain one is partitioned at byte offsets; a gzip or UTF-16 one is one partition."""

import codecs
import gzip
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError, UnreadableError
from fitline.streams.batches import Batch, Opened, Typing, position_of
from fitline.streams.files import File
from fitline.tables import grid
from fitline.tables.csv import decoding
from fitline.tables.csv.cutting import Chunk, chunks, count_lines
from fitline.tables.csv.layout import CsvLayout, sniff
from fitline.tables.csv.rows import CsvRows
from fitline.tables.faults import damaged
from fitline.tables.names import name_columns
from fitline.tables.table import Column, ColumnRequest, NumberColumn
from fitline.wording import quote

_GZIP = b"\x1f\x8b"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HEAD_BYTES = 2**22


def open_csv(file: File, options: ReadOptions) -> Opened:
    with _ascii_compatible(file) as (read, is_plain):
        head = read(_HEAD_BYTES)
    if len(head) >= _HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    if b"\0" in head[:1000]:
        raise decoding.not_text()
    layout, columns = sniff(_as_utf8(head, 0), options)
    names, unnamed = name_columns(layout.header)
    start = sum(map(len, head.splitlines(keepends=True)[: layout.lines_above]))
    partitions = [CsvPartition(file, layout, start)]
    if is_plain:
        partitions = [CsvPartition(file, layout, chunk) for chunk, _ in partitions[0].read()]
    # A separator at the end of every line makes no column.
    kept = [n for n, cells in zip(names, columns, strict=True) if n not in unnamed or any(cells)]
    sample = dict(zip(names, columns, strict=True))
    return Opened(file, kept, unnamed, partitions, sample, layout.separator == ";")


@contextmanager
def _ascii_compatible(file: File) -> Iterator[tuple[Callable[[int], bytes], bool]]:
    """A `read` that unpacks gzip and recodes UTF-16, and whether the file needs neither."""
    with file.open() as raw:
        is_packed = raw.read(2) == _GZIP
        raw.seek(0)
        stream = gzip.GzipFile(fileobj=raw) if is_packed else raw
        try:
            is_wide = stream.read(2) in _UTF_16
            stream.seek(0)
            if is_wide:
                text = codecs.getreader("utf_16")(stream)
                yield lambda size: text.read(size).encode(), False
            else:
                yield stream.read, not is_packed
        except (gzip.BadGzipFile, EOFError, zlib.error) as fault:
            raise damaged("gzip") from fault
        except UnicodeError:
            raise decoding.not_text() from None


@dataclass(frozen=True, slots=True)
class CsvPartition:
    file: File
    layout: CsvLayout
    extent: Chunk | int  # One chunk, or all the rows from this byte on.
    n_rows = None

    def batches(self, names: Sequence[str]) -> Generator[Batch, None, None]:
        for chunk, content in self.read():
            yield _CsvBatch(self.file, self.layout, chunk, content, names)

    def read(self) -> Iterator[tuple[Chunk, bytes]]:
        if isinstance(self.extent, int):
            with _ascii_compatible(self.file) as (read, _):
                yield from chunks(read, self.extent, self.layout)
            return
        with self.file.open() as stream:
            stream.seek(self.extent.start)
            content = stream.read(self.extent.length)
        yield self.extent, content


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
    def __init__(
        self, file: File, layout: CsvLayout, chunk: Chunk, content: bytes, names: Sequence[str]
    ) -> None:
        own_names, _ = name_columns(layout.header)
        self._positions = {name: position_of(name, own_names, file) for name in names}
        text = _as_utf8(content, chunk.lines_above)
        rows = CsvRows(text, text, layout, sys.maxsize, chunk.lines_above)
        super().__init__(names, rows.n_rows)
        self._file, self._rows, self.empty_rows = file, rows, rows.empty_rows
        with_gaps = [at for at in self._positions.values() if rows.columns[at].has_nulls()]
        rows.columns |= rows.as_text(with_gaps)
        self._is_whole = chunk.is_last and chunk.lines_above == layout.lines_above
        if chunk.is_last and self.n_rows and not self._is_whole:
            self._refuse_lone_total()

    def series(self, name: str) -> pl.Series:
        at = self._positions[name]
        self._rows.columns |= self._rows.as_text([at])
        return self._rows.columns[at]

    def typed(self, typings: Sequence[Typing]) -> dict[str, Column]:
        columns = super().typed(typings)
        if self._is_whole and self.n_rows:
            last_row = [text[-1] for text in self._rows.text_columns()]
            where = f"line {self._rows.line(self.n_rows - 1)}"
            grid.refuse_total(last_row, list(columns.values()), where)
        return columns

    def place(self, row: int, name: str) -> str:
        return f"line {self._rows.line(row)} of {quote(self._file.name)}, column {quote(name)}"

    def _read_plain(self, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
        numbers = mark == "." and self._rows.as_numbers(self._positions[request.name], request)
        return numbers or super()._read_plain(request, mark)

    def _refuse_lone_total(self) -> None:
        """The sums of earlier chunks are not at hand, so a label used nowhere else must tell."""
        for text in self._rows.text_columns():
            if grid.is_total(text[-1]) and (text == text[-1]).sum() == 1:
                raise InvalidError(
                    "total_row",
                    f"The last row, line {self._rows.line(self.n_rows - 1)}, is marked "
                    f"{quote(text[-1])}, so it is not an observation. Delete it.",
                )
