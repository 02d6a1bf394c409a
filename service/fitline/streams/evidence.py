"""What a column's cells show of its type, in bounded space.

Cells that no rule of `type_column` tells apart are of one sort. The first cell of each sort, with
the number that it stands for, gets the verdict or the error that the whole column would.
"""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl

from fitline.streams.batches import Batch, Typing
from fitline.tables.table import Column, ColumnRequest, NumberColumn, TextColumn
from fitline.tables.types.cells import PLACEHOLDERS, Cell, Cells, Day, spell
from fitline.tables.types.columns import sorter, type_column
from fitline.tables.types.notation import Notation
from fitline.tables.types.series import cells_of, simplified, sorted_rows
from fitline.tables.types.shapes import sort_cells

# Distinct values are counted exactly up to here, which is more than a model can have levels.
SAMPLED_VALUES = 8192


@dataclass(slots=True)
class Witness:
    cell: Cell
    place: str
    rows: int


@dataclass
class ColumnEvidence:
    witnesses: dict[Hashable, Witness] = field(default_factory=dict)
    # The distinct cells of lowest hash: an even sample, whose spacing tells how many there are.
    values: dict[int, Cell] = field(default_factory=dict)
    # Whether some batch was passed as plain numbers, without a look at how they are spelt.
    skimmed: bool = False

    def add_plain(self, column: NumberColumn, batch: Batch, name: str) -> None:
        gaps = sum(column.markers.values())
        row = int(np.argmin(np.isnan(column.values))) if gaps else 0
        unit = column.convention.unit if column.convention else ""
        if unit == "local":  # A midnight would not show it.
            row = int(np.argmax(column.values % 1 > 0))
        value = float(column.values[row])
        cell = Day(value, 0.0 if unit == "UTC" else None) if column.kind == "date" else value
        self._count((column.kind, unit), cell, batch.n_rows - gaps, batch, row, name)
        for text in sorted(PLACEHOLDERS & column.markers.keys()):  # Other rows may make it a level.
            row = (batch.series(name).str.strip_chars() == text).arg_max() or 0
            self._count(text, text, column.markers[text], batch, row, name)
            gaps -= column.markers[text]
        if gaps:
            self._count(None, None, gaps, batch, int(np.argmax(np.isnan(column.values))), name)
        self.skimmed = True

    def add_cells(self, batch: Batch, request: ColumnRequest) -> None:
        series, sort_of = simplified(batch.series(request.name).alias("")), sorter(request)
        cells = (sorted_rows(series, request) or sort_cells(cells_of(series), request)).cells
        firsts = cells.first_rows().tolist()
        for cell, rows, row in zip(cells.distinct, cells.counts(), firsts, strict=True):
            self._count(sort_of(cell), cell, rows, batch, row, request.name)
        self._sample(_lowest_hashes(series))

    def merge(self, later: Self) -> None:
        for sort, witness in later.witnesses.items():
            self.witnesses.setdefault(sort, replace(witness, rows=0)).rows += witness.rows
        self._sample(later.values)
        self.skimmed |= later.skimmed

    def _count(self, sort: Hashable, cell: Cell, n: int, batch: Batch, row: int, name: str) -> None:
        if sort not in self.witnesses:
            self.witnesses[sort] = Witness(cell, batch.place(row, name), 0)
        self.witnesses[sort].rows += n

    def _sample(self, more: dict[int, Cell]) -> None:
        self.values |= more
        if len(self.values) > SAMPLED_VALUES:
            lowest = heapq.nsmallest(SAMPLED_VALUES, self.values)
            self.values = {key: self.values[key] for key in lowest}

    def place(self, position: int, _name: str) -> str:
        return list(self.witnesses.values())[position].place

    def judge(self, request: ColumnRequest, notation: Notation) -> tuple[Column, Typing]:
        """A column whose first cells are the witnesses, and how to read any batch alike."""
        witnesses = list(self.witnesses.values())
        distinct = [*(witness.cell for witness in witnesses), *self.values.values()]
        rows = [witness.rows for witness in witnesses] + [0] * len(self.values)
        cells = Cells(distinct, np.arange(len(distinct), dtype=np.int32), rows)
        column = type_column(cells, request, notation, self.place)
        kind = "text" if isinstance(column, TextColumn) else column.kind
        settled = ColumnRequest(request.name, kind, request.na_values, convention=column.convention)
        if isinstance(column, TextColumn):
            return column, Typing(settled, None, None)
        mark = "," if column.convention and column.convention.decimal_comma else "."
        return column, Typing(settled, mark, column.reading)

    def variety(self, column: TextColumn) -> tuple[int, int, int]:
        """The distinct values, the cells that hold one, and all the cells."""
        rows = np.array([witness.rows for witness in self.witnesses.values()])
        present, distinct = int(rows[column.codes[: len(rows)] >= 0].sum()), len(column.levels)
        if len(self.values) == SAMPLED_VALUES:
            distinct = min(present, round((SAMPLED_VALUES - 1) * 2**64 / max(self.values)))
        return distinct, present, int(rows.sum())


def _lowest_hashes(series: pl.Series) -> dict[int, Cell]:
    """By spelling, so that a value is one value whatever type a file stores it as."""
    cells: Any = series
    if series.dtype != pl.String:
        cells = cells_of(series).distinct
        series = pl.Series(map(spell, cells), dtype=pl.String)
    hashes = series.fill_null("").str.strip_chars().hash()
    rows = hashes.arg_unique()
    rows = rows.gather(hashes.gather(rows).arg_sort().head(SAMPLED_VALUES))
    lowest = [cells[row] for row in rows] if isinstance(cells, list) else cells[rows]
    return dict(zip(hashes.gather(rows), lowest, strict=True))


class Survey:
    """The pass that gathers evidence. `skim` trusts plain numbers to be just that."""

    def __init__(self, requests: Sequence[ColumnRequest], mark: str | None, skim: bool) -> None:
        self.requests, self.mark, self.skim = requests, mark, skim
        self.evidence = {request.name: ColumnEvidence() for request in requests}

    def add(self, batch: Batch) -> None:
        for request in self.requests:
            plain = batch.plain(request, self.mark) if self.skim else None
            if plain and sum(plain.markers.values()) < batch.n_rows:
                self.evidence[request.name].add_plain(plain, batch, request.name)
            else:
                self.evidence[request.name].add_cells(batch, request)

    def merge(self, later: Self) -> None:
        for name, evidence in self.evidence.items():
            evidence.merge(later.evidence[name])
