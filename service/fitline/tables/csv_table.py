"""CSV and TSV files: one typed read, and a second look only at the columns that need it."""

import io
import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from pathlib import Path

import polars as pl

from fitline.contract.options import ReadOptions
from fitline.tables import csv_rows, decoding, grid
from fitline.tables.base import SourceTable
from fitline.tables.csv_body import Body, Plan
from fitline.tables.csv_layout import Layout, sniff
from fitline.tables.csv_regular import RegularRows, is_blank
from fitline.tables.faults import POLARS_FAULTS, reading
from fitline.tables.limits import Content
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.cells import Cells
from fitline.tables.types.columns import plain_column
from fitline.tables.types.notation import Notation
from fitline.tables.types.series import cells_of, type_series
from fitline.wording import quote

_CONTROL = re.compile(b"[\0-\x08]")
_FLOAT = re.compile(r"[-+]?\d*(?:\.\d*)?(?:[eE][-+]?\d+)?")


def read_csv(
    source: bytes | Path,
    content: Content,
    options: ReadOptions,
    max_bytes: int,
    begun: RegularRows | None = None,
) -> Table:
    text = decoding.as_utf8(content)
    if isinstance(text, bytes):  # Perhaps unpacked or recoded, and then not what `begun` read.
        source, begun = text, None
    try:
        with open_lines(source) as lines:
            if _CONTROL.search(text, 0, 1000):
                raise decoding.not_text()
            return _read(text, lines, options, max_bytes, begun)
    except UnicodeError:
        raise decoding.undecodable(text) from None


def open_lines(source: bytes | Path) -> io.TextIOWrapper:
    stream = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
    return io.TextIOWrapper(stream, "utf_8_sig", newline="")


def survey(lines: io.TextIOWrapper, options: ReadOptions) -> tuple[Layout, Notation, Plan]:
    """What the first lines tell."""
    layout = sniff(csv_rows.bounded(lines), options)
    columns = list(zip_longest(*layout.sample, fillvalue=""))[: len(layout.header)]
    notation = Notation(options, lambda: columns, semicolons=layout.separator == ";")
    numeric = [at for at, cells in enumerate(columns) if look_like_floats(cells)]
    return layout, notation, Plan.of(layout, numeric if notation.decimal == "." else ())


def _read(
    content: Content,
    lines: io.TextIOWrapper,
    options: ReadOptions,
    max_bytes: int,
    begun: RegularRows | None,
) -> Table:
    layout, notation, plan = survey(lines, options)
    rows = begun if begun and begun.plan == plan else RegularRows(plan, max_bytes)
    frame = rows.finish(content)
    if frame is not None:
        return _CsvTable(Body(content, plan), frame, layout, notation, None)
    lines.seek(0)
    below = islice(csv_rows.bounded(lines), layout.lines_above, None)
    rewritten = csv_rows.rewrite(below, layout, max_bytes, layout.lines_above)
    body = Body(rewritten.content, plan.once_rewritten())
    with reading("CSV"):
        frame = body.read(len(rewritten.line_numbers))
        return _CsvTable(body, frame, layout, notation, rewritten)


def look_like_floats(cells: Sequence[str]) -> bool:
    """Only a guess: a column that proves otherwise is read again as text."""
    others = "".join(cells).encode().translate(None, b"0123456789+-.eE")
    return all(cells) and not others and _FLOAT.fullmatch(cells[0]) is not None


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
            if name.strip() or not is_blank(self._series[at]).all()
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
            line = self._body.plan.lines_above + 1 + row + breaks
        return f"row {row} (line {line}), column {quote(name)}"

    def _as_first_read(self, at: int, request: ColumnRequest) -> Column | None:
        series = self._series[at]
        needs_text = request.reading or request.is_category or request.kind not in (None, "number")
        if needs_text or series.dtype == pl.String or series.has_nulls():
            return None
        return plain_column(series.to_numpy(), {}, request)

    def _texts(self, positions: list[int]) -> dict[int, pl.Series]:
        texts = {at: self._series[at] for at in positions}
        if again := [at for at, series in texts.items() if series.dtype != pl.String]:
            try:
                frame = self._body.read_as_text(again).head(self.n_rows)
            except POLARS_FAULTS as fault:
                raise decoding.undecodable(self._body.content) from fault
            texts.update(zip(again, frame, strict=True))
        return texts

    def _cells(self, position: int) -> Cells:
        at = self._kept[position]
        return cells_of(self._texts([at])[at])
