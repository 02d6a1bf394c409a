"""Encoded partitions, as the engine's source of blocks."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Generic, Self

from fitline.design.dataset import OnePartition, Partitions
from fitline.design.encoding import Encoded, TooSmall
from fitline.design.spec import DesignSpec
from fitline.design.splits import Split
from fitline.engine.blocks import Block, PassT
from fitline.engine.solution import Progress


@dataclass(frozen=True)
class DesignRows:
    spec: DesignSpec
    partitions: Partitions[Encoded]
    progress: Progress | None  # for rows in memory; files report their own
    passes: Iterator[int] = field(default_factory=lambda: count(1))

    def under(self, spec: DesignSpec) -> Self:
        """The same rows, for a spec that has only some of the terms."""
        if spec is self.spec:
            return self
        return replace(self, spec=spec, partitions=self.partitions.map(partial(replace, spec=spec)))

    def training(self, split: Split, fold: int) -> Self:
        """The rows that the fit for this fold of `cv` may see."""
        return replace(self, partitions=self.partitions.map(partial(_training, split, fold)))

    def run(self, start: Callable[[], PassT]) -> PassT:
        if not isinstance(self.partitions, OnePartition):
            return self.partitions.run(partial(BlockPass, start)).result()
        # A lone partition has the cores to itself, so it is read in threads.
        encoded: Encoded = self.partitions.part
        _refuse_too_small(encoded.too_small)
        if (progress := self.progress) is None:
            return encoded.run(start)
        stage, done, turn = f"rows read in pass {next(self.passes)}", 0, threading.Lock()

        def tick(rows: int) -> None:
            nonlocal done
            with turn:
                done += rows
                progress(stage, done, len(encoded))

        tick(0)
        return encoded.run(lambda: _CountedPass(start(), tick)).gathered


class BlockPass(Generic[PassT]):
    """Shows each partition's blocks to one of the engine's passes."""

    def __init__(self, start: Callable[[], PassT]) -> None:
        self._gathered = start()
        self._too_small: TooSmall | None = None  # in all the rows so far

    def add(self, encoded: Encoded) -> None:
        for block in encoded.blocks():
            self._gathered.add(block)
        self._narrow(encoded.too_small if len(encoded) else None)

    def merge(self, later: Self) -> None:
        self._gathered.merge(later._gathered)
        self._narrow(later._too_small)

    def _narrow(self, later: TooSmall | None) -> None:
        if later is not None:
            earlier = later if self._too_small is None else self._too_small
            self._too_small = {c: why or later[c] for c, why in earlier.items() if c in later}

    def result(self) -> PassT:
        _refuse_too_small(self._too_small or {})
        return self._gathered


@dataclass(frozen=True)
class _CountedPass(Generic[PassT]):
    gathered: PassT
    tick: Callable[[int], None]

    def add(self, block: Block) -> None:
        self.gathered.add(block)
        self.tick(len(block.y))

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)


def _refuse_too_small(columns: TooSmall) -> None:
    for refusal in filter(None, columns.values()):
        raise refusal


def _training(split: Split, fold: int, encoded: Encoded) -> Encoded:
    assert encoded.folds is not None
    return encoded.where(split.trains(encoded.folds, fold))
