"""Deals the sample into folds, which keep clusters whole and never train on the future."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Mask
from fitline.engine.search.trial import Rows
from fitline.fitting.auto.sample import Sample

SEARCH_FOLDS = 5


@dataclass(frozen=True)
class Dealer:
    sample: Sample
    seed: int

    def splits(self, k: int) -> Iterator[tuple[Mask, Mask]]:
        """The training rows and the test rows of up to `k` folds, the latest first."""
        folds, trains = self._deal(np.ones(len(self.sample.y), dtype=bool), k, "outer folds")
        for fold in np.flatnonzero(trains.any(axis=1))[::-1]:
            yield trains[fold][folds], folds == fold

    def for_search(self, seen: Mask) -> Rows:
        """The search is given no target for the other rows."""
        folds, trains = self._deal(seen, SEARCH_FOLDS, "search folds")
        sample = self.sample
        groups = self._clusters if sample.times is None else folds
        return Rows(np.where(seen, sample.y, 0.0), sample.weights * seen, folds, trains, groups)

    @property
    def _clusters(self) -> Indices | None:
        return None if self.sample.plan.whole_cluster is None else self.sample.clusters

    def _deal(self, chosen: Mask, k: int, purpose: str) -> tuple[Indices, Mask]:
        sample, in_time = self.sample, self.sample.times is not None
        units = sample.rows if self._clusters is None else self._clusters
        keys = random_keys(units, self.seed, purpose) if sample.times is None else sample.times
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
