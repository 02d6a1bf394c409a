"""The triangular factor of [1 X y]: all that a fit needs of the rows, and exactly mergeable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.levels import Coded, dense_positions
from fitline.engine.linalg import (
    Indices,
    Matrix,
    Vector,
    add_rows,
    condensed,
    gram_root,
    keeps_residual,
    norms,
    triangularise,
)
from fitline.engine.products import gram_matrix
from fitline.engine.shifted import ShiftedBlock, tiles

# Two summaries of the same rows give cross products within this of each other, at unit length.
_AGREEMENT = 1e-11
_TALL = 4000


@dataclass(frozen=True)
class Summary:
    r: Matrix  # of √w·[1, X − shift, y − shift]; trapezoidal with more columns than rows
    shift: Vector
    n: int
    log_weight_sum: float

    @property
    def n_columns(self) -> int:
        return len(self.shift) - 1

    @property
    def weight_sum(self) -> float:
        return float(self.r[0, 0]) ** 2

    @property
    def means(self) -> Vector:
        """Weighted means of X's columns and of y."""
        means: Vector = self.shift + self.r[0, 1:] / self.r[0, 0]
        return means

    @cached_property
    def spreads(self) -> Vector:
        """Norms of X's columns and of y about their means."""
        return norms(self.r[1:, 1:], axis=0)

    @cached_property
    def sizes(self) -> Vector:
        """Norms of X's columns and of y as they were sent, which set their rounding error."""
        sizes: Vector = np.hypot(self.spreads, self.r[0, 0] * self.means)
        return sizes

    def lengths(self, intercept: bool) -> Vector:
        return self.spreads if intercept else self.sizes

    def shifted_to(self, shift: Vector) -> "Summary":
        r = self.r.copy()
        r[0, 1:] += r[0, 0] * (self.shift - shift)
        return replace(self, r=r, shift=shift)

    def for_model(self, intercept: bool) -> "Summary":
        """Without an intercept nothing can absorb the shift, so it is undone."""
        return self if intercept else self.shifted_to(np.zeros_like(self.shift))

    def merged(self, other: "Summary") -> "Summary":
        r = add_rows(self.r, other.shifted_to(self.shift).r)
        return Summary(r, self.shift, self.n + other.n, self.log_weight_sum + other.log_weight_sum)

    def subset(self, columns: Sequence[int]) -> "Summary":
        # A slice of R is not triangular, and its corner would give a wrong RSS.
        r = triangularise(self.r[:, [0, *(column + 1 for column in columns), -1]])
        return replace(self, r=r, shift=self.shift[[*columns, -1]])

    def matches(self, other: "Summary") -> bool:
        """Whether the two give the same least squares fit, as the same rows in any order do."""
        mine, theirs = self.r, other.shifted_to(self.shift).r
        lengths = np.maximum(norms(mine, axis=0), 1e-300)
        with np.errstate(over="ignore", invalid="ignore"):
            mine, theirs = mine / lengths, theirs / lengths
            gap = np.abs(mine.T @ mine - theirs.T @ theirs).max()
        return self.n == other.n and bool(gap <= _AGREEMENT)


def summarise(source: RowSource) -> Summary:
    return source.run(Summariser).summary()


