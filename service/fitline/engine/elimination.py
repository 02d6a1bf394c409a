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


class Elimination:
    """An orthonormal basis for `first`, whose columns are orthogonal, and for the `trusted` of the
    `others`. Of the rest, the `repeated` are exact sums of those, and the `doubtful` may not be."""

    def __init__(self, first: sparse.csr_array, others: sparse.csr_array) -> None:
        self.lengths = np.sqrt(first.power(2).sum(axis=0))
        self.unit = first @ sparse.diags_array(1 / np.where(self.lengths > 0, self.lengths, 1.0))
        self._taken, others = _without_own_level(self.unit, others)
        self._others, crossed = others, (self.unit.T @ others).toarray()
        order, r = _trusted_part((others.T @ others).toarray(), crossed)
        self.trusted, rest = order[: len(r)], order[len(r) :]
        self.basis, self.crossed = others[:, self.trusted], crossed[:, self.trusted]
        self.r, self.inverse = r[:, : len(r)], invert_upper(r[:, : len(r)])

        # Where categories nest or fall apart, the multiples are whole numbers, and so can be exact.
        on_others = np.round(self.inverse @ r[:, len(r) :])
        on_first = crossed[:, rest] - self.crossed @ on_others
        on_first = np.round(on_first / np.where(self.lengths > 0, self.lengths, 1.0)[:, None])
        exact = _are_zero([first, self.basis, others[:, rest]], [on_first, on_others])
        self.repeated, self.doubtful = rest[exact], rest[~exact]
        self._multiples = on_first[:, exact], on_others[:, exact]

    @property
    def rank(self) -> int:
        return int(np.count_nonzero(self.lengths)) + len(self.trusted)

    def factor(self, columns: Matrix, penalised: bool) -> tuple[Matrix, Matrix]:
        """Of `others` and then `columns`: their coordinates in `first`, and rows for the rest."""
        written = self.written_out()
        columns = np.hstack([written, columns]) if written.size else np.array(columns, order="C")
        on_first, on_others = self._multiples
        trusted = np.vstack([self.crossed, self.r])
        repeated = trusted @ on_others
        repeated[: len(on_first)] += self.lengths[:, None] * on_first
        # Twice, so that a column which the levels explain is left as rounding alone.
        above = np.hstack([trusted, repeated, self.remove(columns) + self.remove(columns)])
        below = _triangle(columns, penalised)
        rows = np.vstack([above, np.pad(below, ((0, 0), (above.shape[1] - below.shape[1], 0)))])
        order = np.concatenate([self.trusted, self.repeated, self.doubtful])
        rows[:, order] = rows[:, : len(order)].copy()
        rows[self._taken.row, self._taken.col] += self._taken.data
        return rows[: len(on_first)], rows[len(on_first) :]

    def written_out(self) -> Matrix:
        """The doubtful columns, less some of `first`."""
        return self._others[:, self.doubtful].toarray()

    def remove(self, columns: Matrix) -> Matrix:
        """Leaves `columns` as their residuals, and gives their coordinates in the basis."""
        first, second = self.unit.T @ columns, np.zeros((0, columns.shape[1]))
        if len(self.trusted):
            second = self.inverse.T @ (self.basis.T @ columns - self.crossed.T @ first)
            slopes = self.inverse @ second
            columns -= self.basis @ slopes
            columns -= self.unit @ (first - self.crossed @ slopes)
        else:
            columns -= self.unit @ first
        return np.vstack([first, second])

    def leverage(self) -> Vector:
        leverage: Vector = self.unit.power(2).sum(axis=1)
        if len(self.trusted):
            along, inverse = self.crossed @ self.inverse, np.ascontiguousarray(self.inverse)
            for here in slices(len(leverage), 256):
                rows = self.basis[here] @ inverse - self.unit[here] @ along
                leverage[here] += np.vecdot(rows, rows)
        return leverage


def _without_own_level(
    unit: sparse.csr_array, others: sparse.csr_array
) -> tuple[sparse.coo_array, sparse.csr_array]:
    """A column such as g:year is nearly a level's own, and in cross products little else would be
    left of it. Gives the coordinates that are taken out of such columns, and what remains."""
    crossed, squares = (unit.T @ others).tocoo(), others.power(2).sum(axis=0)
    crossed.data[np.square(crossed.data) <= 0.99 * squares[crossed.col]] = 0.0
    crossed.eliminate_zeros()
    if crossed.nnz == 0:
        return crossed, others
    left = others - unit @ crossed
    is_more_than_rounding = left.power(2).sum(axis=0) > (8 * EPSILON) ** 2 * squares
    return crossed, sparse.csr_array(left @ sparse.diags_array(1.0 * is_more_than_rounding))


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


def split(coded: Sequence[Coded], roots: Vector) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The largest category's columns, and all the others', with each row times its root."""
    matrices = [one.matrix(roots) for one in coded]
    first = matrices.pop(largest(coded))
    return first, sparse.hstack([first[:, :0], *matrices], format="csr")


def factor_of(block: Block, shift: Vector) -> Root:
    """The triangular factor of a block with coded columns."""
    shifted, n = ShiftedBlock(block, shift), len(block.y)
    levels = Elimination(*split(block.coded, shifted.root_weights))
    step = max(TALL, _WRITTEN_CELLS // max(1, len(levels.doubtful)))
    if step < n:
        return reduce(merged, (factor_of(block.take(here), shift) for here in slices(n, step)))
    top, rest = levels.factor(shifted.matrix, block.penalised)
    positions = [np.array(one.columns) + 1 for one in block.coded]
    own = positions.pop(largest(block.coded))
    order = np.argsort(np.concatenate([*positions, dense_positions(len(shift) + 1, block.coded)]))
    return bordered(own, levels.lengths, top[:, order], triangularise(rest[:, order]))


def mixed(root: Root, mixing: sparse.csr_array, layout: Sequence[Coded]) -> Root:
    """The factor of root·mixing, whose coded columns are those of `layout`."""
    product = as_sparse(root) @ mixing
    # A column that cancels is empty, and must not be left as rounding.
    rounding = 100 * EPSILON * (column_norms(root) @ abs(mixing))
    product = product @ sparse.diags_array(1.0 * (abs(product).max(axis=0).toarray() > rounding))
    if not layout:
        return triangularise(product.toarray())
    own = np.array(layout[largest(layout)].columns) + 1
    levels = Elimination(product[:, own], product[:, :0])
    border = product[:, np.delete(np.arange(product.shape[1]), own)].toarray()
    top, rest = levels.factor(border, penalised=False)
    return bordered(own, levels.lengths, top, triangularise(rest))


def _triangle(rows: Matrix, penalised: bool) -> Matrix:
    width = rows.shape[1]
    if len(rows) <= max(TALL, width):
        return triangularise(rows)
    gram = rows.T @ rows
    if penalised and keeps_residual(gram):
        return gram_root(gram)
    triangle = condensed(gram)
    return add_rows(np.zeros((width, width)), rows) if triangle is None else triangle
