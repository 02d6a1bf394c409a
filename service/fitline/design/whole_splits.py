"""Splits that keep related rows together: those of one cluster, or of one stretch of time."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design import splits
from fitline.design.dataset import Partitions, add_up
from fitline.design.frame import Frame
from fitline.design.plan import Plan
from fitline.design.splits import HELD_OUT, TUNING_FOLDS, Lots, Part, Split, held_out_count
from fitline.design.terms.category import Level, raw_levels
from fitline.engine.diagnostics.samples import draw
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.errors import InvalidError
from fitline.wording import count, quote


@dataclass(frozen=True, kw_only=True)
class ClusterSplit(Split):
    column: str
    lots: Mapping[Level, int] = field(repr=False)

    def lots_of(self, part: Part) -> Lots:
        levels, positions = raw_levels(part.frame.columns[self.column])
        # A level that has no lot is left only in rows that were dropped.
        lots = np.array([self.lots.get(level, HELD_OUT) for level in levels], dtype=np.uint8)
        return _by_position(part.frame, lots[positions])


@dataclass(frozen=True, kw_only=True)
class TimeSplit(Split):
    """Lots follow each other in time. `cv` scores every period of them but the first."""

    column: str
    starts: Vector  # the first time of each lot
    end: float  # the first time that is held out
    per_period: int

    def lots_of(self, part: Part) -> Lots:
        times = part.frame.numbers(self.column)
        lots = np.searchsorted(self.starts[1:], times, side="right")
        return _by_position(part.frame, np.where(times < self.end, lots, HELD_OUT).astype(np.uint8))

    def fold_of(self, lots: Indices) -> Indices:
        return lots // self.per_period - 1

    def trains(self, lots: Indices, fold: int) -> Mask:
        return self.fold_of(lots) < fold


def choose_split(
    options: FitOptions, plan: Plan, frames: Partitions[Frame], n: int, tuning: bool = False
) -> Split:
    """For these `n` usable rows. They are read only if their times or clusters decide."""
    split = Split.of(options, tuning)
    if split.divides and plan.order_by is not None:
        stride = math.ceil(n / splits.MOST_RANKED_ROWS)
        times = add_up(frames, partial(_times, plan.order_by, stride))[plan.order_by]
        return _by_time(split, plan.order_by, np.sort(np.concatenate(times)), tuning)
    if split.divides and (cluster := plan.whole_cluster) is not None:
        return _by_cluster(split, cluster, add_up(frames, partial(_sizes, cluster)))
    return split


def _by_position(frame: Frame, lots: Lots) -> Lots:
    placed = np.full(frame.table.n_rows, HELD_OUT, dtype=np.uint8)
    placed[frame.rows] = lots
    return placed


def _sizes(name: str, frame: Frame) -> Counter[Level]:
    levels, positions = raw_levels(frame.columns[name])
    sizes: Counter[Level] = Counter()
    for level, size in zip(levels, np.bincount(positions).tolist(), strict=False):
        sizes[level] += size
    return +sizes


def _by_cluster(split: Split, name: str, sizes: Mapping[Level, int]) -> ClusterSplit:
    """Takes the clusters in a random order, which the order of the rows does not change."""
    known = sorted(sizes, key=str)
    needed = max(split.cv, min(2, split.n_folds)) + (split.test_size is not None)
    if len(known) < needed:
        raise InvalidError(
            "too_few_clusters",
            f"Hold-outs and folds keep each cluster whole, and these need {needed}, but "
            f"{quote(name)} has {count(len(known), 'distinct value')}. Lower `cv`, omit "
            "`test_size`, or use a finer `cluster`.",
        )
    keys = random_keys(np.arange(len(known)), split.seed, "clusters")
    clusters, n_held = [known[at] for at in np.argsort(keys)], 0
    if split.test_size is not None:
        totals = np.cumsum([sizes[cluster] for cluster in clusters])
        nearest = np.argmin(np.abs(totals - held_out_count(int(totals[-1]), split.test_size)))
        n_held = min(int(nearest) + 1, len(clusters) - needed + 1)
    lots = dict.fromkeys(clusters[:n_held], HELD_OUT)
    # Each goes to the fold with the fewest rows, and within it to each of its lots in turn.
    folds = [(0, fold) for fold in range(split.cv)]
    turns = list(range(split.cv))
    for cluster in clusters[n_held:]:
        rows, fold = folds[0]
        heapq.heapreplace(folds, (rows + sizes[cluster], fold))
        lots[cluster], turns[fold] = turns[fold], (turns[fold] + split.cv) % split.n_folds
    return ClusterSplit(**vars(split), column=name, lots=lots)


def _times(name: str, stride: int, frame: Frame) -> dict[str, list[Vector]]:
    if len(frame) == 0:
        return {}
    return {name: [frame.numbers(name)[draw(frame.rows + frame.offset, stride)]]}


def _by_time(split: Split, name: str, times: Vector, tuning: bool) -> TimeSplit:
    """`times` are sorted. With no ties, the periods are scikit-learn's `TimeSeriesSplit`."""
    # Cuts can fall only where the time changes, so that ties stay on one side.
    changes, n, end = np.flatnonzero(np.diff(times)) + 1, len(times), math.inf
    n_cuts = split.cv if split.cv > 1 else int(tuning)
    if len(changes) < (needed := n_cuts + (split.test_size is not None)):
        raise InvalidError(
            "too_few_rows",
            f"Hold-outs and folds keep the rows of one time together, and these need {needed + 1} "
            f"times, but {quote(name)} has {count(len(changes) + 1, 'distinct value')}. Lower "
            "`cv`, omit `test_size`, or use a finer `order_by`.",
        )
    if split.test_size is not None:
        n = _nearest(changes[n_cuts:], n - held_out_count(n, split.test_size))
        changes, end = changes[changes < n], float(times[n])
    if tuning and split.cv == 1:
        n_cuts = min(TUNING_FOLDS, len(changes))
    cuts = [0]
    for left in range(n_cuts, 0, -1):
        free = changes[np.searchsorted(changes, cuts[-1], side="right") : len(changes) - left + 1]
        cuts.append(_nearest(free, n - left * (n // (n_cuts + 1))))
    # Even the first fold of `cv` needs several lots before it, to tune on.
    per_period = max(2, split.n_folds // split.cv) if tuning and split.cv > 1 else 1
    places = np.linspace(cuts, [*cuts[1:], n], per_period, endpoint=False, axis=1, dtype=np.intp)
    starts = times[places.ravel()]
    return TimeSplit(**vars(split), column=name, starts=starts, end=end, per_period=per_period)


def _nearest(places: Indices, wanted: int) -> int:
    return int(places[np.argmin(np.abs(places - wanted))])
