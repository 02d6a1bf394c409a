"""Quick looks at a model's residuals, which rank the curves, pairs and jumps worth a trial."""

import copy
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitline.engine.linalg import Indices, Vector
from fitline.engine.search.design import Rows
from fitline.engine.search.terms import Feature, Term

_LEAST_SIDE = 5
# A jump is looked for inside each level of a category that has at most this many.
_FEW_LEVELS = 4


class Screen:
    """Scores are in standard deviations above what noise would give."""

    def __init__(self, rows: Rows) -> None:
        self.seen, self.weights = rows.seen, rows.weights[rows.seen]
        self._bins: dict[tuple[Feature, int], tuple[Indices, int]] = {}

    def on(self, rows: Rows) -> "Screen":
        """For the same rows with other weights."""
        other = copy.copy(self)
        other.weights = rows.weights[self.seen]
        return other

    def curves(self, features: Sequence[Feature], residuals: Vector) -> dict[Feature, float]:
        pulls = self._pulls(residuals)
        return {
            one: max(self._score(self._binned(one, bins)[0], pulls, 2) for bins in (4, 12))
            for one in features
        }

    def pairs(
        self, features: Sequence[Feature], residuals: Vector
    ) -> dict[tuple[Feature, Feature], float]:
        pulls, scores = self._pulls(residuals), {}
        grids = (3, 8) if len(pulls) >= 2000 else (2, 4)
        for pair in itertools.combinations(features, 2):
            found = []
            for bins in grids:
                (first, width), (second, height) = (self._binned(one, bins) for one in pair)
                found.append(self._score(first + width * second, pulls, (width + height) // 2))
            scores[pair] = max(found)
        return scores

    def jumps(
        self, numbers: Sequence[Feature], groups: Sequence[Feature], residuals: Vector
    ) -> dict[Term, float]:
        """The best cut of each number: over all the rows, and inside each level of a group."""
        found: dict[Term, float] = {}
        for number in numbers:
            order = number.order[self.seen[number.order]]
            values, ordered = number.values[order], residuals[order]
            found |= dict(_best_jump((number,), 0, values, ordered))
            for group in (one for one in groups if 0 < len(one.nameable) <= _FEW_LEVELS):
                codes = group.values[order]
                for level in group.nameable:
                    inside = codes == level
                    found |= _best_jump((number, group), level, values[inside], ordered[inside])
        return found

    def _pulls(self, residuals: Vector) -> Vector:
        seen = residuals[self.seen]
        return self.weights * seen / (math.sqrt(np.mean(self.weights * np.square(seen))) or 1.0)

    def _binned(self, feature: Feature, bins: int) -> tuple[Indices, int]:
        if (feature, bins) not in self._bins:
            values = feature.values[self.seen]
            if feature.n_values > bins and not feature.n_levels:
                ordered = feature.values[feature.order[self.seen[feature.order]]]
                edges = ordered[len(ordered) * np.arange(1, bins) // bins]
                # Where most rows share one value, the others still get a bin.
                values = np.searchsorted(edges, values) + (values > ordered[0])
            present, codes = np.unique(values, return_inverse=True)
            self._bins[feature, bins] = codes, len(present)
        return self._bins[feature, bins]

    def _score(self, cells: Indices, pulls: Vector, fitted: int) -> float:
        """Of the cells' means, of which the model has `fitted` about so many already."""
        weights = np.bincount(cells, self.weights)
        used = weights > 0
        explained = float((np.square(np.bincount(cells, pulls)[used]) / weights[used]).sum())
        df = max(1, int(used.sum()) - fitted)
        return (explained - df) / math.sqrt(2 * df)


def _best_jump(
    features: tuple[Feature, ...], level: float, values: Vector, residuals: Vector
) -> Iterator[tuple[Term, float]]:
    """Compares the residuals just above each cut with those just below. `values` ascend."""
    n = len(values)
    cuts = np.flatnonzero(values[1:] > values[:-1]) + 1
    cuts = cuts[(cuts >= _LEAST_SIDE) & (cuts <= n - _LEAST_SIDE)]
    if len(cuts) < 2 or not (variance := residuals.var()):
        return
    # A curve leaves a jump's trace only between its nearest knots, so one reach is short.
    sums, reach = np.append(0.0, np.cumsum(residuals)), np.array([[n // 8], [n // 40]])
    reach = np.maximum(reach, _LEAST_SIDE)
    below, above = np.minimum(cuts, reach), np.minimum(n - cuts, reach)
    rise = (sums[cuts + above] - sums[cuts]) / above - (sums[cuts] - sums[cuts - below]) / below
    scores = (np.square(rise) / (1 / above + 1 / below)).max(axis=0)
    best = int(np.argmax(scores))
    cut = float(values[cuts[best] - 1])
    yield Term("jump", features, cut=cut, level=level), math.sqrt(scores[best] / variance)
