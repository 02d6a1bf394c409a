"""Exact quantiles in bounded memory: each pass narrows the window that a wanted value lies in."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fitline.design.dataset import Partitions, add_up
from fitline.design.frame import Frame
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.wording import quote

# For all the columns together.
MOST_HELD_VALUES = 2**22
_MOST_BINS = 2**17


@dataclass(frozen=True)
class _Window:
    name: str
    rows: int  # at most this many values lie in it
    low: float
    high: float


def medians(
    frames: Partitions[Frame], ranges: dict[str, tuple[float, float]], names: Sequence[str], n: int
) -> dict[str, float]:
    """`n` is the number of rows that may have to be held: 0 if they are in memory anyway."""
    for name in names:
        if name not in ranges:
            detail = f"{quote(name)} has no values to fill its gaps from. Leave it out."
            raise InvalidError("too_many_missing", detail)
    found = quantiles(frames, ranges, dict.fromkeys(names, (0.5,)), n)
    return {name: middle for name, (middle,) in found.items()}


def quantiles(
    frames: Partitions[Frame],
    ranges: Mapping[str, tuple[float, float]],
    shares: Mapping[str, Sequence[float]],
    n: int,
) -> dict[str, list[float]]:
    """By column, as R's default (type 7). A range need only enclose the column's values."""
    places: dict[str, list[float]] = {}
    ranked: dict[tuple[str, int], float] = {}
    # For each window: the ranks to find in it, by their rank in the whole column.
    wanted: dict[_Window, dict[int, int]] = {_Window(name, n, *ranges[name]): {} for name in shares}
    while searched := wanted:
        wanted = {}
        for window, found in add_up(frames, partial(_contents, list(searched))).items():
            name, ranks, is_binned = window.name, searched[window], isinstance(found, _Histogram)
            if not ranks:  # The first pass counts the values.
                size = int(found.counts.sum()) if is_binned else sum(map(len, found))
                places[name] = [(size - 1) * share for share in shares[name]]
                ranks = {r: r for at in places[name] for r in (math.floor(at), math.ceil(at))}
            if not is_binned:
                ordered = np.partition(np.concatenate(found), list(ranks.values()))
                ranked |= {(name, rank): float(ordered[within]) for rank, within in ranks.items()}
                continue
            for rank, within in ranks.items():
                narrower, rank_within = found.locate(name, within)
                if narrower.low == narrower.high:
                    ranked[name, rank] = narrower.low
                else:
                    wanted.setdefault(narrower, {})[rank] = rank_within

    def between(name: str, at: float) -> float:
        below, above = ranked[name, math.floor(at)], ranked[name, math.ceil(at)]
        return below if below == above else (1 - at % 1) * below + at % 1 * above

    return {name: [between(name, at) for at in places[name]] for name in shares}


def _contents(windows: Collection[_Window], frame: Frame) -> dict[_Window, Any]:
    """Each window's values in a list of arrays, or their histogram if they are too many to hold."""
    most, bins = MOST_HELD_VALUES // len(windows), max(256, _MOST_BINS // len(windows))
    contents = {}
    for window in windows:
        values = frame.numbers(window.name)
        values = values[(values >= window.low) & (values <= window.high)]
        contents[window] = [values] if window.rows <= most else _Histogram.of(values, window, bins)
    return contents


@dataclass(frozen=True)
class _Histogram:
    """Bins are even in a double's bits, so that no spread of values takes many passes."""

    counts: Indices
    lows: Vector
    highs: Vector

    @classmethod
    def of(cls, values: Vector, window: _Window, bins: int) -> "_Histogram":
        first, last = _ordered_bits(np.array([window.low, window.high]))
        width = (last - first) // np.uint64(bins) + np.uint64(1)
        places = ((_ordered_bits(values) - first) // width).astype(np.intp)
        lows, highs = np.full(bins, np.inf), np.full(bins, -np.inf)
        np.minimum.at(lows, places, values)
        np.maximum.at(highs, places, values)
        return cls(np.bincount(places, minlength=bins), lows, highs)

    def __add__(self, other: "_Histogram") -> "_Histogram":
        lows, highs = np.fmin(self.lows, other.lows), np.fmax(self.highs, other.highs)
        return _Histogram(self.counts + other.counts, lows, highs)

    def locate(self, name: str, rank: int) -> tuple[_Window, int]:
        """The bin that holds the value of this rank, and that value's rank within it."""
        at = np.searchsorted(np.cumsum(self.counts), rank, side="right")
        window = _Window(name, int(self.counts[at]), float(self.lows[at]), float(self.highs[at]))
        return window, rank - int(self.counts[:at].sum())


def _ordered_bits(values: Vector) -> np.ndarray:
    """Integers that sort as the values do."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(2**63))
