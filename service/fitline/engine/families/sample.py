"""A bounded sample of the rows, held in memory: to start a fit from, and to tune its penalty."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, PassT, RowSource, concatenate, run_pass
from fitline.engine.diagnostics.samples import draw

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 30_000, 2_000, 10_000_000


@dataclass(frozen=True)
class HeldRows:
    block: Block

    def run(self, start: Callable[[], PassT]) -> PassT:
        return run_pass(start, [self.block])


def stride_for(n: int, n_dense_columns: int) -> int:
    size = max(_FEWEST_ROWS, min(_MOST_ROWS, _MOST_CELLS // (n_dense_columns + 1)))
    return math.ceil(n / size)


def draw_rows(rows: RowSource, stride: int) -> Block:
    blocks = rows.run(partial(_Drawn, stride)).blocks
    folds = [block.folds for block in blocks if block.folds is not None]
    joined = concatenate(blocks)
    return replace(
        joined,
        columns=joined.stacked(),
        folds=np.concatenate(folds) if folds else None,
        penalised=blocks[0].penalised,
    )


class _Drawn:
    def __init__(self, stride: int) -> None:
        self.stride = stride
        self.blocks: list[Block] = []

    def add(self, block: Block) -> None:
        self.blocks.append(block.take(draw(block.rows, self.stride)))

    def merge(self, later: Self) -> None:
        self.blocks += later.blocks
