"""CSV files. A plain one is partitioned at byte offsets; one that is gzipped or must be
recoded to find its lines, as UTF-16 must, is one partition."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.streams.batches import Batch, Opened, Typing, position_of
from fitline.streams.files import File
from fitline.tables import grid
from fitline.tables.csv import decoding
from fitline.tables.csv.cutting import Chunk, chunks, has_gap
from fitline.tables.csv.decoding import Encoding
from fitline.tables.csv.layout import CsvLayout, read_lines, sniff
from fitline.tables.csv.regular import has_second_table
from fitline.tables.csv.rows import CsvRows
from fitline.tables.faults import damaged
from fitline.tables.names import name_columns
from fitline.tables.table import Column, ColumnRequest, NumberColumn
from fitline.wording import quote

_GZIP = b"\x1f\x8b"
# In these a line can be found, and decoded, without the lines before it.
_CUTTABLE = re.compile(r"utf-8|ascii|cp12\d\d|iso8859-\d+|cp932|cp949|euc_kr|gb18030")
_HEAD_BYTES = 2**22


def open_csv(file: File, options: ReadOptions) -> Opened:
    head, is_plain = _head(file, None)
    encoding, recoded = None, None
    if options.encoding is not None or not head.isascii():
        encoding = decoding.encoding_of(head, options.encoding)
        if not _CUTTABLE.fullmatch(encoding.name):
            encoding, recoded = Encoding(), encoding.name
            head, is_plain = _head(file, recoded)
    text = _as_utf8(head, encoding, 0)
    decoding.refuse_binary(text)
    layout, columns = sniff(text, options)
    names, unnamed = name_columns(layout.header)
    start = sum(map(len, head.splitlines(keepends=True)[: layout.lines_above]))
    partitions = [CsvPartition(file, layout, start, encoding, recoded)]
    if is_plain:
        found = partitions[0].read()
        partitions = [CsvPartition(file, layout, chunk, known) for chunk, known, _ in found]
    # A separator at the end of every line makes no column.
    kept = [n for n, cells in zip(names, columns, strict=True) if n not in unnamed or any(cells)]
    sample = dict(zip(names, columns, strict=True))
    return Opened(file, kept, unnamed, partitions, sample, layout.separator == ";")


def _head(file: File, recoded: str | None) -> tuple[bytes, bool]:
    with _unpacked(file, recoded) as (read, is_plain):
        head = read(_HEAD_BYTES)
    if len(head) >= _HEAD_BYTES:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1] or head
    return head, is_plain


@contextmanager
def _unpacked(file: File, recoded: str | None) -> Iterator[tuple[Callable[[int], bytes], bool]]:
    """A `read` that unpacks gzip and recodes to UTF-8, and whether the file needs neither."""
    with file.open() as raw:
        is_packed = raw.read(2) == _GZIP
        raw.seek(0)
        stream = gzip.GzipFile(fileobj=raw) if is_packed else raw
        try:
            if recoded:
                text = io.TextIOWrapper(stream, recoded, newline="")
                yield lambda size: text.read(size).encode(), False
            else:
                yield stream.read, not is_packed
        except (gzip.BadGzipFile, EOFError, zlib.error) as fault:
            raise damaged("gzip") from fault
        except UnicodeError:
            raise decoding.not_in(recoded or "utf-8", "in the file") from None


@dataclass(frozen=True, slots=True)
class CsvPartition:
    file: File
    layout: CsvLayout
    extent: Chunk | int  # One chunk, or all the rows from this byte on.
    encoding: Encoding | None  # None while all has been ASCII.
    recoded: str | None = None  # The file's own encoding, if it is read through a decoder.
    n_rows = None

    def batches(self, names: Sequence[str]) -> Generator[Batch, None, None]:
        for chunk, encoding, content in self.read():
            text = _as_utf8(content, encoding, chunk.lines_above)
            batch = _CsvBatch(self.file, self.layout, chunk, text, names)
            batch.warnings = [*(encoding.warnings if encoding else ()), *batch.warnings]
            yield batch

    def read(self) -> Iterator[tuple[Chunk, Encoding | None, bytes]]:
        if isinstance(self.extent, int):
            with _unpacked(self.file, self.recoded) as (read, _):
                yield from self._first_table(chunks(read, self.extent, self.layout))
            return
        with self.file.open() as stream:
            stream.seek(self.extent.start)
            content = stream.read(self.extent.length)
        yield self.extent, self.encoding, content

    def _first_table(
        self, found: Iterator[tuple[Chunk, bytes]]
    ) -> Iterator[tuple[Chunk, Encoding | None, bytes]]:
        encoding = self.encoding
        for chunk, content in found:
            if encoding is None and not content.isascii():
                encoding = decoding.encoding_of(content, None)
            if not chunk.is_last and has_gap(content, self.layout.separator):
                lines = read_lines(_as_utf8(content, encoding, chunk.lines_above))
                if has_second_table(lines, self.layout, chunk.lines_above):
                    yield replace(chunk, is_last=True), encoding, content
                    return
            yield chunk, encoding, content


def _as_utf8(content: bytes, encoding: Encoding | None, lines_above: int) -> bytes:
    if encoding is None or content.isascii():
        return content
    try:
        return content.decode(encoding.name).encode()
    except UnicodeError:
        raise decoding.undecodable(content, encoding.name, lines_above) from None


class _CsvBatch(Batch):
    def __init__(
        self, file: File, layout: CsvLayout, chunk: Chunk, text: bytes, names: Sequence[str]
    ) -> None:
        own_names, _ = name_columns(layout.header)
        self._positions = {name: position_of(name, own_names, file) for name in names}
        rows = CsvRows(text, text, layout, sys.maxsize, chunk.lines_above)
        super().__init__(names, rows.n_rows)
        self._file, self._rows, self.empty_rows = file, rows, rows.empty_rows
        self.warnings = rows.warnings
        self._is_whole = chunk.is_last and chunk.lines_above == layout.lines_above
        self._is_last = chunk.is_last

    def _stored(self, name: str) -> pl.Series:
        series = self._rows.columns[at := self._positions[name]]
        return series if series.dtype == pl.String else self._texts[at]

    @cached_property
    def _texts(self) -> dict[int, pl.Series]:
        """A pass for one column takes nearly as long as one for all."""
        return self._rows.as_text(set(self._positions.values()))

    def typed(self, typings: Sequence[Typing]) -> dict[str, Column]:
        ends = self._is_last and self.n_rows > 0 and self.n_rows - 1 not in self.excluded[-1:]
        if ends and not self._is_whole:
            self._refuse_lone_total()
        columns = super().typed(typings)
        if ends and self._is_whole:
            last_row = [text[-1] for text in self._rows.text_columns()]
            where = f"line {self._rows.line(self.n_rows - 1)}"
            grid.refuse_total(last_row, list(columns.values()), where)
        return columns

    def place(self, row: int, name: str) -> str:
        return f"line {self._rows.line(row)} of {quote(self._file.name)}, column {quote(name)}"

    def _read_plain(self, request: ColumnRequest, mark: str | None) -> NumberColumn | None:
        at, own = self._positions[request.name], replace(request, excluded=self.excluded)
        numbers = mark == "." and self._rows.as_numbers(at, own)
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
