"""One sheet of an xlsx workbook as a table."""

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
from fitline.tables.excel import workbook
from fitline.tables.faults import damaged
from fitline.tables.table import Column, ColumnRequest, Table
from fitline.tables.types.cells import Cell, spell
from fitline.wording import quote, quoted

Sheet = NDArray[np.object_]


def read_xlsx(source: bytes | Path, options: ReadOptions, max_bytes: int) -> Table:
    try:
        name, cells = _pick_sheet(workbook.open_workbook(source, max_bytes), options)
    except workbook.FAULTS as fault:
        if unknown := re.search("cell error value '(.*)'", str(fault)):
            raise InvalidError(
                "error_cell",
                f"A cell of the workbook holds the error {quote(unknown[1])}. "
                "Search for it, and mend its formula or delete it.",
            ) from None
        raise damaged("xlsx") from fault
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
        head = cells[rows[0] : rows[0] + 101, filled.any(axis=0)].tolist()
        top = options.header_row - 1 if options.header_row else rows[0] + grid.find_header(head)
        if top not in rows:
            raise grid.no_such_header(top + 1)
        if not options.header_row:
            grid.refuse_headerless(head[top - rows[0]], head[top - rows[0] + 1 :])
        start = max(top + 1, rows[-1] - 100)
        tail = cells[start : rows[-1] + 1].tolist()
        end = start + grid.count_without_notes(tail, filled[top].sum())
        rows = rows[(rows > top) & (rows < end)]
        first, end = (rows[0], rows[-1] + 1) if len(rows) else (top + 1, top + 1)
        self._columns = np.flatnonzero(filled[top:end].any(axis=0)).tolist()
        super().__init__([spell(cells[top, column]) for column in self._columns], options)
        self._sheet, self._first, self._rows = name, int(first), cells[first:end]
        self.n_rows = len(self._rows)
        self.empty_rows = np.flatnonzero(~filled[first:end].any(axis=1)).tolist()

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        columns = super().read(requests)
        if self.n_rows:
            grid.refuse_total(self._rows[-1].tolist(), columns, f"row {self.n_rows - 1}")
        return columns

    def place(self, row: int, name: str) -> str:
        letters = workbook.column_letters(self._columns[self.names.index(name)] + 1)
        cell = f"cell {letters}{self._first + row + 1} of sheet {quote(self._sheet)}"
        return f"row {row} ({cell}), column {quote(name)}"

    def _list(self, position: int, rows: int | None = None) -> list[Cell]:
        cells: list[Cell] = self._rows[:rows, self._columns[position]].tolist()
        return cells
