"""Each row's residual, leverage and influence, and the pass that gives them to collectors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.bordered import dense
from fitline.engine.linalg import Vector, as_triangle
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.shifted import ShiftedBlock, tiles
from fitline.engine.solution import Solution

# A leverage this near 1 means that the fit passes through the row whatever its target is.
FULL_LEVERAGE = 1 - 1e-10
LISTED_ROWS = 20


@dataclass(frozen=True, slots=True)
class ResidualBlock:
    block: Block
    fitted: Vector  # less the target's shift
    scaled: Vector  # √w · residual, which has one variance for all rows if the weights are right
    leverage: Vector

    @property
    def root_weights(self) -> Vector | float:
        return 1.0 if self.block.weights is None else np.sqrt(self.block.weights)


class Collector(Protocol):
    def add(self, part: ResidualBlock) -> None: ...

    def merge(self, later: Self) -> None: ...


class TileCollector(ABC):
    """A collector that also reads the design, and gets each tile while it is in the cache."""

    @abstractmethod
    def add_tile(self, tile: ShiftedBlock, fitted: Vector, scaled: Vector) -> None: ...


def collect(
    source: RowSource, solution: Solution, factories: Sequence[Callable[[], Collector]]
) -> list[Any]:
    """One collector from each factory, after all of them have seen every row in one pass."""
    return source.run(partial(_ResidualPass, solution, factories)).collectors


class _ResidualPass:
    def __init__(self, solution: Solution, factories: Sequence[Callable[[], Collector]]) -> None:
        self.line, self.hat, self.exact = solution.line, solution.hat, solution.rss == 0
        if solution.smoothing:  # the same leverages, for half the work
            self.hat = as_triangle(dense(self.hat))
        self.collectors = [make() for make in factories]
        self.leverage: QuadraticForm | None = None

    def add(self, block: Block) -> None:
        self.leverage = self.leverage or QuadraticForm(self.hat, block.coded)
        readers = [one for one in self.collectors if isinstance(one, TileCollector)]
        fitted, scaled, leverage = (np.empty(len(block.y)) for _ in range(3))
        for here, tile in tiles(block, self.line.shift):
            tile.times(self.line.theta, out=fitted[here])
            if self.exact:
                scaled[here] = 0.0
            else:
                np.subtract(tile.y, fitted[here], out=scaled[here])
            if block.weights is not None:
                fitted[here] /= tile.root_weights
            self.leverage.of_tile(tile, out=leverage[here])
            for reader in readers:
                reader.add_tile(tile, fitted[here], scaled[here])
        part = ResidualBlock(block, fitted, scaled, np.minimum(leverage, 1.0, out=leverage))
        for collector in self.collectors:
            collector.add(part)

    def merge(self, later: Self) -> None:
        for collector, other in zip(self.collectors, later.collectors, strict=True):
            collector.merge(other)


@dataclass(frozen=True)
class InfluenceScale:
    """Computes influence from residuals and leverages. Undefined values are NaN."""

    rss: float
    n_parameters: float
    df_resid: float

    def standardized(self, scaled: Vector, leverage: Vector) -> Vector:
        if self.rss <= 0 or self.df_resid <= 0:
            return np.full(len(scaled), np.nan)
        residual_share = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        return scaled / np.sqrt(residual_share * (self.rss / self.df_resid))

    def studentized(self, scaled: Vector, leverage: Vector) -> Vector:
        """Against the error variance of the fit without the row."""
        standardized = self.standardized(scaled, leverage)
        remaining = self.df_resid - np.square(standardized)
        defined = (remaining > 1e-10 * self.df_resid) & (self.df_resid > 1)
        return standardized * np.sqrt((self.df_resid - 1) / np.where(defined, remaining, np.nan))

    def cooks_distance(self, scaled: Vector, leverage: Vector) -> Vector:
        if min(self.rss, self.df_resid, self.n_parameters) <= 0:
            return np.full(len(scaled), np.nan)
        residual_share = 1 - leverage
        residual_share[leverage >= FULL_LEVERAGE] = np.nan
        distance: Vector = scaled * math.sqrt(self.df_resid / self.rss / self.n_parameters)
        distance /= residual_share
        distance *= distance
        distance *= leverage
        return distance
