"""The terms that the search can try, as sparse columns on the bases that a fit will use."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fitline.engine import penalties
from fitline.engine.linalg import Mask, Matrix, Vector
from fitline.engine.splines import Histogram, locate, place_knots

Positions = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Feature:
    """A candidate, on every row of the sample."""

    name: str  # as a formula spells it
    values: NDArray[Any]  # numbers, or codes that count from 0
    n_levels: int = 0  # 0 for numbers
    nameable: tuple[float, ...] = ()  # the values that a jump may be confined to
    required: bool = False  # never dropped
    numbers: Vector | None = None  # of levels that have an order, along which a pair bends
    # It with its far values held in, a log of it, and its calendar. The search starts without them.
    capped: "Feature | None" = None
    logged: "Feature | None" = None
    parts: tuple["Feature", ...] = ()

    @property
    def bends(self) -> bool:
        return self.n_levels == 0 or self.numbers is not None

    @cached_property
    def n_values(self) -> int:
        if self.n_levels:
            return self.n_levels
        ordered = np.sort(self.values)
        return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))

    @cached_property
    def order(self) -> NDArray[np.intp]:
        return np.argsort(self.values, kind="stable")


@dataclass(frozen=True)
class Term:
    """`smooth` is a curve, shrunk levels or a pair. A `jump` is 1 where its first feature is over
    `cut`, and its second, if it has one, is at `level`. A `given` term brings its `columns`."""

    kind: Literal["plain", "smooth", "jump", "given"]
    features: tuple[Feature, ...]
    knots: int = 0
    cut: float = 0.0
    level: float = 0
    columns: "Columns | None" = None

    @property
    def is_pair(self) -> bool:
        return self.kind == "smooth" and len(self.features) == 2

    @property
    def width(self) -> int:
        """At most so many columns, if it is smooth."""
        sides = (min(self.knots, f.n_values) if f.bends else f.n_levels for f in self.features)
        return math.prod(sides)


@dataclass(frozen=True, eq=False)
class Columns:
    """Row i has `values[i]` in the columns `positions[i]`, and zeros elsewhere."""

    positions: Positions
    values: Matrix
    basis: Matrix = field(default_factory=lambda: np.ones((1, 1)))
    diagonals: Matrix = field(default_factory=lambda: np.zeros((0, 1)))

    @classmethod
    def single(cls, values: Vector) -> "Columns":
        return cls(np.zeros((len(values), 1), np.int32), values[:, None])

    @classmethod
    def of(cls, series: Matrix, *, centred: bool) -> "Columns":
        """From one row for each column. `centred` says that the model has an intercept."""
        (width, n), basis, used = series.shape, np.eye(len(series)), series != 0
        counts = used.sum(axis=0) if width > 1 else np.ones(1, np.intp)
        if (each := int(counts.max())) == width:
            values = (series - series.sum(axis=1, keepdims=True) / n * centred).T
            positions = np.arange(width, dtype=np.int32)[None].repeat(n, axis=0)
            return cls(positions, values, basis, np.zeros((0, width)))
        rows, columns = np.divmod(used.T.ravel().nonzero()[0], width)
        places = rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
        positions, values = np.zeros((n, each or 1), np.int32), np.zeros((n, each or 1))
        positions[places], values[places] = columns, series[columns, rows]
        return cls(positions, values, basis, np.zeros((0, width)))

    def under_ridge(self) -> "Columns":
        """A curve's straight line then has a strength of its own."""
        is_free = ~self.diagonals.any(axis=0)
        if len(self.diagonals) == 0 or not is_free.any():
            return self
        return replace(self, diagonals=np.vstack([self.diagonals, is_free]))


class Encoder:
    """Gives a term's columns for every row, with knots and centres from the `seen` ones."""

    def __init__(self, seen: Mask) -> None:
        self._seen, self._side = seen, cache(partial(_side, seen=seen))

    def __call__(self, term: Term) -> Columns:
        if term.columns is not None:
            return term.columns
        first, *others = term.features
        if term.kind == "jump":
            inside = first.values > term.cut
            for group in others:
                inside &= group.values == term.level
            return Columns.single(inside.astype(np.float64))
        if term.kind == "plain" and first.n_levels:
            return _indicators(first, self._seen)
        if term.kind == "plain":
            return _standardised(first.values, self._seen)
        positions, values, margin = self._side(first, term.knots)
        margins, n = [margin], len(values)
        for more_positions, more_values, other in (self._side(f, term.knots) for f in others):
            stride = len(margin.basis)
            positions = (positions[:, :, None] + stride * more_positions[:, None]).reshape(n, -1)
            values = (values[:, :, None] * more_values[:, None]).reshape(n, -1)
            margins.append(other)
        penalty = penalties.penalty((), margins)
        return Columns(positions, values, penalty.basis, penalty.diagonals)


def _standardised(values: Vector, seen: Mask) -> Columns:
    low, high = values[seen].min(), values[seen].max()
    if low == high:
        return Columns.single(np.zeros(len(values)))
    return Columns.single((values - values[seen].mean()) / (high - low))


def _indicators(feature: Feature, seen: Mask) -> Columns:
    """Against the first level. One that was not seen stands at the average of the others."""
    shares = np.bincount(feature.values[seen], minlength=feature.n_levels) / seen.sum()
    basis = np.eye(feature.n_levels)
    basis[shares == 0] = shares
    basis = basis[:, np.flatnonzero(shares)[1:]]
    return Columns(*_codes(feature), basis, np.zeros((0, basis.shape[1])))


def _codes(feature: Feature) -> tuple[Positions, Matrix]:
    return feature.values.astype(np.int32)[:, None], np.ones((len(feature.values), 1))


def _side(feature: Feature, k: int, seen: Mask) -> tuple[Positions, Matrix, penalties.Margin]:
    if not feature.bends:
        return *_codes(feature), penalties.levels(feature.n_levels)
    values = feature.values if feature.numbers is None else feature.numbers
    knots, shares = place_knots(Histogram.of(values[seen]), k)
    index, along = locate(knots, values)
    positions, heights = np.empty((len(index), 2), np.int32), np.empty((len(index), 2))
    positions[:, 0], positions[:, 1] = index, index + 1
    heights[:, 0], heights[:, 1] = 1 - along, along
    return positions, heights, penalties.curve(knots, shares)
