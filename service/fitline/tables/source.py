"""What the readers of every format have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.cells import Cell, Cells, spell
from fitline.tables.columns import sentinel_values, type_column
from fitline.tables.labels import EXACT_INTEGERS
from fitline.tables.names import name_columns
from fitline.tables.notation import Notation
from fitline.tables.table import Column, ColumnRequest, NumberColumn, Table
from fitline.wording import quote


class SourceTable(Table):
    """A format supplies cells by position, and may offer a short cut for plain numbers."""

    def __init__(
        self, header: Sequence[str], options: ReadOptions, *, semicolons: bool = False
    ) -> None:
        self.names, self.unnamed = name_columns(header)
        self._options, self._semicolons = options, semicolons
        self._positions: dict[str, int | None] = {}
        for position, name in enumerate(self.names):
            self._positions[name] = None if name in self._positions else position

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        notation = Notation(self._options, self._sample, self._semicolons)
        return [self._column(request, notation) for request in requests]

    def raw(self, name: str) -> list[str]:
        cells = self._cells(self._position(name))
        texts = [spell(cell) for cell in cells.distinct]
        return [texts[code] for code in cells.codes.tolist()]

    def _column(self, request: ColumnRequest, notation: Notation) -> Column:
        position = self._position(request.name)
        if wants_plain_numbers(request):
            column = self._plain_numbers(position, request, notation)
            if column is not None:
                return column
        return type_column(self._cells(position), request, notation, self.place)

    def _position(self, name: str) -> int:
        position = self._positions[name]
        if position is None:
            numbers = [str(at + 1) for at, other in enumerate(self.names) if other == name]
            raise InvalidError(
                "ambiguous_column",
                f"Columns {numbers[0]} and {numbers[1]} are both called {quote(name)}. "
                "Rename one, or leave both out of the model.",
            )
        return position

    @abstractmethod
    def _cells(self, position: int) -> Cells: ...

    @abstractmethod
    def _plain_numbers(
        self, position: int, request: ColumnRequest, notation: Notation
    ) -> NumberColumn | None:
        """Exactly what `type_column` would give, or None to leave the column to it."""

    @abstractmethod
    def _sample(self) -> Iterable[Iterable[Cell]]:
        """The first `SAMPLE_ROWS` cells of each column that holds text."""


def wants_plain_numbers(request: ColumnRequest) -> bool:
    return request.kind in (None, "number") and request.reading is None


def plain_column(
    values: NDArray[np.float64], markers: dict[str, int], request: ColumnRequest
) -> NumberColumn | None:
    """The values as they stand, unless a cell needs a closer look. `markers` counts the gaps."""
    if np.count_nonzero(np.isfinite(values)) + sum(markers.values()) != len(values):
        return None
    if request.na_values and np.isin(values, list(sentinel_values(request))).any():
        return None
    if request.is_category and (np.abs(values) >= EXACT_INTEGERS).any():
        return None
    return NumberColumn(values, "number", markers)
