"""Least squares on coded columns, without writing them out.

The largest category's columns are orthogonal, so it is eliminated by its level means. The others
enter by their cross-tabulation, whose Cholesky factor is trusted only while its pivots are large.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from fitline.engine.blocks import Block
from fitline.engine.bordered import Root, as_sparse, column_norms
from fitline.engine.levels import Coded, dense_positions, largest
from fitline.engine.linalg import (
    EPSILON,
    TALL,
    Indices,
    Mask,
    Matrix,
    Vector,
    add_rows,
    condensed,
    gram_root,
    invert_upper,
    keeps_residual,
    slices,
    triangularise,
)
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.triangles import bordered, merged

# With this share of its square unexplained, a column loses four digits to cross products at most.
_LEAST_PIVOT = 1e-4
_WRITTEN_CELLS = 4_000_000
_CACHED_CELLS = 200_000


class Levels:
    """An orthonormal basis for one category's columns, which are orthogonal already."""

    def __init__(self, columns: sparse.csr_array) -> None:
        self.lengths = np.sqrt(_squares(columns))
        self.divisors = np.where(self.lengths > 0, self.lengths, 1.0)
        entries = columns.data / self.divisors[columns.indices], columns.indices, columns.indptr
        self.unit = sparse.csr_array(entries, shape=columns.shape)
        self.rank = int(np.count_nonzero(self.lengths))
        self.doubtful = np.zeros(0, dtype=np.intp)

    def written_out(self) -> Matrix:
        """Coded columns that the basis may not span."""
        return np.zeros((self.unit.shape[0], 0))

    def remove(self, columns: Matrix) -> Matrix:
        """Leaves `columns` as their residuals, and gives their coordinates in the basis."""
        coordinates: Matrix = self.unit.T @ columns
        columns -= self.unit @ coordinates
        return coordinates

    def factor(self, columns: Matrix, penalised: bool) -> Matrix:
        """Rows with their cross products, which begin with their coordinates in the basis."""
        columns = np.array(columns, order="C")
        # Twice, so that a column which the levels explain is left as rounding alone.
        above = self.remove(columns) + self.remove(columns)
        return np.vstack([above, _triangle(columns, penalised)])

    def leverage(self) -> Vector:
        return np.asarray(self.unit.power(2) @ np.ones(len(self.lengths)))


