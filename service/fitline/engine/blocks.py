"""The engine's input: a source of row blocks that can be read again and again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

import numpy as np

from fitline.engine.linalg import Indices, Mask, Matrix, Vector


@dataclass(frozen=True, slots=True)
class WideLayout:
    """Design columns `start` to `start + width` are the indicators of one many-level category."""

    start: int
    width: int


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive usable rows. Often views of the caller's arrays, so never to be written to."""

    rows: Indices  # positions among all the rows as sent, ascending
    columns: Sequence[Vector]  # of the design, less a wide category's
    y: Vector
    weights: Vector | None = None
    wide: WideLayout | None = None
    codes: Indices | None = None  # each row's indicator, counted from 1; 0 is the baseline
    clusters: Indices | None = None
    folds: Indices | None = None
    axis: Vector | None = None  # the only numeric feature, as sent, for plots
    # What rounding took from each power column. Only refinement asks for it.
    remainders: Callable[[], Mapping[int, Vector]] = dict

    @property
    def n_columns(self) -> int:
        return len(self.columns) + (self.wide.width if self.wide else 0)

    def stacked(self) -> Matrix:
        """The columns, one in each row."""
        return np.array(self.columns, dtype=np.float64).reshape(len(self.columns), len(self.y))

    def take(self, chosen: Indices | Mask | slice) -> "Block":
        def part(values: Indices | None) -> Indices | None:
            return None if values is None else values[chosen]

        return replace(
            self,
            rows=self.rows[chosen],
            columns=[column[chosen] for column in self.columns],
            y=self.y[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            codes=part(self.codes),
            clusters=part(self.clusters),
            folds=part(self.folds),
            axis=None if self.axis is None else self.axis[chosen],
            remainders=dict,
        )


def concatenate(blocks: list[Block]) -> Block:
    def joined(name: str) -> Indices | None:
        parts = [getattr(block, name) for block in blocks]
        return None if parts[0] is None else np.concatenate(parts)

    weights = [block.weights for block in blocks if block.weights is not None]
    return Block(
        rows=np.concatenate([block.rows for block in blocks]),
        columns=list(np.hstack([block.stacked() for block in blocks])),
        y=np.concatenate([block.y for block in blocks]),
        weights=np.concatenate(weights) if weights else None,
        wide=blocks[0].wide,
        codes=joined("codes"),
        clusters=joined("clusters"),
    )


def dense_positions(n_columns: int, wide: WideLayout | None) -> Indices:
    """Which of the design's columns a block holds."""
    positions = np.arange(n_columns)
    return np.delete(positions, slice(wide.start, wide.start + wide.width)) if wide else positions


def block_rows(n_dense_columns: int) -> int:
    """Tall enough that threads seldom wait for each other between calls into numpy."""
    # The odd rows keep a block's columns from falling on the same cache lines.
    return max(4096, min(65_536, 600_000 // (n_dense_columns + 2) // 4096 * 4096)) - 8


class Pass(Protocol):
    """What one reading of the rows gathers. Partitions are read apart, then merged in order."""

    def add(self, block: Block) -> None: ...

    def merge(self, later: Self) -> None: ...


PassT = TypeVar("PassT", bound=Pass)


class RowSource(Protocol):
    def run(self, start: Callable[[], PassT]) -> PassT:
        """Shows every block, none of them empty, to passes made by `start`, and merges those."""
        ...


def run_pass(start: Callable[[], PassT], blocks: Iterable[Block]) -> PassT:
    gathered = start()
    for block in blocks:
        gathered.add(block)
    return gathered
