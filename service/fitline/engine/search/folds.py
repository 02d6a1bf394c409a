"""Deals a sample into folds, which keep clusters whole and never train on the future."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.engine.search.design import Rows

SEARCH_FOLDS = 5


@dataclass(frozen=True)
class Dealer:
    y: Vector
    weights: Vector
    rows: Indices  # their numbers, from which the folds follow
    clusters: Indices | None  # to be kept whole
    times: Vector | None
    seed: int

    def splits(self, k: int) -> Iterator[tuple[Mask, Mask]]:
        """The training rows and the test rows of up to `k` folds, the latest first."""
        folds, trains = self._deal(np.ones(len(self.y), dtype=bool), k, "outer folds")
        for fold in np.flatnonzero(trains.any(axis=1))[::-1]:
            yield trains[fold][folds], folds == fold

    def for_search(self, seen: Mask, k: int = SEARCH_FOLDS) -> Rows:
        """The search is given no target for the other rows."""
        folds, trains = self._deal(seen, k, "search folds")
        groups = self.clusters if self.times is None else folds
        return Rows(np.where(seen, self.y, 0.0), self.weights * seen, folds, trains, groups)

    def _deal(self, chosen: Mask, k: int, purpose: str) -> tuple[Indices, Mask]:
        in_time = self.times is not None
        units = self.rows if self.clusters is None else self.clusters
        keys = random_keys(units, self.seed, purpose) if self.times is None else self.times
        _, ranks, sizes = np.unique(keys[chosen], return_inverse=True, return_counts=True)
        dealt = _cut(sizes, k + in_time)
        folds = np.zeros(len(chosen), dtype=np.intp)
        folds[chosen] = dealt[ranks]
        numbers = np.arange(dealt[-1] + 1)
        return folds, numbers[:, None] > numbers if in_time else numbers[:, None] != numbers


def _cut(sizes: Indices, k: int) -> Indices:
    """Consecutive units into `k` runs of about equal size, or into single ones if they are few."""
    n, k = len(sizes), min(k, len(sizes))
    middles = np.cumsum(sizes) - sizes / 2
    starts = np.searchsorted(middles, np.arange(k) * sizes.sum() / k)
    # No run is empty.
    slack = np.minimum(np.maximum.accumulate(starts - np.arange(k)), n - k)
    return np.searchsorted(slack + np.arange(k), np.arange(n), side="right") - 1