class Summariser:
    """The pass that builds a summary."""

    def __init__(self, shift: Vector | None = None) -> None:
        self.shift = shift
        self.n = 0
        self.log_weight_sum = 0.0
        self._r: Matrix | None = None
        self._gram: Matrix | None = None  # of the rows of a penalised design that `_r` lacks
        self._levels: _WithinLevels | None = None
        self._use_cholesky = True  # until one block proves too ill-conditioned for it
        self._later: list[Summary] = []

    def add(self, block: Block) -> None:
        self.n += len(block.y)
        if block.weights is not None:
            self.log_weight_sum += float(np.log(block.weights[block.weights > 0]).sum())
        if self.shift is None:
            self.shift = _typical_row(block)
        if block.coded:
            self._levels = self._levels or _WithinLevels(block.coded[0], len(block.columns) + 1)
            self._levels.add(block, self.shift)
        else:
            self._r = self._updated(block, self.shift)

    def _updated(self, block: Block, shift: Vector) -> Matrix:
        width = len(block.columns) + 2
        r = np.zeros((0, width)) if self._r is None else self._r
        if len(block.y) > max(_TALL, width):
            # Rows of zeros add nothing, and a square start lets LAPACK use `dtpqrt`.
            r = r if len(r) else np.zeros((width, width))
            if self._use_cholesky:
                gram = np.sum([gram_matrix(t.matrix.T) for _, t in tiles(block, shift)], axis=0)
                if block.penalised and keeps_residual(gram):
                    self._gram = gram if self._gram is None else self._gram + gram
                    return r
                if (triangle := condensed(gram)) is not None:
                    return add_rows(r, triangle)
                self._use_cholesky = False
        for _, tile in tiles(block, shift):
            r = add_rows(r, tile.matrix)
        return r

    def merge(self, later: Self) -> None:
        if self.n == 0:
            self.__dict__.update(later.__dict__)
        elif later.n > 0:
            self._later = [merge_all([*self._later, later.summary()])]

    def summary(self) -> Summary:
        r = self._levels.factor() if self._levels else self._r
        assert r is not None, "no rows were added"
        assert self.shift is not None
        if self._gram is not None:
            r = add_rows(r, gram_root(self._gram))
        return merge_all([Summary(r, self.shift, self.n, self.log_weight_sum), *self._later])


def merge_all(summaries: Sequence[Summary]) -> Summary:
    return reduce(Summary.merged, summaries)


def _typical_row(block: Block) -> Vector:
    """Medians, rounded to a few bits so that they subtract exactly and are no row's own values."""
    step = max(1, len(block.y) // 101)
    probe = np.sort(np.array([column[::step] for column in (*block.columns, block.y)]).T, axis=0)
    last = len(probe) - 1
    median, spread = probe[last // 2], probe[last - last // 4] - probe[last // 4]
    grain = np.ldexp(1.0, np.maximum(np.frexp(spread)[1] - 4, -1000))
    shift = np.zeros(block.n_columns + 1)
    rounded = np.where(spread > 0, np.round(median / grain) * grain, median)
    shift[np.append(block.held, -1)] = rounded
    return shift


class _WithinLevels:
    """Factors only the deviations from each level's mean, so a wide category is never expanded."""

    def __init__(self, coded: Coded, width: int) -> None:
        self.layout = Coded(coded.columns)
        self.totals = np.zeros(len(coded.columns) + 1)
        self.means = np.zeros((len(coded.columns) + 1, width), order="F")
        self.within = np.zeros((0, width))

    def add(self, block: Block, shift: Vector) -> None:
        fresh = ShiftedBlock(replace(block, weights=None), shift).matrix[:, 1:]
        weights = np.ones(len(fresh)) if block.weights is None else block.weights
        # Each level's earlier rows count as one row: their mean, with their total weight.
        values = np.concatenate([fresh.T, self.means.T], axis=1)
        weights = np.concatenate([weights, self.totals])
        codes: Indices = np.concatenate([block.coded[0].codes, np.arange(len(self.totals))])
        self.totals = np.bincount(codes, weights).astype(np.float64)
        shares = weights / np.where(self.totals > 0, self.totals, 1.0)[codes]
        for column, means in zip(values, self.means.T, strict=True):
            means[:] = np.bincount(codes, shares * column)
            column -= means[codes]
        rows = (values * np.sqrt(weights)).T
        if block.penalised and len(rows) > _TALL and keeps_residual(gram := gram_matrix(rows.T)):
            rows = gram_root(gram)
        self.within = add_rows(self.within, rows)

    def factor(self) -> Matrix:
        levels, width = self.means.shape
        start = self.layout.columns.start + 1
        rows = np.zeros((levels + len(self.within), width + levels))
        dense = dense_positions(width + levels, [self.layout])[1:]
        roots = np.sqrt(self.totals)
        rows[:levels, 0] = roots
        rows[1:levels, start : start + levels - 1] = np.diag(roots[1:])
        rows[:levels, dense] = roots[:, None] * self.means
        rows[levels:, dense] = self.within
        return triangularise(rows)
