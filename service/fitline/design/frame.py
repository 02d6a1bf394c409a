"""Typed columns, and the choice of some of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.linalg import Indices, Mask, Vector
from fitline.tables.table import Column, NumberColumn, Table, TextColumn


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

    def place(self, position: int, name: str) -> str:
        return self.table.place(int(self.rows[position]), name)

    def where(self, chosen: Mask) -> "Frame":
        if chosen.all():
            return self
        columns: dict[str, Column] = {
            name: replace(cells, codes=cells.codes[chosen])
            if isinstance(cells, TextColumn)
            else replace(cells, values=cells.values[chosen])
            for name, cells in self.columns.items()
        }
        return replace(self, columns=columns, rows=self.rows[chosen])
