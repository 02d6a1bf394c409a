"""The engine's input: a source of row blocks that can be read repeatedly."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fitline.engine.levels import Coded, dense_columns
from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.engine.products import RUN

# A matrix holds one column in each of its rows, and is read with far fewer calls into numpy.
Columns = Sequence[Vector] | Matrix

_TILE_CELLS = 280_000
_BLOCK_CELLS = 3_000_000
_MOST_BLOCK_ROWS = 130_000


@dataclass(frozen=True, slots=True)
class Block:
    """Consecutive usable rows. Often views of the caller's arrays, so never to be written to."""

    rows: Indices  # positions among all the rows as sent, ascending
    columns: Columns  # of the design, less the coded ones
    y: Vector
    weights: Vector | None = None
    coded: tuple[Coded, ...] = ()
    clusters: Indices | None = None
    second_clusters: Indices | None = None
    folds: Indices | None = None
    axis: Vector | None = None  # the only numeric feature, as sent, for plots
    # The rounding error of each power column. Only refinement asks for it.
    remainders: Callable[[], Mapping[int, Vector]] = dict
    # Such a design is singular anyway, and is summarised through its Gram matrix for speed.
    penalised: bool = False
    offset: Vector | None = None  # under a family, where it cannot be taken from `y`
    # For each absorbed factor, each row's level. A negative one stands for the average level.
    absorbed: tuple[Indices, ...] = ()

    @property
    def n_columns(self) -> int:
        return len(self.columns) + sum(len(one.columns) for one in self.coded)

    @property
    def held(self) -> Indices:
        """Which of the design's columns `columns` are."""
        return dense_columns(self.n_columns, self.coded)

    def stacked(self) -> Matrix:
        """The columns, one in each row."""
        return np.array(self.columns, dtype=np.float64).reshape(len(self.columns), len(self.y))

    def design_columns(self, numbers: Sequence[int]) -> Matrix:
        """Those columns, one in each row, even if they are coded."""
        places = self.held.searchsorted(numbers) if self.coded else numbers
        chosen = np.empty((len(numbers), len(self.y)))
        for column, number, place in zip(chosen, map(int, numbers), places, strict=True):
            owner = next((one for one in self.coded if number in one.columns), None)
            column[:] = self.columns[place] if owner is None else owner.column(number)
        return chosen

    def take(self, chosen: Indices | Mask | slice) -> "Block":
        def part(values: Indices | None) -> Indices | None:
            return None if values is None else values[chosen]

        held = self.columns
        return Block(
            rows=self.rows[chosen],
            columns=held[:, chosen] if isinstance(held, np.ndarray) else [c[chosen] for c in held],
            y=self.y[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            coded=tuple(one.take(chosen) for one in self.coded),
            clusters=part(self.clusters),
            second_clusters=part(self.second_clusters),
            folds=part(self.folds),
            axis=None if self.axis is None else self.axis[chosen],
            penalised=self.penalised,
            absorbed=tuple(levels[chosen] for levels in self.absorbed),
            offset=None if self.offset is None else self.offset[chosen],
        )


def concatenate(blocks: list[Block]) -> Block:
    def joined(name: str) -> Indices | None:
        parts = [getattr(block, name) for block in blocks]
        return None if parts[0] is None else np.concatenate(parts)

    weights = [block.weights for block in blocks if block.weights is not None]
    offsets = [block.offset for block in blocks if block.offset is not None]
    return Block(
        rows=np.concatenate([block.rows for block in blocks]),
        columns=list(np.hstack([block.stacked() for block in blocks])),
        y=np.concatenate([block.y for block in blocks]),
        weights=np.concatenate(weights) if weights else None,
        coded=tuple(map(Coded.joined, zip(*(block.coded for block in blocks), strict=True))),
        clusters=joined("clusters"),
        offset=np.concatenate(offsets) if offsets else None,
        second_clusters=joined("second_clusters"),
    )


def as_one_view(columns: Sequence[Vector]) -> Matrix | None:
    """The columns as a matrix, without a copy, if they are evenly spaced in one array."""
    if len(columns) < 2 or columns[0].base is None:
        return None
    first = columns[0]
    alike = all(column.base is first.base and column.strides == first.strides for column in columns)
    steps = {after.ctypes.data - before.ctypes.data for before, after in pairwise(columns)}
    if not alike or len(steps) > 1:
        return None
    return as_strided(first, (len(columns), len(first)), (*steps, *first.strides), writeable=False)


def tile_rows(n_dense_columns: int) -> int:
    """How many rows the engine multiplies at once: few enough to stay in the cache."""
    runs = max(9, min(33, _TILE_CELLS // (n_dense_columns + 2) // RUN))
    return RUN * (runs | 1)  # odd, for the same reason as a run's length


def block_rows(n_dense_columns: int) -> int:
    """Whole tiles, and enough of them that threads seldom wait for each other between calls."""
    tile = tile_rows(n_dense_columns)
    return tile * max(1, min(_MOST_BLOCK_ROWS, _BLOCK_CELLS // (n_dense_columns + 2)) // tile)


class Pass(Protocol):
    """An accumulator over the rows. Partitions are read apart, then merged in order."""

    def add(self, block: Block) -> None: ...

    def merge(self, later: Self) -> None: ...


PassT = TypeVar("PassT", bound=Pass)


class RowSource(Protocol):
    def run(self, start: Callable[[], PassT]) -> PassT:
        """Adds every block, none of them empty, to passes made by `start`, and merges those."""
        ...


def run_pass(start: Callable[[], PassT], blocks: Iterable[Block]) -> PassT:
    gathered = start()
    for block in blocks:
        gathered.add(block)
    return gathered
