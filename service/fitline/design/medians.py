"""Exact medians in bounded memory: each pass narrows the window that a middle value lies in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from fitline.design.dataset import Partitions
from fitline.design.splits import Part
from fitline.engine.linalg import Vector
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
    parts: Partitions[Part], ranges: dict[str, tuple[float, float]], names: Sequence[str], n: int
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
        for window, found in parts.run(partial(_Search, list(searched))).found.items():
            ranks = searched[window] or [(found.size - 1) // 2, found.size // 2]
            for narrower, rank in found.locate(ranks):
                if narrower.low == narrower.high:
                    middles[window.name].append(narrower.low)
                else:
                    wanted.setdefault(narrower, []).append(rank)
    return {name: pair[0] / 2 + pair[1] / 2 for name, pair in middles.items()}


class _Values:
    """A window's values themselves, when they are few enough to hold."""

    def __init__(self, window: _Window) -> None:
        self.name, self.size = window.name, 0
        self.parts: list[Vector] = []

    def add(self, values: Vector) -> None:
        self.parts.append(values)
        self.size += len(values)

    def merge(self, later: Self) -> None:
        self.parts += later.parts
        self.size += later.size

    def locate(self, ranks: list[int]) -> list[tuple[_Window, int]]:
        values = np.partition(np.concatenate(self.parts), ranks)[ranks].tolist()
        return [(_Window(self.name, 1, value, value), 0) for value in values]


class _Histogram:
    """Bins are even in a double's bits, so that no spread of values takes many passes."""

    def __init__(self, window: _Window, bins: int) -> None:
        self.name, self.size = window.name, 0
        self.first, last = _ordered_bits(np.array([window.low, window.high]))
        self.width = (last - self.first) // np.uint64(bins) + np.uint64(1)
        self.counts = np.zeros(bins, dtype=np.intp)
        self.lows, self.highs = np.full(bins, np.inf), np.full(bins, -np.inf)

    def add(self, values: Vector) -> None:
        bins = ((_ordered_bits(values) - self.first) // self.width).astype(np.intp)
        np.add.at(self.counts, bins, 1)
        np.minimum.at(self.lows, bins, values)
        np.maximum.at(self.highs, bins, values)
        self.size += len(values)

    def merge(self, later: Self) -> None:
        self.counts += later.counts
        self.lows, self.highs = np.fmin(self.lows, later.lows), np.fmax(self.highs, later.highs)
        self.size += later.size

    def locate(self, ranks: list[int]) -> list[tuple[_Window, int]]:
        ends, located = np.cumsum(self.counts), []
        for rank, at in zip(ranks, np.searchsorted(ends, ranks, side="right"), strict=True):
            rows = int(self.counts[at])
            window = _Window(self.name, rows, float(self.lows[at]), float(self.highs[at]))
            located.append((window, rank - int(ends[at]) + rows))
        return located


def _ordered_bits(values: Vector) -> np.ndarray:
    """Integers that sort as the values do."""
    bits = (values + 0.0).view(np.uint64)
    return np.where(values < 0, ~bits, bits | np.uint64(2**63))


class _Search:
    def __init__(self, windows: Collection[_Window]) -> None:
        most, bins = MOST_HELD_VALUES // len(windows), max(256, _MOST_BINS // len(windows))
        self.found = {w: _Values(w) if w.rows <= most else _Histogram(w, bins) for w in windows}

    def add(self, part: Part) -> None:
        for window, found in self.found.items():
            values = part.frame.numbers(window.name)
            found.add(values[(values >= window.low) & (values <= window.high)])

    def merge(self, later: Self) -> None:
        for window, found in self.found.items():
            found.merge(later.found[window])  # type: ignore[arg-type]
