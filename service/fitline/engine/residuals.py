"""The pass that shows each row's residual and leverage to whoever wants them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.linalg import Vector
from fitline.engine.shifted import QuadraticForm, ShiftedBlock
from fitline.engine.solution import Solution

# A leverage this near 1 means that the fit passes through the row whatever its target is.
FULL_LEVERAGE = 1 - 1e-10


@dataclass(frozen=True, slots=True)
class ResidualBlock:
    shifted: ShiftedBlock
    fitted: Vector  # less the target's shift
    scaled: Vector  # √w · residual, which has one variance for all rows if the weights are right
    leverage: Vector

    @property
    def block(self) -> Block:
        return self.shifted.block


class Collector(Protocol):
    def add(self, part: ResidualBlock) -> None: ...

    def merge(self, later: Self) -> None: ...


def collect(
    source: RowSource, solution: Solution, makers: Sequence[Callable[[], Collector]]
) -> list[Any]:
    """One collector from each maker, after all of them have seen every row in one pass."""
    return source.run(partial(_ResidualPass, solution, makers)).collectors


class _ResidualPass:
    def __init__(self, solution: Solution, makers: Sequence[Callable[[], Collector]]) -> None:
        self.line, self.hat, self.exact = solution.line, solution.hat, solution.rss == 0
        self.collectors = [make() for make in makers]
        self.leverage: QuadraticForm | None = None

    def add(self, block: Block) -> None:
        self.leverage = self.leverage or QuadraticForm(self.hat, block.wide)
        shifted = ShiftedBlock(block, self.line.shift)
        fitted = shifted.times(self.line.theta)
        scaled = np.zeros(len(fitted)) if self.exact else shifted.y - fitted
        if block.weights is not None:
            fitted /= shifted.root_weights
        leverage = np.minimum(self.leverage.of_block(shifted), 1.0)
        part = ResidualBlock(shifted, fitted, scaled, leverage)
        for collector in self.collectors:
            collector.add(part)

    def merge(self, later: Self) -> None:
        for collector, other in zip(self.collectors, later.collectors, strict=True):
            collector.merge(other)
