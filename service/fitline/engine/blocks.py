"""The engine's input: a source of row blocks that can be read again and again."""

from collections.abc import Callable, Iterable, Iterator, Mapping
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
    """Consecutive usable rows. `x` is column-major, and leaves out a wide category's columns."""

    rows: Indices  # positions among all the rows as sent, ascending
    x: Matrix
    y: Vector
    weights: Vector | None = None
    wide: WideLayout | None = None
    codes: Indices | None = None  # each row's indicator, counted from 1; 0 is the baseline
    clusters: Indices | None = None
    folds: Indices | None = None
    axis: Vector | None = None  # the only numeric feature, as sent, for plots
    # What rounding took from each power column of `x`. Only refinement asks for it.
    remainders: Callable[[], Mapping[int, Vector]] = dict

    @property
    def n_columns(self) -> int:
        return int(self.x.shape[1]) + (self.wide.width if self.wide else 0)

    def take(self, chosen: Indices | Mask | slice) -> "Block":
        def part(values: Indices | None) -> Indices | None:
            return None if values is None else values[chosen]

        return replace(
            self,
            rows=self.rows[chosen],
            x=self.x[chosen],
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
        x=np.concatenate([block.x for block in blocks]),
        y=np.concatenate([block.y for block in blocks]),
        weights=np.concatenate(weights) if weights else None,
        wide=blocks[0].wide,
        codes=joined("codes"),
        clusters=joined("clusters"),
    )


def dense_positions(n_columns: int, wide: WideLayout | None) -> Indices:
    """Which of the design's columns a block holds in `x`."""
    positions = np.arange(n_columns)
    return np.delete(positions, slice(wide.start, wide.start + wide.width)) if wide else positions


def block_rows(n_dense_columns: int) -> int:
    """Tall enough for LAPACK to run well, small enough to stay in the processor's cache."""
    return max(4096, min(32_768, 2**18 // (n_dense_columns + 2) // 1024 * 1024))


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


@dataclass(frozen=True)
class ArraySource:
    """A design matrix that is already in memory."""

    x: Matrix
    y: Vector
    weights: Vector | None = None
    block_size: int | None = None

    def run(self, start: Callable[[], PassT]) -> PassT:
        return run_pass(start, self._blocks())

    def _blocks(self) -> Iterator[Block]:
        whole = Block(np.arange(len(self.y)), self.x, self.y, self.weights)
        size = self.block_size or block_rows(self.x.shape[1])
        for start in range(0, len(self.y), size):
            yield whole.take(slice(start, start + size))
