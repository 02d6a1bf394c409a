"""Rows that are typed once and then encoded, without those that a model would refuse."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.engine.linalg import Indices, Mask
from fitline.operations.rows import Rows, table_to_predict
from fitline.tables.array_table import ArrayTable
from fitline.tables.table import Arrays, Column, ColumnRequest, Table, TextColumn


def whole_table(spec: DesignSpec, rows: Rows) -> Table:
    """With any `y` under the target's name."""
    table = table_to_predict(spec, rows, None)
    if not isinstance(rows, Arrays) or rows.y is None:
        return table
    unsent = [name for name in spec.target.columns() if name not in table.names]
    return ArrayTable(rows, table.names, unsent[0] if unsent else None)


class TypedTable(Table):
    """A frame's columns, under a model's names. Rows that the frame lacks count as empty."""

    def __init__(self, frame: Frame, skipped: Mask | None = None) -> None:
        source, self._frame = frame.table, frame
        self.names, self.n_rows, self.warnings = list(frame.columns), source.n_rows, source.warnings
        rows = frame.rows if skipped is None else frame.rows[~skipped]
        if len(rows) < self.n_rows:
            self.empty_rows = np.flatnonzero(np.bincount(rows, minlength=self.n_rows) == 0).tolist()

    @classmethod
    def at(cls, frame: Frame, places: Indices) -> "TypedTable":
        """Only these of the frame's rows, numbered afresh."""
        table = cls(frame)
        columns = {name: cells_at(cells, places) for name, cells in frame.columns.items()}
        table._frame = replace(frame, columns=columns, rows=np.arange(len(places)))
        table.n_rows, table.empty_rows = len(places), ()
        return table

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        frame = self._frame
        # An empty row is never looked at, so any of the frame's cells will do for it.
        if len(frame) == self.n_rows:
            return [frame.columns[request.name] for request in requests]
        places = np.minimum(np.searchsorted(frame.rows, np.arange(self.n_rows)), len(frame) - 1)
        return [cells_at(frame.columns[request.name], places) for request in requests]

    def place(self, row: int, name: str) -> str:
        return self._frame.table.place(row, name)


def cells_at(cells: Column, places: Indices) -> Column:
    if isinstance(cells, TextColumn):
        return replace(cells, codes=cells.codes[places])
    offsets = None if cells.offsets is None else cells.offsets[places]
    return replace(cells, values=cells.values[places], extent=None, offsets=offsets)
