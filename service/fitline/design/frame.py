"""Typed columns, and the choice of some of their rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitline.engine.linalg import Indices, Mask, Vector, slices
from fitline.parallel import in_threads
from fitline.tables.table import Column, NumberColumn, Table, TextColumn

_CACHED_CELLS = 250_000


@dataclass(frozen=True)
class Frame:
    table: Table
    columns: Mapping[str, Column]
    rows: Indices  # each entry's position in the table
    # The number, among all the rows as sent, of the table's first row.
    offset: int = 0

    @classmethod
    def of(cls, table: Table, columns: Mapping[str, Column], offset: int = 0) -> "Frame":
        """All the rows but the empty ones, which are spacing and not data."""
        frame = cls(table, columns, np.arange(table.n_rows), offset)
        if not table.empty_rows:
            return frame
        return frame.where(~np.isin(frame.rows, table.empty_rows))

    def __len__(self) -> int:
        return len(self.rows)

    def numbers(self, name: str) -> Vector:
        cells = self.columns[name]
        assert isinstance(cells, NumberColumn), f"{name} was read as text"
        return cells.values

    def gaps(self, name: str) -> Mask:
        cells = self.columns[name]
        return cells.codes < 0 if isinstance(cells, TextColumn) else np.isnan(cells.values)

    def has_gaps(self, name: str) -> bool:
        if name in self.extents:
            return math.isnan(self.extents[name][0])
        return bool(self.gaps(name).any())

    @cached_property
    def extents(self) -> dict[str, tuple[float, float]]:
        """The least and greatest of each column of numbers; NaN for one with gaps."""
        if len(self) == 0:
            return {}
        numeric = {n: cells for n, cells in self.columns.items() if isinstance(cells, NumberColumn)}
        unknown = sum(cells.extent is None for cells in numeric.values())
        found = in_threads(_extent, list(numeric.values()), len(self) * unknown)
        return dict(zip(numeric, found, strict=True))

    def place(self, position: int, name: str) -> str:
        return self.table.place(int(self.rows[position]), name)

    def where(self, chosen: Mask) -> "Frame":
        if chosen.all():
            return self
        places = np.flatnonzero(chosen)  # several times as quick to take as a mask
        columns: dict[str, Column] = {
            name: replace(cells, codes=cells.codes[places])
            if isinstance(cells, TextColumn)
            else replace(
                cells,
                values=cells.values[places],
                extent=None,
                offsets=None if cells.offsets is None else cells.offsets[places],
            )
            for name, cells in self.columns.items()
        }
        return replace(self, columns=columns, rows=self.rows[places])


def _extent(cells: NumberColumn) -> tuple[float, float]:
    if cells.extent:
        return cells.extent
    if len(cells.values) <= _CACHED_CELLS:
        return float(cells.values.min()), float(cells.values.max())
    # In pieces, so that the second search finds each in the cache.
    pieces = [cells.values[here] for here in slices(len(cells.values), _CACHED_CELLS)]
    lows, highs = zip(*((piece.min(), piece.max()) for piece in pieces), strict=True)
    return float(np.min(lows)), float(np.max(highs))
