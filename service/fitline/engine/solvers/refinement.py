"""Iterative refinement in double-double, which recovers the digits that conditioning costs."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Self

import numpy as np

from fitline.engine import compensated
from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import column_norms, dense
from fitline.engine.compensated import Pair, exact
from fitline.engine.factor import Factor
from fitline.engine.levels import Coded, dense_positions, level_sums
from fitline.engine.linalg import (
    EPSILON,
    Matrix,
    Vector,
    invert_upper,
    slices,
    sum_of_squares,
)
from fitline.engine.triangles import solve

_MOST_CORRECTIONS = 8
_TILE_CELLS = 100_000
# Beyond double precision, since the intercept may be a small difference of large terms.
_ENOUGH = 1e-5 * EPSILON


def refine(factor: Factor, source: RowSource, start: Vector) -> tuple[Pair, float]:
    """The coefficients as a high and a low part, and their RSS."""
    theta, lengths = exact(start), column_norms(factor.r)
    shrink_rate = min(1.0, 10 * factor.conditioning**2 * EPSILON)
    previous = np.inf
    for _ in range(_MOST_CORRECTIONS):
        found = source.run(partial(_Gradient, factor.summary.shift, theta))
        rss = found.rss
        halfway = solve(factor.r, found.gradient[0][factor.kept], transposed=True)
        gain = sum_of_squares(halfway)
        if gain >= previous:
            break
        correction = solve(factor.r, halfway)
        theta = compensated.add(theta, exact(factor.expand(correction)))
        rss, previous = max(rss - gain, 0.0), gain
        error_left = shrink_rate * (np.abs(correction) @ lengths)
        if error_left <= _ENOUGH * (np.abs(start[factor.kept]) @ lengths):
            break
    return theta, rss


def refine_inverse(factor: Factor, source: RowSource) -> Matrix:
    """R⁻¹ corrected so that Z·R⁻¹ is orthonormal, which does the same for standard errors."""
    gram = source.run(partial(_BasisGram, factor.summary.shift, dense(factor.inverse))).gram
    return np.asarray(factor.inverse @ invert_upper(np.asarray(np.linalg.cholesky(gram).T)))


class _ExactBlock:
    """[1, x − shift] with nothing lost to rounding; one row of each part for each column."""

    def __init__(self, block: Block, shift: Vector, remainders: Mapping[int, Vector]) -> None:
        self.block, self.size = block, len(shift)
        self.held = dense_positions(self.size, block.coded)
        x_shift = shift[self.held[1:] - 1]
        shape = (len(x_shift) + 1, len(block.y))
        high, low = np.ones(shape), np.zeros(shape)
        high[1:], low[1:] = compensated.two_sum(block.stacked(), -x_shift[:, None])
        for column, remainder in remainders.items():
            low[column + 1] += remainder
        self.z = (high, low)

    def times(self, vector: Pair) -> Pair:
        held = self.held
        terms = compensated.multiply(self.z, (vector[0][held, None], vector[1][held, None]))
        product = compensated.total(terms, axis=0)
        for one in self.block.coded:
            effects = (one.table(vector[0])[one.codes], one.table(vector[1])[one.codes])
            product = compensated.add(product, _times_values(effects, one))
        return product

    def sums(self, multipliers: Pair) -> Pair:
        high, low = np.empty((2, self.size))
        terms = compensated.multiply(self.z, multipliers)
        high[self.held], low[self.held] = compensated.total(terms, axis=1)
        for one in self.block.coded:
            sums = compensated.total(_times_values(multipliers, one), 0, partial(_by_level, one))
            high[one.positions], low[one.positions] = sums
        return high, low


def _times_values(entries: Pair, coded: Coded) -> Pair:
    return entries if coded.values is None else compensated.multiply(entries, exact(coded.values))


def _by_level(coded: Coded, values: Vector) -> Vector:
    return np.asarray(level_sums(coded.codes, len(coded.columns) + 1, [values])[0, 1:])


def _exact_tiles(block: Block, shift: Vector) -> Iterator[_ExactBlock]:
    """Short, since each step of the arithmetic leaves several copies."""
    remainders = block.remainders()
    for here in slices(len(block.y), max(512, _TILE_CELLS // (len(block.columns) + 1))):
        lost = {column: remainder[here] for column, remainder in remainders.items()}
        yield _ExactBlock(block.take(here), shift, lost)


class _Gradient:
    """The pass that finds ZᵀW(y − Zθ) and the RSS."""

    def __init__(self, shift: Vector, theta: Pair) -> None:
        self.shift, self.negated = shift, (-theta[0], -theta[1])
        self.gradient = exact(np.zeros(len(shift)))
        self.rss = 0.0

    def add(self, block: Block) -> None:
        for rows in _exact_tiles(block, self.shift):
            self._add(rows)

    def _add(self, rows: _ExactBlock) -> None:
        block = rows.block
        target = compensated.two_sum(block.y, -self.shift[-1:])
        residual = weighted = compensated.add(target, rows.times(self.negated))
        if block.weights is not None:
            weighted = compensated.multiply(residual, exact(block.weights))
        self.rss += float(residual[0] @ weighted[0])
        self.gradient = compensated.add(self.gradient, rows.sums(weighted))

    def merge(self, later: Self) -> None:
        self.rss += later.rss
        self.gradient = compensated.add(self.gradient, later.gradient)


class _BasisGram:
    def __init__(self, shift: Vector, inverse: Matrix) -> None:
        self.shift, self.inverse = shift, inverse
        self.gram = np.zeros((inverse.shape[1],) * 2)

    def add(self, block: Block) -> None:
        for rows in _exact_tiles(block, self.shift):
            basis = np.array([rows.times(exact(column))[0] for column in self.inverse.T])
            weights = rows.block.weights
            self.gram += (basis if weights is None else basis * weights) @ basis.T

    def merge(self, later: Self) -> None:
        self.gram += later.gram