class CrossedLevels(Levels):
    """The basis goes on with the `trusted` of the other coded columns. Of the rest, the `repeated`
    are exact sums of those before, and the `doubtful` may not be."""

    def __init__(self, first: sparse.csr_array, others: sparse.csr_array) -> None:
        super().__init__(first)
        self.taken, self.others, crossed = _without_own_level(self.unit, others)
        order, r = _trusted_part((self.others.T @ self.others).toarray(), crossed)
        self.trusted, rest = order[: len(r)], order[len(r) :]
        self.basis, self.crossed = self.others[:, self.trusted], crossed[:, self.trusted]
        self.r, self.inverse = r[:, : len(r)], invert_upper(r[:, : len(r)])
        self.rank += len(r)

        # Where categories nest or fall apart, the multiples are whole numbers, and so can be exact.
        on_others = np.round(self.inverse @ r[:, len(r) :])
        on_first = np.round((crossed[:, rest] - self.crossed @ on_others) / self.divisors[:, None])
        exact = _are_zero([first, self.basis, self.others[:, rest]], [on_first, on_others])
        self.repeated, self.doubtful = rest[exact], rest[~exact]
        self.multiples = on_first[:, exact], on_others[:, exact]

    def written_out(self) -> Matrix:
        return self.others[:, self.doubtful].toarray()

    def remove(self, columns: Matrix) -> Matrix:
        first = self.unit.T @ columns
        second = self.inverse.T @ (self.basis.T @ columns - self.crossed.T @ first)
        slopes = self.inverse @ second
        columns -= self.basis @ slopes
        columns -= self.unit @ (first - self.crossed @ slopes)
        return np.vstack([first, second])

    def factor(self, columns: Matrix, penalised: bool) -> Matrix:
        """Of the other coded columns, and then of these."""
        rows = super().factor(np.hstack([self.written_out(), columns]), penalised)
        on_first, on_others = self.multiples
        trusted = np.vstack([self.crossed, self.r])
        repeated = trusted @ on_others
        repeated[: len(on_first)] += self.lengths[:, None] * on_first
        settled = np.pad(np.hstack([trusted, repeated]), ((0, len(rows) - len(trusted)), (0, 0)))
        rows = np.hstack([settled, rows])
        order = np.concatenate([self.trusted, self.repeated, self.doubtful])
        rows[:, order] = rows[:, : len(order)].copy()
        rows[self.taken.row, self.taken.col] += self.taken.data
        return rows

    def leverage(self) -> Vector:
        leverage, along = super().leverage(), self.crossed @ self.inverse
        both = sparse.hstack([self.basis, self.unit], format="csr")
        to_basis = np.ascontiguousarray(np.vstack([self.inverse, -along]))
        for here in slices(len(leverage), max(1, _CACHED_CELLS // (len(self.r) + 1))):
            rows = both[here] @ to_basis
            leverage[here] += np.vecdot(rows, rows)
        return leverage


def levels_of(coded: Sequence[Coded], roots: Vector) -> Levels:
    """With each row times its root."""
    others = [one.matrix(roots) for one in coded]
    first = others.pop(largest(coded))
    return CrossedLevels(first, sparse.hstack(others, format="csr")) if others else Levels(first)


def _without_own_level(
    unit: sparse.csr_array, others: sparse.csr_array
) -> tuple[sparse.coo_array, sparse.csr_array, Matrix]:
    """A column such as g:year is nearly a level's own, and in cross products little else would be
    left of it. Gives the coordinates taken out of such columns, what is left, and its own."""
    crossed, squares = (unit.T @ others).toarray(), _squares(others)
    taken = sparse.coo_array(crossed * (np.square(crossed) > 0.99 * squares))
    if taken.nnz == 0:
        return taken, others, crossed
    left = sparse.csr_array(others - unit @ taken)
    left.data *= (_squares(left) > (8 * EPSILON) ** 2 * squares)[left.indices]
    return taken, left, (unit.T @ left).toarray()


def _squares(columns: sparse.csr_array) -> Vector:
    return np.bincount(columns.indices, np.square(columns.data), columns.shape[1]).astype(float)


def _trusted_part(gram: Matrix, crossed: Matrix) -> tuple[Indices, Matrix]:
    """An order of the columns, and the rows of their Cholesky factor that have large pivots."""
    lengths = np.sqrt(gram.diagonal())
    divisors = np.where(lengths > 0, lengths, 1.0)
    unit = (gram - crossed.T @ crossed) / divisors / divisors[:, None]
    if unit.diagonal().max(initial=0.0) <= _LEAST_PIVOT:  # LAPACK takes its first pivot untested.
        return np.arange(len(gram)), gram[:0]
    r, pivots, rank, _ = lapack.dpstrf(unit, tol=_LEAST_PIVOT)
    return pivots - 1, np.triu(r[:rank]) * lengths[pivots - 1]


def _are_zero(columns: Sequence[sparse.csr_array], multiples: Sequence[Matrix]) -> Mask:
    """For each of the last matrix's columns: whether it is these multiples of the earlier ones."""
    count = columns[-1].shape[1]
    if count == 0:
        return np.zeros(0, dtype=bool)
    combinations = sparse.csr_array(np.vstack([*multiples, -np.eye(count)]))
    every, left = sparse.hstack(columns, format="csr"), np.zeros(count)
    for here in slices(every.shape[0], max(1, _WRITTEN_CELLS // count)):
        left += abs(every[here] @ combinations).sum(axis=0)
    return np.equal(left, 0)


def factor_of(block: Block, shift: Vector) -> Root:
    """The triangular factor of a block with coded columns."""
    shifted, n = ShiftedBlock(block, shift), len(block.y)
    levels = levels_of(block.coded, shifted.root_weights)
    step = max(TALL, _WRITTEN_CELLS // max(1, len(levels.doubtful)))
    if step < n:
        return reduce(merged, (factor_of(block.take(here), shift) for here in slices(n, step)))
    positions = [np.array(one.columns) + 1 for one in block.coded]
    own = positions.pop(largest(block.coded))
    order = np.argsort(np.concatenate([*positions, dense_positions(len(shift) + 1, block.coded)]))
    return _bordered(own, levels, levels.factor(shifted.matrix, block.penalised)[:, order])


def mixed(root: Root, mixing: sparse.csr_array, layout: Sequence[Coded]) -> Root:
    """The factor of root·mixing, whose coded columns are those of `layout`."""
    product = as_sparse(root) @ mixing
    # A column that cancels is empty, and must not be left as rounding.
    rounding = 100 * EPSILON * (column_norms(root) @ abs(mixing))
    product = product @ sparse.diags_array(1.0 * (abs(product).max(axis=0).toarray() > rounding))
    if not layout:
        return triangularise(product.toarray())
    own = np.array(layout[largest(layout)].columns) + 1
    levels = Levels(product[:, own])
    border = product[:, np.delete(np.arange(product.shape[1]), own)].toarray()
    return _bordered(own, levels, levels.factor(border, penalised=False))


def _bordered(own: Indices, levels: Levels, rows: Matrix) -> Root:
    return bordered(own, levels.lengths, rows[: len(own)], triangularise(rows[len(own) :]))


def _triangle(rows: Matrix, penalised: bool) -> Matrix:
    width = rows.shape[1]
    if len(rows) <= max(TALL, width):
        return triangularise(rows)
    gram = rows.T @ rows
    if penalised and keeps_residual(gram):
        return gram_root(gram)
    triangle = condensed(gram)
    return add_rows(np.zeros((width, width)), rows) if triangle is None else triangle
