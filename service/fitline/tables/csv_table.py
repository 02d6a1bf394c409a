"""CSV and TSV files: one typed read, and a second look only at the columns that need it."""

import io
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.tables import csv_rows, decoding, grid
from fitline.tables.cells import Cells
from fitline.tables.csv_layout import Layout, sniff
from fitline.tables.limits import CELL_BYTES, Content, check_decoded
from fitline.tables.notation import Notation
from fitline.tables.series import POLARS_FAULTS, cells_of, reading, type_series
from fitline.tables.source import SourceTable, plain_column
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.wording import quote

# polars takes a file that starts like this for zlib, and would inflate it past any limit.
_LIKE_ZLIB = re.compile(rb"x[\x01^\x9c\xda]")
_MANY_ROWS = 100_000
_CONTROL = re.compile(b"[\0-\x08]")
_FLOAT = re.compile(r"[-+]?\d*(?:\.\d*)?(?:[eE][-+]?\d+)?")


def read_csv(source: bytes | Path, content: Content, options: ReadOptions, max_bytes: int) -> Table:
    text = decoding.as_utf8(content)
    if isinstance(text, bytes):
        source = text
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    try:
        with io.TextIOWrapper(stream, "utf_8_sig", newline="") as lines:
            if _CONTROL.search(text, 0, 1000):
                raise decoding.not_text()
            return _read(source, text, lines, options, max_bytes)
    except UnicodeError:
        raise decoding.undecodable(text) from None


def _read(
    source: bytes | Path,
    content: Content,
    lines: io.TextIOWrapper,
    options: ReadOptions,
    max_bytes: int,
) -> Table:
    layout = sniff(csv_rows.bounded(lines), options)
    columns = list(zip_longest(*layout.sample, fillvalue=""))[: len(layout.header)]
    notation = Notation(options, lambda: columns, semicolons=layout.separator == ";")
    numeric = {at for at, cells in enumerate(columns) if look_like_floats(cells)}
    numeric = numeric if notation.decimal == "." else set()
    body = Body(source, layout.separator, layout.lines_above, len(layout.header))
    frame = read_if_regular(body, content, layout, numeric, max_bytes)
    if frame is not None:
        return _CsvTable(body, frame, layout, notation, None)
    lines.seek(0)
    rows = islice(csv_rows.bounded(lines), layout.lines_above, None)
    rewritten = csv_rows.rewrite(rows, layout, max_bytes, layout.lines_above)
    body = Body(rewritten.content, ",", 1, len(layout.header))
    with reading("CSV"):
        return _CsvTable(body, body.read(numeric), layout, notation, rewritten)


def look_like_floats(cells: Sequence[str]) -> bool:
    """Only a guess: a column that proves otherwise is read again as text."""
    others = "".join(cells).encode().translate(None, b"0123456789+-.eE")
    return all(cells) and not others and _FLOAT.fullmatch(cells[0]) is not None


@dataclass(frozen=True, slots=True)
class Body:
    """The rows below the header, as polars reads them."""

    source: bytes | Path
    separator: str
    lines_above: int
    width: int

    def read(self, numeric: set[int], only: list[int] | None = None) -> pl.DataFrame:
        """A cell of a `numeric` column that is not a number comes back as null."""
        frame = pl.scan_csv(
            self.source,
            has_header=False,
            separator=self.separator,
            skip_lines=self.lines_above,
            schema={
                str(at): pl.Float64 if at in numeric else pl.String for at in range(self.width)
            },
            ignore_errors=True,
            raise_if_empty=False,
            glob=False,
        )
        return (frame if only is None else frame.select(map(str, only))).collect()


