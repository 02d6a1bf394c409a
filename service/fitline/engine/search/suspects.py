"""Looks for every curve, jump and pair at once, in a few passes over a model's residuals.

It runs in every fit, so a healthy one pays for nothing more. Each number is cut into bins by
rank, and the statistics come from the bins' sums.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import special

from fitline.engine.linalg import Indices, Matrix, Vector, slices
from fitline.engine.search.terms import Feature
from fitline.parallel import in_threads

Kind = Literal["curve", "jump", "pair"]

_LEAST_SIDE = 5
# A wild row counts as this many standard deviations, or it would be a suspect alone.
_WILD = 4.0
# A jump is looked for inside the levels of so many groups, along so many numbers.
_GROUPS, _NUMBERS_IN_GROUPS = 4, 8
MOST_LEVELS = 12
# Pairs are tested on as many powers of each number, up to three, as fit in so many columns.
_PAIR_COLUMNS = 48
_CURVES_ON_GRIDS = 5
_LISTED = 8
_CACHED_CELLS = 30_000
_MOST_OF_IT = 0.75
_LEAST_SHARE, _MOST_P_VALUE = 0.002, 0.01


@dataclass(frozen=True)
class Suspect:
    kind: Kind
    features: tuple[Feature, ...]  # of a jump: its number, and any group that it is inside
    share: float  # of the residual variance, less what chance and its columns cost
    p_value: float  # allows for the others of its kind
    level: float = 0  # of a jump's group
    bins: int = 0  # the fewest that show most of a curve
    is_straight: bool = False  # of a pair: whether a product is most of it


class Lineup:
    """`features` come in order of importance."""

    def __init__(self, features: Sequence[Feature], weights: Vector) -> None:
        self.n, self.weights = len(weights), weights / weights.mean()
        self.size = 128 if self.n >= 1000 else 32
        self.numbers = [one for one in features if not one.n_levels]
        self.categories = [one for one in features if 1 < one.n_levels <= MOST_LEVELS]
        self.bins, self.tops = _binned(self.numbers, self.n, self.size)
        groups = [one for one in features if 0 < len(one.nameable) <= 4][:_GROUPS]
        self.groups = [(one, level) for one in groups for level in one.nameable]
        self._cells = [self._cells_within(one) for one in (None, *groups)]
        self._totals = self._sums(self.weights)
        self._steps = [_Steps(one, self.tops[: one.shape[-2]]) for one in self._totals]
        self._counts = [bins for bins in (4, 8, 32, 128) if bins <= self.size]
        self._grids: dict[tuple[Feature, ...], tuple[Indices, Vector]] = {}
        self._prepare_curves()
        self._prepare_pairs()

    def suspects(
        self, residuals: Vector, df: float, smooths: Collection[Sequence[Feature]] = ()
    ) -> list[Suspect]:
        """`smooths` are the features of each of the model's smooth terms."""
        roots = np.sqrt(self.weights)
        scaled = roots * residuals
        reach = _WILD * math.sqrt(scaled @ scaled / self.n)
        scaled = scaled.clip(-reach, reach)
        if not (size := math.sqrt(scaled @ scaled)):
            return []
        pulls = roots * scaled / size
        sums = self._sums(pulls)
        found = [*self._curves(sums[0], df), *self._jumps(sums, df), *self._pairs(pulls, df)]
        # A grid shows what powers cannot: a surface that is too coarse, or one that curves hide.
        alone = {sides[0] for sides in smooths if len(sides) == 1}
        curved = [one for one in self.numbers if one in alone]
        pairs = [
            *(sides for sides in smooths if len(sides) == 2),
            *combinations(curved[:_CURVES_ON_GRIDS], 2),
        ]
        grids = {frozenset(pair): tuple(pair) for pair in pairs if {*pair} <= {*self.numbers}}
        return [*found, *self._surfaces(list(grids.values()), pulls, df)]

    def cut(self, jump: Suspect, residuals: Vector) -> tuple[float, float] | None:
        """The range of values above which the jump is as good as best placed."""
        number, *groups = jump.features
        order = number.order
        for group in groups:
            order = order[group.values[order] == jump.level]
        values, weights = number.values[order], self.weights[order]
        along = (values - values[0]) / (values[-1] - values[0] or 1.0)
        explained = _Steps(weights, along).explain(weights * residuals[order])[:-1]
        explained *= values[1:] > values[:-1]
        explained[: _LEAST_SIDE - 1] = explained[len(values) - _LEAST_SIDE :] = 0.0
        if not explained.any():
            return None
        best = int(np.argmax(explained))
        noise = (weights @ np.square(residuals[order]) - explained[best]) / len(values)
        worse = np.flatnonzero(
            (values[1:] > values[:-1]) & (explained < explained[best] - 3 * noise)
        )
        at = int(worse.searchsorted(best))
        low = values[worse[at - 1] + 1] if at else values[best]
        high = values[worse[at]] if at < len(worse) else values[best + 1]
        return float(min(low, values[best])), float(
            np.nextafter(max(high, values[best + 1]), -np.inf)
        )

    def _cells_within(self, group: Feature | None) -> tuple[Indices, tuple[int, int, int]]:
        """Each row's cell for each number, in a table by level, number and bin."""
        bins = self.bins if group is None else self.bins[:_NUMBERS_IN_GROUPS]
        cells = bins + self.size * np.arange(len(bins))[:, None]
        if group is None:
            return cells.ravel(), (1, len(bins), self.size)
        places = np.full(self.n, len(group.nameable))
        for place, level in enumerate(group.nameable):
            places[group.values == level] = place
        cells += places * len(bins) * self.size
        return cells.ravel(), (len(group.nameable), len(bins), self.size)

    def _sums(self, values: Vector) -> list[Matrix]:
        """The table of all the rows, and that of the groups' levels."""
        repeated = values[None].repeat(len(self.bins), axis=0).ravel()
        whole, *parts = (
            np.bincount(cells, repeated[: len(cells)], size)[:size].reshape(shape)
            for cells, shape in self._cells
            for size in [math.prod(shape)]
        )
        return [whole[0], np.concatenate(parts)] if parts else [whole[0]]

    def _prepare_curves(self) -> None:
        """The bins are joined into coarser ones, of each count in turn."""
        self._firsts = list(accumulate(self._counts[:-1], initial=0))
        weights = self._coarser(self._totals[0])
        used = weights > 1e-9
        self._precisions = used / (weights + 1e-9)
        # The model has the level and the line, and is worth another's look only at a third bin.
        self._spent_on_curves = np.add.reduceat(used, self._firsts, axis=1) - 2.0

    def _coarser(self, sums: Matrix) -> Matrix:
        parts = (sums.reshape(len(sums), k, self.size // k).sum(axis=2) for k in self._counts)
        return np.concatenate(list(parts), axis=1)

    def _curves(self, sums: Matrix, df: float) -> Iterator[Suspect]:
        each, spent = np.square(self._coarser(sums)) * self._precisions, self._spent_on_curves
        explained = np.add.reduceat(each, self._firsts, axis=1)
        best, listed = (explained - spent / df), set()
        for (place, _), share, p in self._leading(explained, spent, df, 2 * len(sums), 4):
            if place not in listed:
                listed.add(place)
                enough = int((best[place] >= _MOST_OF_IT * share).argmax())
                yield Suspect("curve", (self.numbers[place],), share, p, bins=self._counts[enough])

    def _jumps(self, sums: list[Matrix], df: float) -> Iterator[Suspect]:
        tried = 10 * sum(table.size for table in sums) // self.size
        for table, steps in zip(sums, self._steps, strict=True):
            if table.size == 0:
                continue
            explained = steps.explain(table).max(axis=-1)
            # Choosing the cut costs about as much as three more columns.
            for (*inside, place), share, p in self._leading(explained, 1.0, df, tried, cost=4):
                group, level = self.groups[inside[0]] if inside else (None, 0)
                features = (self.numbers[place], *filter(None, [group]))
                yield Suspect("jump", features, share, p, level)

    def _prepare_pairs(self) -> None:
        """Orthonormal powers of each number's rank, and each category's centred indicators."""
        room = np.cumsum([one.n_levels for one in self.categories]) <= _PAIR_COLUMNS
        categories = self.categories[: int(room.sum())]
        self._sides = [*self.numbers, *categories]
        if len(self._sides) < 2:
            return
        degree = max(1, min(3 if self.n >= 200 else 2, _PAIR_COLUMNS // (len(self.numbers) or 1)))
        widths = [degree] * len(self.numbers) + [one.n_levels for one in categories]
        columns = np.empty((sum(widths), self.n), np.float32)
        self._starts = np.cumsum([0, *widths[:-1]])
        end = degree * len(self.numbers)
        powers = _powers(self._totals[0] / self.n, degree)
        cells = self._cells[0][0].reshape(-1, self.n)
        for power, table in enumerate(powers):
            columns[power:end:degree] = table.take(cells)
        spent = [*np.any(powers, axis=2).sum(axis=0)]
        for one, start in zip(categories, self._starts[len(self.numbers) :], strict=True):
            shares = np.bincount(one.values, self.weights, one.n_levels) / self.n
            centred = (np.eye(one.n_levels) - shares[:, None]) * (shares > 0)[:, None]
            columns[start : start + one.n_levels] = centred.astype(np.float32)[:, one.values]
            spent.append(np.count_nonzero(shares) - 1)
        squares = np.square(columns) * np.sqrt(self.weights, dtype=np.float32)
        # A category's indicators say as much as one fewer would.
        scale = np.repeat([1 - 1 / (one.n_levels or math.inf) for one in self._sides], widths)
        self._columns = columns
        self._scales = np.outer(scale, scale) / (squares @ squares.T + 1e-6)
        self._spent = np.triu(np.outer(spent, spent), 1).astype(np.float64)

    def _pairs(self, pulls: Vector, df: float) -> Iterator[Suspect]:
        if (count := len(self._sides)) < 2:
            return
        each = np.square((self._columns * pulls.astype(np.float32)) @ self._columns.T)
        each = each * self._scales
        explained = np.add.reduceat(np.add.reduceat(each, self._starts), self._starts, axis=1)
        for pair, share, p in self._leading(explained, self._spent, df, count * (count - 1) // 2):
            sides = tuple(self._sides[at] for at in pair)
            first, second = (
                slice(self._starts[at], self._starts[at] + (side.n_levels or 1))
                for at, side in zip(pair, sides, strict=True)
            )
            is_straight = each[first, second].sum() >= _MOST_OF_IT * share
            yield Suspect("pair", sides, share, p, is_straight=bool(is_straight))

    def _surfaces(
        self, pairs: Sequence[tuple[Feature, ...]], pulls: Vector, df: float
    ) -> Iterator[Suspect]:
        if not pairs:
            return
        explained, spent = np.empty((2, len(pairs)))
        for at, (cells, precisions) in enumerate(map(self._grid, pairs)):
            explained[at] = np.square(np.bincount(cells, pulls)) @ precisions
            spent[at] = np.count_nonzero(precisions) - 1
        for (at,), share, p in sorted(self._leading(explained, spent, df, len(pairs), len(pairs))):
            yield Suspect("pair", pairs[at], share, p)

    def _grid(self, pair: tuple[Feature, ...]) -> tuple[Indices, Vector]:
        """Each row's cell, and one over the weight of each cell that has rows."""
        if pair not in self._grids:
            side = self.size // 4 if self.n >= 4000 else self.size // 8 if self.n >= 1000 else 8
            first, second = (self.bins[self.numbers.index(f)] // (self.size // side) for f in pair)
            weights = np.bincount(cells := first * side + second, self.weights)
            self._grids[pair] = cells, 1 / np.where(weights > 0, weights, np.inf)
        return self._grids[pair]

    def _leading(
        self,
        explained: Matrix,
        spent: Matrix | float,
        df: float,
        tried: int,
        repeats: int = 1,
        cost: float = 0,
    ) -> Iterator[tuple[tuple[int, ...], float, float]]:
        """The places of those that stand out, each with its share and its p-value. `explained`
        are shares of the residual variance, on `spent` degrees of freedom."""
        shares = explained - (spent + cost) / df
        places = ((shares >= _LEAST_SHARE) & ((spent > 0) & (spent < df))).nonzero()
        if len(places[0]) == 0:
            return
        share, used = shares[places], spent[places] if isinstance(spent, np.ndarray) else spent
        unexplained = np.maximum(1 - explained[places], 0.0)
        p_values = special.betainc((df - used) / 2, used / 2, unexplained)
        # A column costs its own noise once more in a held-out error.
        order = (used / df - share).argsort(kind="stable")
        order = order[p_values[order] < _MOST_P_VALUE][: _LISTED * repeats]
        listed = (one[order].tolist() for one in (share, p_values, *places))
        for size, p_value, *place in zip(*listed, strict=True):
            yield tuple(place), size, min(1.0, p_value * tried)


def _binned(numbers: Sequence[Feature], n: int, size: int) -> tuple[Indices, Matrix]:
    """Each value's bin, which equal values share, and each bin's top as a share of the range."""
    bins, tops = np.empty((len(numbers), n), dtype=np.intp), np.empty((len(numbers), size))
    by_rank, ends = np.arange(n) * size // n, (np.arange(1, size + 1) * n - 1) // size

    def cut(some: slice) -> None:
        values = np.array([one.values for one in numbers[some]])
        order = np.argsort(values, axis=1) + n * np.arange(len(values))[:, None]
        ordered, places = values.take(order), np.tile(by_rank, (len(values), 1))
        places[:, 1:] *= ordered[:, 1:] > ordered[:, :-1]
        bins[some].ravel()[order] = np.maximum.accumulate(places, axis=1)
        tops[some] = ordered[:, ends] - ordered[:, :1]

    in_threads(cut, slices(len(numbers), max(1, _CACHED_CELLS // n)), 5 * bins.size)
    return bins, tops / np.where(tops[:, -1:] > 0, tops[:, -1:], 1.0)


class _Steps:
    """A step after each cell of the last axis, beside a straight line."""

    def __init__(self, weights: Matrix, along: Matrix) -> None:
        total = weights.sum(axis=-1, keepdims=True) + 1e-300
        self.along = along - np.vecdot(weights, along)[..., None] / total
        moments = weights * self.along
        spread = np.vecdot(moments, self.along)[..., None] + 1e-300
        below, moment = weights.cumsum(axis=-1), moments.cumsum(axis=-1)
        self.on_level, self.on_line = below / total, moment / spread
        variance = below * (1 - self.on_level) - moment * self.on_line
        # With less, a side has too few rows or the step is the line itself.
        self.precision = (variance > 2) / np.maximum(variance, 2)

    def explain(self, sums: Matrix) -> Matrix:
        pull = sums.cumsum(axis=-1)
        pull -= (
            self.on_level * pull[..., -1:] + self.on_line * np.vecdot(sums, self.along)[..., None]
        )
        return np.asarray(np.square(pull) * self.precision)


def _powers(shares: Matrix, degree: int) -> NDArray[Any]:
    """By power, number and bin: polynomials in the rank that are orthonormal over the rows. Those
    that a number has too few values for are zero."""
    ranks = np.cumsum(shares, axis=1) - shares / 2 - 0.5
    earlier, last, powers = np.zeros_like(ranks), np.ones_like(ranks), []
    for _ in range(degree):
        power = ranks * last
        for known in (last, earlier):
            power -= known * np.vecdot(power * shares, known)[:, None]
        size = np.sqrt(np.vecdot(power * shares, power))[:, None]
        earlier, last = last, power * (size > 1e-6) / (size + 1e-300)
        powers.append(last)
    return np.array(powers, dtype=np.float32)
