"""Base classes for the tables that are read from JSON or a file."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.names import name_columns
from fitline.tables.table import Column, ColumnRequest, NumberColumn, Table
from fitline.tables.types.cells import Cell, Cells
from fitline.tables.types.columns import plain_column, type_column
from fitline.tables.types.notation import SAMPLE_ROWS, Notation
from fitline.wording import quote

if TYPE_CHECKING:
    import polars as pl

_NUMBERS = {float, int, NoneType}


class SourceTable(Table):
    """Finds columns by name. A subclass reads them by position."""

    # Of a CSV file: its separator, and its decimal mark unless that is in doubt.
    separator: str | None = None
    decimal: str | None = None

    def __init__(self, header: Sequence[str]) -> None:
        self.names, self.unnamed = name_columns(header)
        self._positions: dict[str, int | None] = {}
        for position, name in enumerate(self.names):
            self._positions[name] = None if name in self._positions else position

    @abstractmethod
    def as_sent(self, positions: Sequence[int]) -> Sequence["list[Any] | pl.Series"]:
        """The columns as their format holds them: no text is trimmed, typed or taken for a gap."""

    def _uses_last_row(self, requests: Sequence[ColumnRequest]) -> bool:
        return self.n_rows > 0 and not any(self.n_rows - 1 in r.excluded[-1:] for r in requests)

    def _position(self, name: str) -> int:
        position = self._positions[name]
        if position is None:
            numbers = [at + 1 for at, other in enumerate(self.names) if other == name]
            raise InvalidError(
                "ambiguous_column",
                f"Columns {numbers[0]} and {numbers[1]} are both called {quote(name)}. "
                "Rename one, or leave both out of the model.",
            )
        return position


class ListTable(SourceTable):
    """A table whose cells are Python objects."""

    def __init__(self, header: Sequence[str], options: ReadOptions) -> None:
        super().__init__(header)
        self._options = options

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        notation = Notation(self._options, self._sample)
        return [self._column(request, notation) for request in requests]

    def as_sent(self, positions: Sequence[int]) -> list[list[Any]]:
        return [self._list(position) for position in positions]

    def _column(self, request: ColumnRequest, notation: Notation) -> Column:
        position = self._position(request.name)
        cells = self._list(position)
        if request.excluded:
            cells = cells.copy()
            for row in request.excluded:
                cells[row] = None
        plain = request.kind in (None, "number") and _plain_list(cells, request)
        return plain or type_column(self._cells(position, cells), request, notation, self.place)

    def _cells(self, position: int, cells: list[Any]) -> Cells:
        return Cells.of(cells)

    def _sample(self) -> Iterable[Iterable[Cell]]:
        return (self._list(position, SAMPLE_ROWS) for position in range(len(self.names)))

    @abstractmethod
    def _list(self, position: int, rows: int | None = None) -> list[Any]:
        """A column's cells, or its first few."""


def _plain_list(cells: list[Any], request: ColumnRequest) -> NumberColumn | None:
    types = set(map(type, cells))
    if not types <= _NUMBERS:
        return None
    try:
        values = np.array(cells, np.float64)
    except OverflowError:
        return None
    gaps = int(np.count_nonzero(np.isnan(values)))
    markers = {"": gaps} if gaps else {}
    return plain_column(values, markers, request, stored=True)
