"""One sheet of a workbook as a table."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from fastexcel import ExcelReader
from numpy.typing import NDArray

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables import grid
from fitline.tables.base import ListTable
from fitline.tables.excel import extents, workbook
from fitline.tables.faults import damaged
from fitline.tables.header import check_top, find_top, top_warnings
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.cells import Cell, spell
from fitline.wording import quote, quoted

Sheet = NDArray[np.object_]
_HEAD_ROWS = 101


def read_workbook(source: bytes | Path, options: ReadOptions, max_bytes: int) -> Table:
    content = source if isinstance(source, bytes) else source.read_bytes()
    try:
        name, cells = _pick_sheet(extents.open_workbook(content, max_bytes), options)
    except extents.FAULTS as fault:
        if unknown := re.search("cell error value '(.*)'", str(fault)):
            raise InvalidError(
                "error_cell",
                f"A cell of the workbook holds the error {quote(unknown[1])}. "
                "Search for it, and mend its formula or delete it.",
            ) from None
        raise damaged("workbook") from fault
    return _SheetTable(name, cells, options)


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


def _pick_sheet(book: ExcelReader, options: ReadOptions) -> tuple[str, Sheet]:
    """The first visible sheet with a table; else a hidden one; else one with only lines of text."""
    others = []
    for name in _candidates(book.sheet_names, options.sheet):
        cells, is_visible = workbook.sheet_cells(book, name, options.decimal)
        rows = cells[_is_filled(cells).any(axis=1)]
        is_cover = all(map(grid.is_note, rows))
        if is_visible and not is_cover:
            return name, cells
        if len(rows):
            others.append(((is_cover, not is_visible), name, cells))
    if not others:
        raise grid.no_header()
    return min(others, key=lambda other: other[0])[1:]


def _is_filled(cells: Sheet) -> NDArray[np.bool_]:
    filled: NDArray[np.bool_] = np.not_equal(cells, np.array(None))
    return filled


class _SheetTable(ListTable):
    def __init__(self, name: str, cells: Sheet, options: ReadOptions) -> None:
        filled = _is_filled(cells)
        rows = np.flatnonzero(filled.any(axis=1))
        start = options.header_row - 1 if options.header_row else int(rows[0])
        if start not in rows:
            raise grid.no_such_header(start + 1)
        used = np.flatnonzero(filled.any(axis=0))
        head = cells[start : start + _HEAD_ROWS, used].tolist()
        top = find_top(head, options)
        check_top(top, head, options)
        warnings = list(top_warnings(top, head, lambda at: f"sheet row {start + at + 1:,}"))
        first, end = start + top.first, int(rows[-1]) + 1
        header = start + (top.first if top.at is None else top.at)
        if not filled[first:end].any(axis=1).all():
            below = grid.second_table((row[used].tolist() for row in cells[first:end]), top.names)
            if below is not None:
                end = first + below
                warnings.append(("several_tables/below", {"place": f"sheet row {end + 1:,}"}))
        tail = max(first, end - _HEAD_ROWS)
        end = tail + grid.count_without_notes(cells[tail:end].tolist(), len(grid.filled(top.names)))
        rows = rows[(rows >= first) & (rows < end)]
        first, end = (rows[0], rows[-1] + 1) if len(rows) else (first, first)
        self._columns = np.flatnonzero(filled[header:end].any(axis=0)).tolist()
        if given := options.column_names:
            super().__init__(self._named(given), options)
        else:
            names = dict(zip(used.tolist(), top.names, strict=False))
            super().__init__([spell(names.get(column)) for column in self._columns], options)
        self._sheet, self._first, self._rows = name, int(first), cells[first:end]
        self.n_rows, self.warnings = len(self._rows), warnings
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
            grid.refuse_total(self._rows[-1].tolist(), columns, f"row {self.n_rows - 1}")
        return columns

    def place(self, row: int, name: str) -> str:
        letters = extents.column_letters(self._columns[self.names.index(name)] + 1)
        cell = f"cell {letters}{self._first + row + 1} of sheet {quote(self._sheet)}"
        return f"row {row} ({cell}), column {quote(name)}"

    def _list(self, position: int, rows: int | None = None) -> list[Cell]:
        cells: list[Cell] = self._rows[:rows, self._columns[position]].tolist()
        return cells
