"""The rows and columns of a trial, and their cross products in each fold."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.engine.search.terms import Columns, Encoder, Term

# Columns are written out while they have at most so many cells, or so many for each value.
_FEW_CELLS, _CELLS_A_VALUE = 300_000, 6


@dataclass(frozen=True)
class Rows:
    """The sample as one search has it. A row of weight zero is hidden: it is only predicted."""

    y: Vector
    weights: Vector
    folds: Indices
    trains: Mask  # [i, j]: whether the fit that predicts fold i may use fold j
    groups: Indices | None = None  # of rows whose errors move together

    @cached_property
    def seen(self) -> Mask:
        return np.asarray(self.weights > 0)

    @cached_property
    def encode(self) -> Encoder:
        return Encoder(self.seen)

    @cached_property
    def n(self) -> int:
        return int(np.count_nonzero(self.seen))

    @cached_property
    def scored(self) -> Mask:
        return np.asarray(self.seen & (self.trains.sum(axis=1) > 0)[self.folds])


@dataclass(frozen=True)
class _Dense:
    """One series for each column, in the penalties' bases, with the rows sorted by fold."""

    series: Matrix
    order: Indices  # the row at each place
    places: Indices  # the place of each row
    spans: Sequence[slice]  # of the folds

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """With no columns yet."""
        n, order = len(rows.y), rows.folds.astype(np.uint16).argsort(kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(n)
        ends = np.bincount(rows.folds, minlength=len(rows.trains)).cumsum().tolist()
        return cls(np.empty((0, n)), order, places, [slice(*at) for at in pairwise([0, *ends])])

    def changed(self, kept: Indices, added: Collection[Columns]) -> Self:
        n, at = len(self.order), len(kept)
        series = np.empty((at + sum(one.basis.shape[1] for one in added), n))
        self.series.take(kept, axis=0, out=series[:at], mode="clip")  # The default mode copies.
        for one in added:
            count, width = one.basis.shape
            plain: NDArray[Any]
            if count == 1:
                plain = one.values[:, 0].take(self.order)
            else:
                cells = one.positions.T * np.intp(n) + self.places
                plain = np.bincount(cells.ravel(), one.values.T.ravel(), count * n)
            np.dot(one.basis.T, plain.reshape(count, n), out=series[at : at + width])
            at += width
        return replace(self, series=series)

    def crossed(self, rows: Rows, new: Sequence[Columns], first: int) -> Matrix:
        weights, series = rows.weights.take(self.order), self.series
        weighted = series[first:] if (weights == 1).all() else series[first:] * weights
        return np.array([weighted[:, span] @ series[:, span].T for span in self.spans])

    def sums(self, rows: Rows, values: Vector) -> Matrix:
        values = values.take(self.order)
        return np.array([self.series[:, span] @ values[span] for span in self.spans])

    def times(self, coefficients: Matrix) -> Matrix:
        return np.asarray(coefficients @ self.series).take(self.places, axis=-1)

    def by_fold(self, rows: Rows, coefficients: Matrix) -> Vector:
        parts = zip(coefficients, self.spans, strict=True)
        joined: Vector = np.concatenate([one @ self.series[:, span] for one, span in parts])
        return joined.take(self.places)


class _Sparse:
    """The same for many columns that are mostly zero, before they are turned to those bases."""

    def __init__(self, blocks: Sequence[Columns]) -> None:
        self.matrix = _side_by_side(blocks)
        self.basis = _block_diagonal([one.basis for one in blocks])

    def crossed(self, rows: Rows, new: Sequence[Columns], first: int) -> Matrix:
        z = self.matrix if first == 0 else _side_by_side(new)
        (n, width), k, each = z.shape, len(rows.trains), z.indptr[1]
        # One product serves every fold, as each has its own copy of the new columns.
        positions = z.indices + np.repeat(rows.folds * width, each).astype(np.int32)
        values = z.data * np.repeat(rows.weights, each)
        by_fold = sparse.csc_array((values, positions, z.indptr), shape=(k * width, n)).tocsr()
        raw = (by_fold @ self.matrix).toarray().reshape(k, width, -1)
        narrow = (self.basis[-width:, first:].T @ raw).reshape(-1, raw.shape[2])
        return np.asarray(narrow @ self.basis).reshape(k, -1, self.basis.shape[1])

    def sums(self, rows: Rows, values: Vector) -> Matrix:
        by_fold = np.zeros((len(values), len(rows.trains)))
        by_fold[np.arange(len(values)), rows.folds] = values
        return np.asarray((self.matrix.T @ by_fold).T @ self.basis)

    def times(self, coefficients: Matrix) -> Matrix:
        return np.asarray(self.matrix @ (self.basis @ coefficients.T)).T

    def by_fold(self, rows: Rows, coefficients: Matrix) -> Vector:
        return self.times(coefficients)[rows.folds, np.arange(len(rows.folds))]


class Design:
    """The intercept and some terms. `products[j]` is ZᵀWZ in fold j, in the penalties' bases."""

    def __init__(
        self,
        rows: Rows,
        blocks: Mapping[Term | None, Columns],
        earlier: "Design | None" = None,
        kept: Indices | None = None,
    ) -> None:
        """The first blocks are the `kept` columns of an `earlier` design."""
        self.rows, self.blocks, listed = rows, blocks, list(blocks.values())
        self.diagonals = _block_diagonal([one.diagonals for one in listed])
        # For each column and each strength, the position of its block.
        self.owners = np.arange(len(listed)).repeat([one.basis.shape[1] for one in listed])
        self.strength_owners = np.arange(len(listed)).repeat([len(b.diagonals) for b in listed])
        kept = np.zeros(0, np.intp) if kept is None else kept
        size, old = len(self.owners), len(kept)
        new = listed[self.owners[old] :] if old < size else []

        self._columns: _Dense | _Sparse
        values = sum(one.values.size for one in listed)
        if size * len(rows.y) > max(_FEW_CELLS, _CELLS_A_VALUE * values):
            self._columns = _Sparse(listed)
        elif earlier and isinstance(earlier._columns, _Dense):
            self._columns = earlier._columns.changed(kept, new)
        else:
            self._columns = _Dense.of(rows).changed(kept[:0], listed)

        self.products: Matrix = np.empty((len(rows.trains), size, size))
        if earlier:
            known = earlier.products
            self.products[:, :old, :old] = (
                known if old == known.shape[1] else known.take(kept, axis=1).take(kept, axis=2)
            )
        if new:
            self.products[:, old:] = crossed = self._columns.crossed(rows, new, old)
            self.products[:, :old, old:] = crossed[:, :, :old].mT

    @classmethod
    def of(cls, rows: Rows, terms: Sequence[Term], intercept: bool = True) -> "Design":
        ones = Columns.single(np.full(len(rows.y), float(intercept)))
        blocks: dict[Term | None, Columns] = {None: ones}
        return cls(rows, blocks | {term: rows.encode(term) for term in terms})

    def changed(self, removed: Collection[Term], added: Sequence[Term], ridge: bool) -> "Design":
        stays = [term not in removed for term in self.blocks]
        blocks = dict(compress(self.blocks.items(), stays))
        blocks |= {term: self.rows.encode(term) for term in added}
        if ridge:
            blocks = {term: one.under_ridge() for term, one in blocks.items()}
        return Design(self.rows, blocks, self, np.array(stays)[self.owners].nonzero()[0])

    def on(self, rows: Rows) -> "Design":
        """For the same rows and folds, with other targets or weights."""
        other = copy.copy(self)
        other.rows = rows
        if not np.array_equal(rows.weights, self.rows.weights):
            other.products = self._columns.crossed(rows, list(self.blocks.values()), 0)
        return other

    def moments(self, y: Vector) -> Matrix:
        """ZᵀWy in each fold."""
        return self._columns.sums(self.rows, self.rows.weights * y)

    def times(self, coefficients: Matrix) -> Matrix:
        """A series for each row of the coefficients."""
        return self._columns.times(coefficients)

    def by_fold(self, coefficients: Matrix) -> Vector:
        """Each row times the coefficients for its own fold."""
        return self._columns.by_fold(self.rows, coefficients)


def _block_diagonal(blocks: Sequence[Matrix]) -> Matrix:
    """scipy's takes longer than a small trial."""
    joined = np.zeros((sum(map(len, blocks)), sum(block.shape[1] for block in blocks)))
    row = column = 0
    for block in blocks:
        height, width = block.shape
        if height:
            joined[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return joined


def _side_by_side(blocks: Sequence[Columns]) -> sparse.csr_array:
    starts = np.cumsum([0, *(len(block.basis) for block in blocks)], dtype=np.int32)
    positions = np.concatenate([block.positions for block in blocks], axis=1)
    positions += np.repeat(starts[:-1], [block.values.shape[1] for block in blocks])
    values = np.concatenate([block.values for block in blocks], axis=1)
    ends = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
    return sparse.csr_array(
        (values.ravel(), positions.ravel(), ends), shape=(len(values), int(starts[-1]))
    )
