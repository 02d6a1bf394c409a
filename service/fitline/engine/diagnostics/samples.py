"""Bounded samples of the rows, drawn by row number so that partitioning does not change them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fitline.engine.blocks import Block, concatenate
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Matrix, Vector
from fitline.engine.residuals import LISTED_ROWS, InfluenceScale, ResidualBlock

RUN_LENGTH = 16
_ASSESSED_ROWS = 6000
_PLOTTED_ROWS = 2000
_QQ_POINTS = 400


def draw(rows: Indices, stride: int, run: int = 1) -> Indices:
    """Positions of about one in `stride` of these rows: a random run from each stratum."""
    if stride == 1:
        return np.arange(len(rows))
    strata = np.arange(rows[0] // (stride * run), rows[-1] // (stride * run) + 1)
    offsets = (random_keys(strata, 0, "sample") % np.uint64(stride)).astype(np.intp)
    wanted = (((strata * stride + offsets) * run)[:, None] + np.arange(run)).ravel()
    positions = positions_of(rows, wanted).clip(0, len(rows) - 1)
    return np.asarray(positions[rows[positions] == wanted])


def positions_of(rows: Indices, wanted: Indices) -> Indices:
    """Among ascending row numbers. Mostly none is missing, and there is no need to search."""
    is_whole = rows[-1] - rows[0] == len(rows) - 1
    return np.asarray(wanted - rows[0] if is_whole else rows.searchsorted(wanted))


class AssessmentSample:
    """Whole rows, in runs so that neighbours can be compared. Any fault large enough to report
    shows in a few thousand of them."""

    def __init__(self, n: int, n_parameters: int) -> None:
        self.stride = math.ceil(n / max(_ASSESSED_ROWS, 6 * n_parameters))
        self.blocks: list[Block] = []

    def add(self, part: ResidualBlock) -> None:
        self._keep(part.block.take(draw(part.block.rows, self.stride, RUN_LENGTH)))

    def merge(self, later: Self) -> None:
        for block in later.blocks:
            self._keep(block)

    def _keep(self, block: Block) -> None:
        if len(block.rows) or not self.blocks:  # Empty ones would pile up with the rows.
            self.blocks.append(block)

    def block(self) -> Block:
        return concatenate(self.blocks)


@dataclass(frozen=True)
class Points:
    rows: Indices
    actual: Vector
    fitted: Vector
    scaled: Vector
    leverage: Vector
    distance: Vector  # Cook's; NaN where undefined
    axis: Vector  # NaN without a single numeric feature

    def most_influential(self) -> Indices:
        order = np.argsort(-self.distance, kind="stable")[:LISTED_ROWS]
        return order[self.distance[order] >= 0]


class PointSample:
    """An even sample, with the most influential rows and the extremes of every axis."""

    _DRAWN, _ROW, _ACTUAL, _FITTED, _SCALED, _LEVERAGE, _DISTANCE, _AXIS = range(8)

    def __init__(self, n: int, scale: InfluenceScale, target_shift: float) -> None:
        self.stride = math.ceil(n / _PLOTTED_ROWS)
        self.scale, self.target_shift = scale, target_shift
        self.tables: list[Matrix] = []
        self.lowest_listed = -1.0

    def add(self, part: ResidualBlock) -> None:
        block = part.block
        distance = self.scale.cooks_distance(part.scaled, part.leverage)
        axes = [block.y, part.fitted, part.scaled, part.leverage]
        axes += [] if block.axis is None else [block.axis]
        drawn = draw(block.rows, self.stride)
        chosen = np.concatenate([drawn, _extremes(axes), self._most_influential(distance)])
        table = np.full((8, len(chosen)), np.nan)
        table[self._DRAWN] = np.arange(len(chosen)) < len(drawn)
        columns = [block.rows, *axes[:4], distance, *axes[4:]]
        table[1 : 1 + len(columns)] = [column[chosen] for column in columns]
        self.tables.append(table)
        if len(self.tables) % 8 == 0:
            self._prune()

    def merge(self, later: Self) -> None:
        self.tables += later.tables
        if len(self.tables) >= 8:
            self._prune()

    def points(self) -> Points:
        self._prune()
        _, rows, actual, fitted, scaled, leverage, distance, axis = self.tables[0]
        fitted = fitted + self.target_shift
        return Points(rows.astype(np.intp), actual, fitted, scaled, leverage, distance, axis)

    def _most_influential(self, distance: Vector) -> Indices:
        eligible = distance > self.lowest_listed
        # A subsample's cut-off bounds the true one, which saves ranking all the rows.
        probe = distance[::32][eligible[::32]]
        if len(probe) >= LISTED_ROWS:
            eligible = distance >= np.partition(probe, -LISTED_ROWS)[-LISTED_ROWS]
        candidates = np.flatnonzero(eligible)
        if len(candidates) < LISTED_ROWS:
            return candidates
        last = float(np.partition(distance[candidates], -LISTED_ROWS)[-LISTED_ROWS])
        self.lowest_listed = last
        above = candidates[distance[candidates] > last]
        return np.concatenate([above, candidates[distance[candidates] == last][:LISTED_ROWS]])

    def _prune(self) -> None:
        table = np.hstack(self.tables)
        table = table[:, np.unique(table[self._ROW], return_index=True)[1]]
        keep = table[self._DRAWN] == 1
        axes = [*table[self._ACTUAL : self._DISTANCE], table[self._AXIS]]
        keep[_extremes([axis for axis in axes if not np.isnan(axis[0])])] = True
        listed = np.argsort(-table[self._DISTANCE], kind="stable")[:LISTED_ROWS]
        keep[listed] = True
        if len(listed) == LISTED_ROWS and table[self._DISTANCE, listed[-1]] > self.lowest_listed:
            self.lowest_listed = float(table[self._DISTANCE, listed[-1]])
        self.tables = [table[:, keep]]


def _extremes(axes: list[Vector]) -> Indices:
    return np.array([find(axis) for axis in axes for find in (np.argmin, np.argmax)])


class ResidualDistribution:
    """Every residual while there are at most `most`; beyond that, an even sample."""

    def __init__(self, n: int, most: int) -> None:
        self.stride = math.ceil(n / most)
        self.parts: list[Vector] = []

    def add(self, part: ResidualBlock) -> None:
        whole = self.stride == 1
        self.parts.append(part.scaled if whole else part.scaled[draw(part.block.rows, self.stride)])

    def merge(self, later: Self) -> None:
        thinned = self.stride > 1 and later.parts
        self.parts += [np.concatenate(later.parts)] if thinned else later.parts

    def ordered(self) -> Vector:
        values = np.concatenate(self.parts)
        values.sort()
        return values


def quartiles(ordered: Vector) -> Vector:
    """R's default (type 7) definition."""
    places = np.array([0.25, 0.5, 0.75]) * (len(ordered) - 1)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return np.asarray(below + (places % 1) * (above - below))


def normal_plot(ordered: Vector) -> tuple[Vector, Vector]:
    """Normal quantiles beside the ordered values, thinned in the middle and not in the tails."""
    n = len(ordered)
    ranks = np.arange(n) if n <= _QQ_POINTS else _spread_ranks(n)
    offset = 3 / 8 if n <= 10 else 1 / 2
    return special.ndtri((ranks + 1 - offset) / (n + 1 - 2 * offset)), ordered[ranks]


def _spread_ranks(n: int) -> Indices:
    reach = -special.ndtri(0.5 / n)
    ranks = special.ndtr(np.linspace(-reach, reach, _QQ_POINTS)) * n
    return np.unique(np.minimum(ranks.astype(np.intp), n - 1))
