"""CSV and TSV files: one typed read, and a second look only at the columns that need it."""

import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import polars as pl
from charset_normalizer import from_bytes

from fitline.contract.options import ReadOptions
from fitline.errors import UnreadableError, UnsupportedMediaError
from fitline.tables import csv_rows, grid
from fitline.tables.cells import Cells
from fitline.tables.csv_layout import Layout, sniff
from fitline.tables.limits import CELL_BYTES, Content, check_decoded
from fitline.tables.notation import Notation
from fitline.tables.series import POLARS_FAULTS, cells_of, reading, short_cut, type_series
from fitline.tables.source import SourceTable
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.wording import quote

_ENCODINGS = {"utf_8": "utf_8_sig", "utf_16": "utf_16", "cp1252": "cp1252"}
_ENCODING_SAMPLE = 2**16
# polars takes a file that starts like this for zlib, and would inflate it past any limit.
_LIKE_ZLIB = re.compile(rb"x[\x01^\x9c\xda]")
_CONTROL = re.compile("[\0-\x08]")


def read_csv(source: bytes | Path, content: Content, options: ReadOptions, max_bytes: int) -> Table:
    cut = _ENCODING_SAMPLE
    while cut < min(len(content), 2 * _ENCODING_SAMPLE) and content[cut] >= 0x80:
        cut += 2  # Not within a character.
    # The whole file is judged only if its start proves a poor guide.
    for end in (cut, len(content)):
        try:
            return _read(source, content, _encoding(content[:end]), options, max_bytes)
        except UnicodeError:
            continue
    raise _not_text()


def _encoding(sample: bytes) -> str:
    """The first that fits. A table is not prose, so how tidy the text looks is no guide."""
    found = from_bytes(sample, cp_isolation=list(_ENCODINGS), threshold=math.inf)
    fitting = {name for match in found for name in match.could_be_from_charset}
    for name, codec in _ENCODINGS.items():
        if name in fitting:
            return codec
    raise _not_text()


def _not_text() -> UnsupportedMediaError:
    return UnsupportedMediaError(
        "unsupported_file",
        "The file is not xlsx, Parquet or Arrow, nor text in UTF-8, Windows-1252 or UTF-16 with a "
        "byte-order mark, free of control characters such as NUL. Save it as CSV in UTF-8.",
    )


def _lines(source: bytes | Path, encoding: str) -> io.TextIOWrapper:
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    return io.TextIOWrapper(stream, encoding, newline="")


def _read(
    source: bytes | Path, content: Content, encoding: str, options: ReadOptions, max_bytes: int
) -> Table:
    with _lines(source, encoding) as lines:
        if _CONTROL.search(lines.read(1000)):
            raise _not_text()
        lines.seek(0)
        layout = sniff(csv_rows.bounded(lines), options)
        columns = list(zip_longest(*layout.sample, fillvalue=""))[: len(layout.header)]
        notation = Notation(options, lambda: columns, semicolons=layout.separator == ";")
        numeric = {at for at, cells in enumerate(columns) if _all_floats(cells)}
        numeric = numeric if notation.decimal() == "." else set()
        body = _Body(source, layout.separator, layout.lines_above, len(layout.header))
        if encoding == "utf_8_sig":
            frame = _read_if_regular(body, content, layout, numeric, max_bytes)
            if frame is not None:
                return _CsvTable(body, frame, layout, notation, None)
        lines.seek(0)
        rewritten = csv_rows.rewrite(csv_rows.bounded(lines), layout, max_bytes)
    body = _Body(rewritten.content, ",", 1, len(layout.header))
    with reading("CSV"):
        return _CsvTable(body, body.read(numeric), layout, notation, rewritten)


def _all_floats(cells: Sequence[str]) -> bool:
    try:
        return all(value == value for value in map(float, cells))
    except ValueError:
        return False


@dataclass(frozen=True, slots=True)
class _Body:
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


def _read_if_regular(
    body: _Body, content: Content, layout: Layout, numeric: set[int], max_bytes: int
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
        body: _Body,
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
        typed = [self._as_first_read(at, request) for at, request in wanted]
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
        if series.dtype == pl.String or series.has_nulls() or request.reading:
            return None
        column = short_cut(series, request, self._notation)
        return None if column is None or column.markers else column

    def _texts(self, positions: list[int]) -> dict[int, pl.Series]:
        texts = {at: self._series[at] for at in positions}
        if again := [at for at, series in texts.items() if series.dtype != pl.String]:
            try:
                frame = self._body.read(set(), only=again).head(self.n_rows)
            except POLARS_FAULTS as fault:
                raise UnreadableError(
                    "unreadable_file",
                    "The file starts as UTF-8, but a later cell is not. Save it as CSV in UTF-8.",
                ) from fault
            texts.update(zip(again, frame, strict=True))
        return texts

    def _cells(self, position: int) -> Cells:
        at = self._kept[position]
        return cells_of(self._texts([at])[at])
