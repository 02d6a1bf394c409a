"""The triangular factor of [1 X y]: all that a fit needs of the rows, and exactly mergeable."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import Bordered, Numbers, Root, dense, take_columns
from fitline.engine.elimination import factor_of
from fitline.engine.linalg import (
    TALL,
    Matrix,
    Vector,
    add_rows,
    condensed,
    gram_root,
    keeps_residual,
    sum_of_squares,
    triangularise,
)
from fitline.engine.products import gram_matrix
from fitline.engine.shifted import tiles
from fitline.engine.triangles import (
    centred,
    centred_norms,
    greatest_gap,
    in_order,
    merged,
    ones_of,
    restricted,
)

# Two summaries of the same rows give cross products within this of each other, at unit length.
_AGREEMENT = 1e-11


@dataclass(frozen=True)
class Summary:
    root: Root  # of √w·[1, X − shift, y − shift]; trapezoidal with more columns than rows
    shift: Vector
    n: int
    log_weight_sum: float

    @cached_property
    def r(self) -> Matrix:
        """Dense, and triangular in the order of the columns. It costs by the cube of the levels."""
        return in_order(self.root)

    @property
    def n_columns(self) -> int:
        return len(self.shift) - 1

    @property
    def weight_sum(self) -> float:
        return sum_of_squares(ones_of(self.root))

    @property
    def means(self) -> Vector:
        """Weighted means of X's columns and of y."""
        return self.shift + self._shifted_means[1:]

    @cached_property
    def _shifted_means(self) -> Vector:
        root = self.root
        if isinstance(root, Bordered):
            return ones_of(root) @ root / self.weight_sum
        return np.asarray(root[0] / root[0, 0])

    @cached_property
    def spreads(self) -> Vector:
        """Norms of X's columns and of y about their means."""
        return centred_norms(self.root)

    @cached_property
    def sizes(self) -> Vector:
        """Norms of X's columns and of y as they were sent, which set their rounding error."""
        sizes: Vector = np.hypot(self.spreads, math.sqrt(self.weight_sum) * self.means)
        return sizes

    def lengths(self, intercept: bool) -> Vector:
        return self.spreads if intercept else self.sizes

    def times(self, theta: Vector) -> Vector:
        """A vector with the same length and products as √w·[1, X − shift]·θ."""
        return self.root @ np.append(theta, 0.0)

    def mean_of(self, combination: Vector) -> float:
        """Of a combination of [1, X − shift, y − shift]."""
        return float(self._shifted_means @ combination)

    def deviations_of(self, combinations: Matrix) -> Matrix:
        """Rows with the cross products that such combinations have about their means."""
        return centred(self.root, self.root @ combinations)

    def deviations(self, columns: Numbers) -> Matrix:
        """The same, of these design columns."""
        return centred(self.root, dense(take_columns(self.root, np.add(columns, 1))))

    def shifted_to(self, shift: Vector) -> "Summary":
        root, moves = self.root, np.append(0.0, self.shift - shift)
        if isinstance(root, Bordered) and not moves[root.columns].any():
            border = root.border + np.outer(ones_of(root), moves[root.others])
            return replace(self, root=replace(root, border=border), shift=shift)
        r = self.r.copy()
        r[0] += r[0, 0] * moves
        return replace(self, root=r, shift=shift)

    def for_model(self, intercept: bool) -> "Summary":
        """Without an intercept nothing can absorb the shift, so it is undone."""
        return self if intercept else self.shifted_to(np.zeros_like(self.shift))

    def merged(self, other: "Summary") -> "Summary":
        root = merged(self.root, other.shifted_to(self.shift).root)
        log_weight_sum = self.log_weight_sum + other.log_weight_sum
        return Summary(root, self.shift, self.n + other.n, log_weight_sum)

    def subset(self, columns: Sequence[int]) -> "Summary":
        root = restricted(self.root, [0, *(column + 1 for column in columns), len(self.shift)])
        return replace(self, root=root, shift=self.shift[[*columns, -1]])

    def matches(self, other: "Summary") -> bool:
        """Whether the two give the same least squares fit, as the same rows in any order do."""
        mine, theirs = self.root, other.shifted_to(self.shift).root
        with np.errstate(over="ignore", invalid="ignore"):
            return self.n == other.n and greatest_gap(mine, theirs) <= _AGREEMENT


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
        self._coded: Root | None = None
        self._use_cholesky = True  # until one block proves too ill-conditioned for it
        self._later: list[Summary] = []

    def add(self, block: Block) -> None:
        self.n += len(block.y)
        if block.weights is not None:
            self.log_weight_sum += float(np.log(block.weights[block.weights > 0]).sum())
        if self.shift is None:
            self.shift = typical_row(block)
        if block.coded:
            root = factor_of(block, self.shift)
            self._coded = root if self._coded is None else merged(self._coded, root)
        else:
            self._r = self._updated(block, self.shift)

    def _updated(self, block: Block, shift: Vector) -> Matrix:
        width = len(block.columns) + 2
        r = np.zeros((0, width)) if self._r is None else self._r
        if len(block.y) > max(TALL, width):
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
        r = self._r if self._coded is None else self._coded
        assert r is not None, "no rows were added"
        assert self.shift is not None
        if self._gram is not None:
            r = merged(r, gram_root(self._gram))
        return merge_all([Summary(r, self.shift, self.n, self.log_weight_sum), *self._later])


def merge_all(summaries: Sequence[Summary]) -> Summary:
    if len(summaries) < 3 or any(isinstance(one.root, Bordered) for one in summaries):
        return reduce(Summary.merged, summaries)
    return summaries[0].merged(_stacked(summaries[1:], summaries[0].shift))


def pooled(summaries: Sequence[Summary]) -> Summary:
    """As `merge_all`, for the shrinking solvers alone. They need no triangle but for the column of
    ones, and with fewer rows than columns it would be no smaller than the rows themselves."""
    first = summaries[0]
    if sum(len(one.root) for one in summaries) > first.n_columns:
        return merge_all(summaries)
    whole = _stacked(summaries, first.shift)
    rows = dense(whole.root)
    tops = np.flatnonzero(rows[:, 0])
    rows[tops] = triangularise(rows[tops])
    return whole


def _stacked(summaries: Sequence[Summary], shift: Vector) -> Summary:
    """With a root that is not yet triangular."""
    rows = np.empty((sum(len(one.r) for one in summaries), len(shift) + 1), order="F")
    np.concatenate([one.r for one in summaries], out=rows)
    tops = np.cumsum([0, *(len(one.r) for one in summaries[:-1])])
    rows[tops, 1:] += rows[tops, :1] * (np.array([one.shift for one in summaries]) - shift)
    log_weight_sum = sum(one.log_weight_sum for one in summaries)
    return Summary(rows, shift, sum(one.n for one in summaries), log_weight_sum)


def typical_row(block: Block) -> Vector:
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