def read_if_regular(
    body: Body, content: Content, layout: Layout, numeric: set[int], max_bytes: int
) -> pl.DataFrame | None:
    start = csv_rows.body_start(content, layout)
    if body.separator == " " or _LIKE_ZLIB.match(content):
        return None
    cells = csv_rows.count_lines(content) * body.width
    if cells > 2 * len(content) or not csv_rows.is_regular(content, start, body.separator):
        return None
    check_decoded(min(cells, len(content)) * CELL_BYTES, max_bytes)
    try:
        frame = body.read(numeric)
    except POLARS_FAULTS:
        return None
    tail = content[max(start, len(content) - 1000) :]
    blank_lines = max(0, tail[len(tail.rstrip(b"\r\n")) :].count(b"\n") - 1)
    frame = frame.head(frame.height - blank_lines)
    if frame.to_series(body.width - 1).has_nulls():  # Gaps, or short rows that polars padded.
        separators = csv_rows.count_separators(content, start, body.separator)
        if separators != frame.height * (body.width - 1):
            return None
    return None if _may_have_empty_rows(frame) else frame


def _is_blank(series: pl.Series) -> pl.Series:
    if series.dtype == pl.String:
        return series.str.strip_chars().fill_null("") == ""
    return series.is_null()


def _may_have_empty_rows(frame: pl.DataFrame) -> bool:
    if not all(series.dtype == pl.String or series.has_nulls() for series in frame):
        return False
    empty = _is_blank(frame.to_series(0))
    for series in frame:
        empty &= _is_blank(series)
        if not empty.any():
            return False
    return True


class _CsvTable(SourceTable):
    def __init__(
        self,
        body: Body,
        frame: pl.DataFrame,
        layout: Layout,
        notation: Notation,
        rewritten: csv_rows.Rewritten | None,
    ) -> None:
        self._series = frame.get_columns()
        self._kept = [
            at
            for at, name in enumerate(layout.header)
            if name.strip() or not _is_blank(self._series[at]).all()
        ]
        super().__init__([layout.header[at] for at in self._kept])
        self.n_rows = frame.height
        self.empty_rows = rewritten.empty_rows if rewritten else ()
        self._body, self._notation, self._rewritten = body, notation, rewritten

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        positions = [self._kept[self._position(request.name)] for request in requests]
        wanted = list(zip(positions, requests, strict=True))
        with ThreadPoolExecutor(pl.thread_pool_size()) as threads:  # Each column is one large copy.
            each = threads.map if self.n_rows > _MANY_ROWS else map
            typed = list(each(self._as_first_read, positions, requests))
        texts = self._texts([at for at, column in zip(positions, typed, strict=True) if not column])
        columns = [
            column or type_series(texts[at], request, self._notation, self.place)
            for column, (at, request) in zip(typed, wanted, strict=True)
        ]
        if self.n_rows:
            last_row = [series[-1] for series in self._series if series.dtype == pl.String]
            grid.refuse_total(last_row, columns, f"row {self.n_rows - 1}")
        return columns

    def place(self, row: int, name: str) -> str:
        if self._rewritten:
            line = self._rewritten.line_numbers[row]
        else:
            texts = (series.head(row) for series in self._series if series.dtype == pl.String)
            breaks = sum(int(text.str.count_matches("\n", literal=True).sum()) for text in texts)
            line = self._body.lines_above + 1 + row + breaks
        return f"row {row} (line {line}), column {quote(name)}"

    def _as_first_read(self, at: int, request: ColumnRequest) -> Column | None:
        series = self._series[at]
        needs_text = request.reading or request.is_category or request.kind not in (None, "number")
        if needs_text or series.dtype == pl.String or series.has_nulls():
            return None
        return plain_column(series.to_numpy(writable=True), {}, request)

    def _texts(self, positions: list[int]) -> dict[int, pl.Series]:
        texts = {at: self._series[at] for at in positions}
        if again := [at for at, series in texts.items() if series.dtype != pl.String]:
            try:
                frame = self._body.read(set(), only=again).head(self.n_rows)
            except POLARS_FAULTS as fault:
                source = self._body.source
                content = source if isinstance(source, bytes) else source.read_bytes()
                raise decoding.undecodable(content) from fault
            texts.update(zip(again, frame, strict=True))
        return texts

    def _cells(self, position: int) -> Cells:
        at = self._kept[position]
        return cells_of(self._texts([at])[at])
