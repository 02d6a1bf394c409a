"""`X` and `y`, seen as a table. Its columns are views, so `X` is never copied."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fitline.errors import InvalidError
from fitline.parallel import MOST_THREADS, in_threads
from fitline.tables.labels import END_DAY, EXACT_INTEGERS, FIRST_DAY, label
from fitline.tables.table import Arrays, Column, ColumnRequest, NumberColumn, Table, TextColumn
from fitline.tables.types.units import allows_bare, describe_misfit
from fitline.wording import count, quote

_CACHED_CELLS, _RUN_CELLS = 200_000, 2048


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

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        return [self._column(request) for request in requests]

    def place(self, row: int, name: str) -> str:
        if name not in self.positions:
            return f"y[{row}] (row {row})"
        cell = f"X[{row}]" if self.arrays.flat else f"X[{row}][{self.positions[name]}]"
        kind = "column" if self.arrays.feature_names else "feature"
        return f"{cell} (row {row}, {kind} {quote(name)})"

    def _column(self, request: ColumnRequest) -> Column:
        position = self.positions.get(request.name)
        values = self.arrays.y if position is None else self.arrays.x[:, position]
        assert values is not None
        if (trained := request.convention) and not allows_bare(trained.unit, stored=True):
            complaint = describe_misfit(trained.unit, "number", trained=True)
            cell = f"The number at {self.place(0, request.name)}"
            raise InvalidError(
                "mixed_units", f"{cell} {complaint} That takes text, sent in `data`."
            )
        if request.kind == "date":
            mend = "is no date. In `X`, a date is its days since 1970-01-01."
            self._refuse((values < FIRST_DAY) | (values >= END_DAY), "not_a_date", request, mend)
        elif request.kind == "text" or request.is_category:
            mend = "is too long to be told from its neighbours. Send such categories in `data`."
            self._refuse(np.abs(values) >= EXACT_INTEGERS, "invalid_cell", request, mend)
        markers: dict[str, int] = {}
        for marker in request.na_values or ():
            if (marked := values == _number(marker)).any():
                values, markers[marker] = np.where(marked, np.nan, values), int(marked.sum())
        if request.kind != "text":
            extents = None if markers else self._extents
            extent = extents[position] if extents and position is not None else None
            kind = request.kind or "number"
            return NumberColumn(values, kind, markers, None, extent, request.bare_convention)
        numbers = np.unique(values[~np.isnan(values)])
        codes = np.where(np.isnan(values), -1, np.searchsorted(numbers, values)).astype(np.int32)
        levels = [label(number, "number") for number in numbers.tolist()]
        return TextColumn(codes, levels, markers, request.bare_convention)

    def _refuse(self, faulty: np.ndarray, code: str, request: ColumnRequest, fault: str) -> None:
        if faulty.any():
            place = self.place(int(faulty.argmax()), request.name)
            raise InvalidError(code, f"The number at {place} {fault}")

    @cached_property
    def _extents(self) -> list[tuple[float, float]] | None:
        """Of a tall row-major `X`, whose columns would be slow to search one by one."""
        x = self.arrays.x
        if not x.flags.c_contiguous or x.size < _CACHED_CELLS or len(x) < x.shape[1]:
            return None
        # Rows laid end to end make runs long enough for numpy's vector instructions.
        run = max(1, _RUN_CELLS // x.shape[1])
        whole = len(x) // run * run
        runs = x[:whole].reshape(-1, run * x.shape[1])

        def search(part: np.ndarray) -> np.ndarray:
            pieces = np.array_split(part, max(1, part.size // _CACHED_CELLS))
            ends = np.array([(piece.min(axis=0), piece.max(axis=0)) for piece in pieces])
            return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]).reshape(2 * run, -1)

        ends = np.vstack(
            [*in_threads(search, np.array_split(runs, MOST_THREADS), x.size), x[whole:]]
        )
        return list(zip(ends.min(axis=0).tolist(), ends.max(axis=0).tolist(), strict=True))


def _number(marker: str) -> float:
    try:
        return float(marker)
    except ValueError:
        return np.nan
