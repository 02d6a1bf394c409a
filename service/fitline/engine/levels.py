"""Many-level categories as one integer code a row, in place of a column for each level."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from fitline.engine.linalg import Indices, Mask, Matrix, Vector

AVERAGE = -1


@dataclass(frozen=True, slots=True, eq=False)
class Coded:
    """Design columns of which a row has at most one that is not zero: a category's indicators, or
    those times one number. They are never shifted. With no rows, it only says where they are."""

    columns: range
    codes: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.intp))  # 0 has no column
    values: Vector | None = None  # None for ones
    average: Vector | None = None  # the indicators of the level AVERAGE, where rows may have it

    @property
    def positions(self) -> slice:
        """Its entries in a vector that has one for the ones column and then one for each column."""
        return slice(self.columns.start + 1, self.columns.stop + 1, self.columns.step)

    @staticmethod
    def joined(parts: Sequence["Coded"]) -> "Coded":
        codes = np.concatenate([part.codes for part in parts])
        values = [part.values for part in parts if part.values is not None]
        return replace(parts[0], codes=codes, values=np.concatenate(values) if values else None)

    def take(self, chosen: Indices | Mask | slice) -> "Coded":
        values = None if self.values is None else self.values[chosen]
        return replace(self, codes=self.codes[chosen], values=values)

    def table(self, by_position: Matrix) -> Matrix:
        """Its entries of such a vector, or rows of such a matrix, to be indexed by the codes."""
        own = by_position[self.positions]
        last = [] if self.average is None else [[self.average @ own]]
        return np.concatenate([np.zeros_like(own[:1]), own, *last])

    def look_up(self, table: Matrix) -> Matrix:
        """Each row's entry of a `table`, times its value."""
        found = table.take(self.codes, axis=0)
        return found if self.values is None else (found.T * self.values).T

    def column(self, number: int) -> Vector:
        at = self.columns.index(number)
        column = np.equal(self.codes, at + 1).astype(np.float64)
        if self.average is not None:
            column[self.codes == AVERAGE] = self.average[at]
        return column if self.values is None else column * self.values

    def matrix(self, scale: Vector) -> sparse.csr_array:
        """Its columns, with each row times `scale`."""
        entries = scale if self.values is None else scale * self.values
        has_own, width = self.codes > 0, len(self.columns)
        starts = np.concatenate([[0], np.cumsum(has_own)])
        parts = (entries[has_own], self.codes[has_own] - 1, starts)
        own = sparse.csr_array(parts, shape=(len(entries), width))
        if self.average is None or not (averaged := self.codes == AVERAGE).any():
            return own
        rows = sparse.csr_array((entries * averaged)[:, None])
        return sparse.csr_array(own + rows @ sparse.csr_array(self.average[None, :]))


def largest(coded: Sequence[Coded]) -> int:
    """The one that is eliminated first, and so costs by its levels and not by their square."""
    return int(np.argmax([len(one.columns) + (one.values is None) for one in coded]))


def dense_columns(n_columns: int, coded: Sequence[Coded]) -> Indices:
    """Which of the design's columns are not coded."""
    return dense_positions(n_columns + 1, coded)[1:] - 1


def dense_positions(size: int, coded: Sequence[Coded]) -> Indices:
    """The same, counting the ones column."""
    is_dense = np.ones(size, dtype=bool)
    for one in coded:
        is_dense[one.positions] = False
    return is_dense.nonzero()[0]


def level_sums(
    codes: Indices, n_levels: int, columns: Sequence[Vector] | Matrix, weights: Vector | None = None
) -> Matrix:
    """One row for each of `columns`: its weighted sum in each level."""
    sums = np.empty((len(columns), n_levels))
    for total, column in zip(sums, columns, strict=True):
        total[:] = np.bincount(codes, column if weights is None else column * weights, n_levels)
    return sums


def cross_table(
    first: Indices, n_first: int, second: Indices, n_second: int, weights: Vector | None = None
) -> sparse.csr_array:
    """The weight of the rows in each pair of levels."""
    entries = np.ones(len(first)) if weights is None else weights
    return sparse.csr_array((entries, (first, second)), shape=(n_first, n_second))
