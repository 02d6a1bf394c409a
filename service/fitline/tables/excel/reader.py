"""One sheet of a workbook as a table."""

import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables import grid
from fitline.tables.base import ListTable
from fitline.tables.excel import extents
from fitline.tables.excel.workbook import (
    BLANK,
    DAY,
    FIRST_TEXT,
    MILLISECONDS_A_DAY,
    NUMBER,
    Sheet,
    read_sheet,
)
from fitline.tables.faults import damaged
from fitline.tables.header import check_top, find_top, top_warnings
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.cells import Cell, spell
from fitline.tables.types.columns import plain_column
from fitline.tables.types.notation import Notation
from fitline.tables.types.series import type_series
from fitline.wording import quote, quoted

_HEAD_ROWS = 101


def read_workbook(source: bytes | Path, options: ReadOptions, max_bytes: int) -> Table:
    content = source if isinstance(source, bytes) else source.read_bytes()
    try:
        name, sheet = _pick_sheet(extents.open_workbook(content, max_bytes), options)
    except extents.FAULTS as fault:
        if unknown := re.search("cell error value '(.*)'", str(fault)):
            raise InvalidError(
                "error_cell",
                f"A cell of the workbook holds the error {quote(unknown[1])}. "
                "Search for it, and mend its formula or delete it.",
            ) from None
        raise damaged("workbook") from fault
    return _SheetTable(name, sheet, options)


def _candidates(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    alike = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if wanted not in names and len(alike) != 1:
        raise InvalidError(
            "unknown_sheet",
            f"`sheet` names {quote(wanted)}, but the workbook's sheets are {quoted(names)}.",
        )
    return [wanted] if wanted in names else alike


def _pick_sheet(book: extents.Workbook, options: ReadOptions) -> tuple[str, Sheet]:
    """The first visible sheet with a table; else a hidden one; else one with only lines of text."""
    others = []
    for name in _candidates(book.reader.sheet_names, options.sheet):
        sheet = read_sheet(book, name, options.decimal)
        rows = np.flatnonzero(sheet.kinds.any(axis=0))
        every = range(len(sheet.kinds))
        is_cover = all(grid.is_note(sheet.cells(every, int(row))) for row in rows)
        if sheet.is_visible and not is_cover:
            return name, sheet
        if len(rows):
            others.append(((is_cover, not sheet.is_visible), name, sheet))
    if not others:
        raise grid.no_header()
    return min(others, key=lambda other: other[0])[1:]


class _SheetTable(ListTable):
    def __init__(self, name: str, sheet: Sheet, options: ReadOptions) -> None:
        filled = sheet.kinds.T != BLANK
        rows = np.flatnonzero(filled.any(axis=1))
        start = options.header_row - 1 if options.header_row else int(rows[0])
        if start not in rows:
            raise grid.no_such_header(start + 1)
        used = np.flatnonzero(filled.any(axis=0)).tolist()
        head = list(sheet.rows(used, start, start + _HEAD_ROWS))
        top = find_top(head, options)
        check_top(top, head, options)
        warnings = list(top_warnings(top, head, lambda at: f"sheet row {start + at + 1:,}"))
        first, end = start + top.first, int(rows[-1]) + 1
        header = start + (top.first if top.at is None else top.at)
        if not filled[first:end].any(axis=1).all():
            below = grid.second_table(sheet.rows(used, first, end), top.names)
            if below is not None:
                end = first + below
                warnings.append(("several_tables/below", {"place": f"sheet row {end + 1:,}"}))
        tail = max(first, end - _HEAD_ROWS)
        last_rows = list(sheet.rows(used, tail, end))
        end = tail + grid.count_without_notes(last_rows, len(grid.filled(top.names)))
        rows = rows[(rows >= first) & (rows < end)]
        first, end = (rows[0], rows[-1] + 1) if len(rows) else (first, first)
        self._columns = np.flatnonzero(filled[header:end].any(axis=0)).tolist()
        if given := options.column_names:
            super().__init__(self._named(given), options)
        else:
            names = dict(zip(used, top.names, strict=False))
            super().__init__([spell(names.get(column)) for column in self._columns], options)
        self._name, self._sheet, self._rows = name, sheet, slice(int(first), int(end))
        self.n_rows, self.warnings = int(end - first), warnings
        self.empty_rows = np.flatnonzero(~filled[first:end].any(axis=1)).tolist()

    def _named(self, names: list[str]) -> list[str]:
        """An empty column between others may have a name or not."""
        if self._columns and len(names) == self._columns[-1] - self._columns[0] + 1:
            self._columns = list(range(self._columns[0], self._columns[-1] + 1))
        if len(names) != len(self._columns):
            raise grid.wrong_count(len(names), len(self._columns))
        return names

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        columns = super().read(requests)
        if self._uses_last_row(requests):
            last_row = self._sheet.cells(range(len(self._sheet.kinds)), self._rows.stop - 1)
            grid.refuse_total(last_row, columns, f"row {self.n_rows - 1}")
        return columns

    def place(self, row: int, name: str) -> str:
        column = self._sheet.left + self._columns[self.names.index(name)]
        cell = f"{extents.column_letters(column + 1)}{self._rows.start + row + 1}"
        return f"row {row} (cell {cell} of sheet {quote(self._name)}), column {quote(name)}"

    def _column(self, request: ColumnRequest, notation: Notation) -> Column:
        """A column of one kind needs no object for each cell."""
        at = self._columns[self._position(request.name)]
        kinds, values = self._sheet.kinds[at, self._rows], self._sheet.values[at, self._rows]
        filled = kinds[kinds != BLANK]
        kind = filled.min(initial=FIRST_TEXT)
        if kind >= FIRST_TEXT:
            series = self._texts.gather(kinds)
        elif kind == DAY == filled.max():
            milliseconds = np.where(kinds, np.rint(values * MILLISECONDS_A_DAY), np.nan)
            series = (
                pl.Series(milliseconds, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("ms"))
            )
        else:
            gaps = {"": len(kinds) - len(filled)} if len(filled) < len(kinds) else {}
            is_plain = filled.max() == NUMBER and request.kind in (None, "number")
            if is_plain and not request.excluded:
                numbers = np.where(kinds, values, np.nan)
                if column := plain_column(numbers, gaps, request, stored=True):
                    return column
            return super()._column(request, notation)
        return type_series(series, request, notation, self.place)

    @cached_property
    def _texts(self) -> pl.Series:
        return pl.Series(self._sheet.texts, dtype=pl.String)

    def _list(self, position: int, rows: int | None = None) -> list[Cell]:
        first, end = self._rows.start, self._rows.stop
        some = slice(first, end if rows is None else min(end, first + rows))
        return self._sheet.cells(self._columns[position], some)
