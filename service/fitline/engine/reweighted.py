"""Rows under other weights or another target, so that a reweighted fit is ordinary passes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self

import numpy as np

from fitline.engine.blocks import Block, PassT, RowSource
from fitline.engine.linalg import Vector
from fitline.engine.shifted import tiles
from fitline.engine.solution import Line

# Must be picklable, since it may run on a cluster.
Reweighting = Callable[[Block], Block]


@dataclass(frozen=True)
class Reweighted:
    """A source whose every block has been through `change`."""

    source: RowSource
    change: Reweighting

    def run(self, start: Callable[[], PassT]) -> PassT:
        return self.source.run(partial(_Changed, self.change, start)).gathered


class _Changed(Generic[PassT]):
    def __init__(self, change: Reweighting, start: Callable[[], PassT]) -> None:
        self.change, self.gathered = change, start()

    def add(self, block: Block) -> None:
        if len((changed := self.change(block)).y):
            self.gathered.add(changed)

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)


def linear_predictor(block: Block, line: Line) -> Vector:
    """The line's value on each row, whatever the row's weight."""
    values = np.empty(len(block.y))
    for here, tile in tiles(replace(block, weights=None), line.shift):
        values[here] = tile.times(line.theta)
    values += line.shift[-1]
    return values
