"""The rows on which the search for a start runs. They follow from the seed and the row numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource, concatenate
from fitline.engine.factor import Factor, factorise
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Matrix, Vector
from fitline.engine.quadratic import QuadraticForm
from fitline.engine.shifted import tiles

_ROWS, _ROWS_A_COLUMN = 2000, 15
# With a third of a level's rows wrong, so many of them seldom have a wrong majority.
_ROWS_A_LEVEL = 100
_MOST_CELLS = 10_000_000


def draw_sample(factor: Factor, rows: RowSource, indicators: Sequence[int], seed: int) -> Block:
    """An even sample, with more from the small levels among the design's `indicators`."""
    summary = factor.summary
    share, hat = max(_ROWS, _ROWS_A_COLUMN * factor.rank) / summary.n, None
    if indicators and share < 1:
        # A row's leverage on the indicators is about one over the size of its smallest level.
        wanted = min(_ROWS_A_LEVEL, _MOST_CELLS / factor.rank**2)
        hat = factorise(summary, factor.intercept, indicators).inverse * wanted**0.5
    return concatenate(rows.run(partial(_Sampler, share, hat, summary.shift, seed)).blocks)


class _Sampler:
    def __init__(self, share: float, hat: Matrix | None, shift: Vector, seed: int) -> None:
        self.share, self.hat, self.shift, self.seed = share, hat, shift, seed
        self.blocks: list[Block] = []

    def add(self, block: Block) -> None:
        chances = np.zeros(len(block.y))
        if self.hat is not None:
            form = QuadraticForm(self.hat, block.coded)
            for here, tile in tiles(block, self.shift):
                form.of_tile(tile, out=chances[here])
        lots = random_keys(block.rows, self.seed, "robust start") / 2.0**64
        if (drawn := lots <= np.maximum(chances, self.share)).any():
            self.blocks.append(block.take(drawn))

    def merge(self, later: Self) -> None:
        self.blocks += later.blocks
