"""Piecewise-linear curves: where their knots go, and their basis of hat functions."""

from dataclasses import dataclass

import numpy as np

from fitline.engine.linalg import Indices, Matrix, Vector

_MOST_BINS = 8192
# Knots follow the rows, but this share of them goes by distance, or a long tail would have none.
_BY_DISTANCE = 0.25
_SLIVER = 0.1


@dataclass(frozen=True)
class Histogram:
    """A column's distinct values and their counts. Past `_MOST_BINS` of them, those that differ
    only in their last bits share a bin, so the result does not depend on how the rows were cut."""

    values: Vector  # each bin's least, ascending
    counts: Indices
    highest: float
    dropped_bits: int

    @classmethod
    def of(cls, values: Vector) -> "Histogram":
        ordered = np.sort(values) + 0.0
        return cls._binned(ordered, np.ones(len(ordered), np.intp), float(ordered[-1]), 0)

    def __add__(self, other: "Histogram") -> "Histogram":
        values = np.concatenate([self.values, other.values])
        order = np.argsort(values)
        counts = np.concatenate([self.counts, other.counts])[order]
        bits = max(self.dropped_bits, other.dropped_bits)
        return self._binned(values[order], counts, max(self.highest, other.highest), bits)

    @classmethod
    def _binned(cls, ordered: Vector, counts: Indices, highest: float, bits: int) -> "Histogram":
        patterns = ordered.view(np.uint64)
        changes = patterns[1:] ^ patterns[:-1]
        if len(changes) >= _MOST_BINS:
            bits = max(bits, int(np.partition(changes, -_MOST_BINS)[-_MOST_BINS]).bit_length())
        starts = np.concatenate([[True], changes >> np.uint64(bits) > 0]).nonzero()[0]
        return cls(ordered[starts], np.add.reduceat(counts, starts), highest, bits)


def place_knots(histogram: Histogram, k: int) -> tuple[Vector, Vector]:
    """At most `k` knots, from the least value to the greatest, and the mean of each one's hat."""
    values, counts = histogram.values, histogram.counts
    knots = np.concatenate([values[:-1], [histogram.highest]])
    if len(knots) == 1:  # A second knot keeps the basis defined. The slope is then aliased.
        knots = np.append(knots, knots + max(1.0, abs(histogram.highest)))
    elif len(knots) > k:
        knots = knots[_spread_out(knots, counts, k)]
    # The end pieces go on for ever, so their slopes must not rest on a sliver.
    for end, inner, next_inner in ((0, 1, 2), (-1, -2, -3)):
        if len(knots) > 2:
            piece = abs(knots[inner] - knots[end])
            if piece < _SLIVER * abs(knots[next_inner] - knots[inner]):
                knots = np.delete(knots, inner)
    index, along = locate(knots, values)
    totals = np.bincount(index, counts * (1 - along), len(knots))
    return knots, (totals + np.bincount(index + 1, counts * along, len(knots))) / counts.sum()


def _spread_out(values: Vector, counts: Indices, k: int) -> Indices:
    capped = np.minimum(counts, counts.sum() / k)  # a value with many rows needs only one knot
    ranks = capped.cumsum() - capped / 2
    scale = (1 - _BY_DISTANCE) * (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    scale += _BY_DISTANCE * (values - values[0]) / (values[-1] - values[0])
    places = np.interp(np.arange(k) / (k - 1), scale, np.arange(len(scale)))
    # Halves are common, and rounding error must not decide them.
    return np.array(sorted({*(places + 0.500001).astype(np.intp).tolist()}))


def locate(knots: Vector, values: Vector) -> tuple[Indices, Vector]:
    """Each value's interval, and how far along it lies: below 0 or over 1 beyond the end knots."""
    # Counting is several times quicker than a binary search, whose branches cannot be predicted.
    index = np.add.reduce(values >= knots[1:-1, None], axis=0, dtype=np.uint16).astype(np.intp)
    return index, (values - knots[index]) / (knots[1:] - knots[:-1])[index]


def hats(knots: Vector, values: Vector) -> Matrix:
    """One row for each knot. A curve is the sum of these, each times its height at that knot."""
    index, along = locate(knots, values)
    basis = np.zeros((len(knots), len(values)))
    places = index * len(values) + np.arange(len(values))
    basis.ravel()[places] = 1 - along
    basis.ravel()[places + len(values)] = along
    return basis


def hat_slopes(knots: Vector, values: Vector) -> Matrix:
    """The derivatives of `hats`. At a knot, the mean of those on its two sides."""
    by_piece = np.diff(np.eye(len(knots)), axis=1) / np.diff(knots)
    below, above = (np.searchsorted(knots[1:-1], values, side) for side in ("left", "right"))
    return np.asarray(by_piece[:, below] + by_piece[:, above]) / 2


def bends(knots: Vector) -> Matrix:
    """For each inner knot, the change of slope there as a combination of the heights.

    It is measured over the gaps beside the knot, so a skewed column may bend where its rows are.
    """
    gaps, heights = knots[1:] - knots[:-1], np.eye(len(knots))
    slopes = (heights[1:] - heights[:-1]) / gaps[:, None]
    return (slopes[1:] - slopes[:-1]) * (2 / (1 / gaps[1:] + 1 / gaps[:-1]))[:, None]
