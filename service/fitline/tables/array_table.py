"""`X` and `y`, seen as a table."""

from collections.abc import Sequence

import numpy as np

from fitline.errors import InvalidError
from fitline.parallel import in_threads
from fitline.tables.arrays import Arrays
from fitline.tables.labels import label
from fitline.tables.table import Column, ColumnRequest, NumberColumn, Table, TextColumn
from fitline.wording import count, quote

# Rows turned at a time, so that both sides of the copy stay in the processor's cache.
_TURNED_CELLS = 100_000


class ArrayTable(Table):
    def __init__(self, arrays: Arrays, names: Sequence[str], target: str | None) -> None:
        self.arrays, self.target = arrays, target
        self.n_rows = len(arrays.x)
        if arrays.y is not None and len(arrays.y) != self.n_rows:
            raise InvalidError(
                "length_mismatch",
                f"`X` has {count(self.n_rows, 'row')} but `y` has "
                f"{count(len(arrays.y), 'value')}. Send one value for each row.",
            )
        self.positions = {name: position for position, name in enumerate(names)}
        self.names = [*names, *([] if target is None else [target])]
        self._columns: np.ndarray | None = None

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        return [self._column(request) for request in requests]

    def place(self, row: int, name: str) -> str:
        if name not in self.positions:
            return f"y[{row}] (row {row})"
        cell = f"X[{row}]" if self.arrays.flat else f"X[{row}][{self.positions[name]}]"
        return f"{cell} (row {row}, column {quote(name)})"

    def _column(self, request: ColumnRequest) -> Column:
        position = self.positions.get(request.name)
        values = self.arrays.y if position is None else self._by_column()[position]
        assert values is not None
        markers: dict[str, int] = {}
        for marker in request.na_values or ():
            if (marked := values == _number(marker)).any():
                values, markers[marker] = np.where(marked, np.nan, values), int(marked.sum())
        if request.kind != "text":
            return NumberColumn(values, request.kind or "number", markers)
        numbers = np.unique(values[~np.isnan(values)])
        codes = np.where(np.isnan(values), -1, np.searchsorted(numbers, values)).astype(np.int32)
        return TextColumn(codes, [label(number, "number") for number in numbers.tolist()], markers)

    def _by_column(self) -> np.ndarray:
        x = self.arrays.x
        if x.flags.f_contiguous:
            return x.T
        if self._columns is None:
            self._columns = columns = np.empty(x.shape[::-1])
            step = max(16, _TURNED_CELLS // x.shape[1])

            def turn(starts: range) -> None:
                for start in starts:
                    columns[:, start : start + step] = x[start : start + step].T

            starts = range(0, len(x), step)
            halves = [starts[: len(starts) // 2], starts[len(starts) // 2 :]]
            in_threads(turn, halves, x.size)
        return self._columns


def _number(marker: str) -> float:
    try:
        return float(marker)
    except ValueError:
        return np.nan
