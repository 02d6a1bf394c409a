"""Iterative refinement in double-double, which recovers the digits that conditioning costs."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Self

import numpy as np

from fitline.engine import compensated
from fitline.engine.blocks import Block, RowSource, dense_positions
from fitline.engine.compensated import Pair, exact
from fitline.engine.factor import Factor
from fitline.engine.linalg import (
    EPSILON,
    Matrix,
    Vector,
    invert_upper,
    norms,
    slices,
    solve_upper,
    sum_of_squares,
)
from fitline.engine.shifted import by_code, held_positions

_MOST_CORRECTIONS = 8
_TILE_CELLS = 100_000
# Beyond double precision, since the intercept may be a small difference of large terms.
_ENOUGH = 1e-5 * EPSILON


def refine(factor: Factor, source: RowSource, start: Vector) -> tuple[Pair, float]:
    """The coefficients as a high and a low part, and their RSS."""
    theta, lengths = exact(start), norms(factor.r, axis=0)
    shrink_rate = min(1.0, 10 * factor.conditioning**2 * EPSILON)
    previous = np.inf
    for _ in range(_MOST_CORRECTIONS):
        found = source.run(partial(_Gradient, factor.summary.shift, theta))
        rss = found.rss
        halfway = solve_upper(factor.r, found.gradient[0][factor.kept], transposed=True)
        gain = sum_of_squares(halfway)
        if gain >= previous:
            break
        correction = solve_upper(factor.r, halfway)
        theta = compensated.add(theta, exact(factor.expand(correction)))
        rss, previous = max(rss - gain, 0.0), gain
        error_left = shrink_rate * (np.abs(correction) @ lengths)
        if error_left <= _ENOUGH * (np.abs(start[factor.kept]) @ lengths):
            break
    return theta, rss


def refine_inverse(factor: Factor, source: RowSource) -> Matrix:
    """R⁻¹ corrected so that Z·R⁻¹ is orthonormal, which does the same for standard errors."""
    gram = source.run(partial(_BasisGram, factor.summary.shift, factor.inverse)).gram
    return np.asarray(factor.inverse @ invert_upper(np.asarray(np.linalg.cholesky(gram).T)))


class _ExactBlock:
    """[1, x − shift] with nothing lost to rounding; one row of each part for each column."""

    def __init__(self, block: Block, shift: Vector, remainders: Mapping[int, Vector]) -> None:
        self.block = block
        x_shift = shift[dense_positions(len(shift) - 1, block.wide)]
        shape = (len(x_shift) + 1, len(block.y))
        high, low = np.ones(shape), np.zeros(shape)
        high[1:], low[1:] = compensated.two_sum(block.stacked(), -x_shift[:, None])
        for column, remainder in remainders.items():
            low[column + 1] += remainder
        self.z = (high, low)

    def times(self, vector: Pair) -> Pair:
        wide, codes = self.block.wide, self.block.codes
        held = held_positions(len(vector[0]), wide)
        terms = compensated.multiply(self.z, (vector[0][held, None], vector[1][held, None]))
        product = compensated.total(terms, axis=0)
        if wide is None:
            return product
        effects = (by_code(vector[0], wide)[codes], by_code(vector[1], wide)[codes])
        return compensated.add(product, effects)

    def sums(self, multipliers: Pair) -> Pair:
        dense = compensated.total(compensated.multiply(self.z, multipliers), axis=1)
        wide, codes = self.block.wide, self.block.codes
        if wide is None or codes is None:
            return dense
        levels = compensated.total(
            multipliers, 0, lambda v: np.bincount(codes, v, wide.width + 1).astype(np.float64)
        )
        high, low = (np.insert(dense[part], wide.start + 1, levels[part][1:]) for part in (0, 1))
        return high, low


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
