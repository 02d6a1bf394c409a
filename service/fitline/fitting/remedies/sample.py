"""Keeps the variables of the rows that the checks sample, for a remedy to make terms of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Self

from fitline.design.dataset import OnePartition
from fitline.design.encoding import Encoded, joined
from fitline.engine.blocks import PassT
from fitline.engine.diagnostics.samples import RUN_LENGTH, draw, positions_of
from fitline.engine.linalg import Indices
from fitline.fitting.design_rows import BlockPass, DesignRows


@dataclass(frozen=True)
class Sampling(DesignRows):
    """Rows that keep a sample as they are read, so that files are not read again for it."""

    stride: int = 1
    _kept: list[Encoded] = field(default_factory=list)

    @classmethod
    def of(cls, rows: DesignRows, stride: int) -> Self:
        return cls(**vars(rows), stride=stride)

    def run(self, start: Callable[[], PassT]) -> PassT:
        if isinstance(self.partitions, OnePartition):
            return super().run(start)
        both = self.partitions.run(partial(_Both, start, self.stride))
        self._kept[:] = both.kept
        return both.blocks.result()

    def at(self, rows: Indices) -> Encoded:
        """After a pass: the sampled rows of these numbers."""
        whole = isinstance(self.partitions, OnePartition) and self.partitions.part
        return at_rows(whole or joined(self._kept), rows)


def at_rows(encoded: Encoded, rows: Indices) -> Encoded:
    return encoded if len(encoded) == len(rows) else encoded.take(positions_of(encoded.rows, rows))


class _Both(Generic[PassT]):
    def __init__(self, start: Callable[[], PassT], stride: int) -> None:
        self.blocks, self.stride = BlockPass(start), stride
        self.kept: list[Encoded] = []

    def add(self, encoded: Encoded) -> None:
        self.blocks.add(encoded)
        if len(encoded) and len(drawn := draw(encoded.rows, self.stride, RUN_LENGTH)):
            self.kept.append(encoded.take(drawn))

    def merge(self, later: Self) -> None:
        self.blocks.merge(later.blocks)
        self.kept += later.kept
