"""Exact medians in bounded memory: each pass narrows the window that a middle value lies in."""

from collections.abc import Collection, Sequence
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
    middles: dict[str, list[float]] = {name: [] for name in names}
    # The ranks to find in each window. The first pass has yet to count the values.
    wanted: dict[_Window, list[int]] = {_Window(name, n, *ranges[name]): [] for name in names}
    while searched := wanted:
        wanted = {}
        for window, found in add_up(frames, partial(_contents, list(searched))).items():
            is_binned = isinstance(found, _Histogram)
            size = int(found.counts.sum()) if is_binned else sum(map(len, found))
            ranks = searched[window] or [(size - 1) // 2, size // 2]
            if not is_binned:
                middles[window.name] += np.partition(np.concatenate(found), ranks)[ranks].tolist()
                continue
            for rank in ranks:
                narrower, rank_within = found.locate(window.name, rank)
                if narrower.low == narrower.high:
                    middles[window.name].append(narrower.low)
                else:
                    wanted.setdefault(narrower, []).append(rank_within)
    return {name: pair[0] / 2 + pair[1] / 2 for name, pair in middles.items()}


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
