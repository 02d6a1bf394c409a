"""The rows below a CSV file's header, as polars reads them.

polars is given a piece at a time. Given a whole file, it holds hundreds of megabytes of the text,
and then the table in scraps that numpy must copy. Fresh memory can take as long as parsing.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitline.parallel import reading_ahead
from fitline.tables import csv_rows
from fitline.tables.csv_layout import Layout
from fitline.tables.limits import Content

PIECE_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class Plan:
    """All that parsing depends on, beside the bytes."""

    separator: str
    lines_above: int
    width: int
    # A cell of these columns that is not a number comes back as null.
    numeric: frozenset[int]

    @classmethod
    def of(cls, layout: Layout, numeric: Iterable[int]) -> Self:
        return cls(layout.separator, layout.lines_above, len(layout.header), frozenset(numeric))

    def once_rewritten(self) -> Self:
        return replace(self, separator=",", lines_above=1)


class Gathered:
    """Parsed pieces, with their numbers copied into the arrays that the engine will read."""

    def __init__(self, plan: Plan) -> None:
        self._width = plan.width
        self._names = [str(at) for at in sorted(plan.numeric)]
        self._numbers = np.empty((len(self._names), 0))
        self._texts: list[pl.DataFrame] = []
        self._height = 0

    def reserve(self, rows: int, growth: float = 1) -> None:
        """If room is short, makes `growth` times as much."""
        if rows > self._numbers.shape[1]:
            filled = self._numbers[:, : self._height]
            self._numbers = np.empty((len(self._names), int(rows * growth)))
            self._numbers[:, : self._height] = filled

    def add(self, pieces: Iterable[pl.DataFrame]) -> None:
        for piece in pieces:
            self._texts.append(piece.drop(self._names))
            if self._names:
                self.add_numbers(piece[self._names].to_numpy())

    def add_numbers(self, rows: NDArray[np.float64]) -> None:
        # Parsers differ on the sign of -0, and adding zero drops it.
        np.add(rows.T, 0.0, out=self._numbers[:, self._height : self._height + len(rows)])
        self._height += len(rows)

    def frame(self) -> pl.DataFrame:
        columns = {series.name: series for series in pl.concat(self._texts)}
        for name, values in zip(self._names, self._numbers[:, : self._height], strict=True):
            columns[name] = pl.Series(name, values, nan_to_null=True)  # shares the memory
        return pl.DataFrame([columns[str(at)] for at in range(self._width)])


@dataclass(frozen=True, slots=True)
class Body:
    content: Content
    plan: Plan

    @property
    def start(self) -> int:
        return csv_rows.line_start(self.content, self.plan.lines_above)

    def cuts(self, bytes_read: int = 0) -> list[slice]:
        return list(csv_rows.cut(self.content, bytes_read or self.start, PIECE_BYTES))

    def read(self, most_rows: int) -> pl.DataFrame:
        gathered = Gathered(self.plan)
        gathered.reserve(most_rows)
        gathered.add(self.pieces(self.cuts()))
        return gathered.frame()

    def read_as_text(self, positions: Sequence[int]) -> pl.DataFrame:
        texts = Body(self.content, replace(self.plan, numeric=frozenset()))
        return pl.concat(texts.pieces(self.cuts(), positions))

    def pieces(
        self, cuts: Iterable[slice], positions: Sequence[int] | None = None
    ) -> Iterator[pl.DataFrame]:
        every, numeric = range(self.plan.width), self.plan.numeric
        schema = pl.Schema({str(at): pl.Float64 if at in numeric else pl.String for at in every})
        names = [str(at) for at in positions or every]
        return reading_ahead(partial(self._parse, schema, names), cuts)

    def _parse(self, schema: pl.Schema, names: list[str], here: slice) -> pl.DataFrame:
        # polars judges a text by its start: it would inflate one that looks compressed, past any
        # limit, and treats a short or empty first row unlike a later one. So a made-up row leads.
        lead = self.plan.separator.join("0" * self.plan.width).encode() + b"\n"
        rows = pl.scan_csv(
            b"".join([lead, memoryview(self.content)[here]]),
            has_header=False,
            separator=self.plan.separator,
            schema=schema,
            ignore_errors=True,
        )
        return rows.select(names).collect().slice(1)
