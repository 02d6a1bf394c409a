"""Draws the rows that a profile is made from, by their numbers, and with no pass of its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Self

import numpy as np

from fitline.design.dataset import G, OnePartition, Partitions, U
from fitline.design.encoding import Encoded, encode, joined, level_codes
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.splits import Part
from fitline.engine.diagnostics.samples import draw
from fitline.engine.linalg import Indices
from fitline.tables.table import Column, NumberColumn, Table, TextColumn

_SAMPLED_ROWS = 3000


@dataclass(frozen=True)
class Drawn:
    encoded: Encoded
    # The same rows, partition by partition, in the columns of `by` and of absorbed effects.
    keys: list[Frame]


def with_sample(
    training: Partitions[Part], step: Callable[[Part], Encoded], spec: DesignSpec, n: int
) -> tuple[Partitions[Part], Partitions[Encoded], Callable[[], Drawn]]:
    """The rows, the same encoded by `step`, and what gives the sample once either has been read."""
    stride = math.ceil(n / _SAMPLED_ROWS)
    if isinstance(training, OnePartition):
        encoded = step(training.part)
        return training, OnePartition(encoded), partial(_held, training.part, encoded, stride)
    tapped = _Tapped(training, training.map(_twice), partial(_read, spec, stride))
    return tapped, tapped.map(step), tapped.sample


def _held(part: Part, encoded: Encoded, stride: int) -> Drawn:
    frame, drawn = part.frame, draw(encoded.rows, stride)
    keys = _keys(encoded.spec, frame, drawn)
    return Drawn(encoded if stride == 1 else encoded.take(drawn), keys)


def _read(spec: DesignSpec, stride: int, frame: Frame) -> Drawn | None:
    if len(frame) == 0 or len(drawn := draw(frame.rows + frame.offset, stride)) == 0:
        return None
    some = frame.where(np.bincount(drawn, minlength=len(frame)) > 0)
    return Drawn(encode(spec, some, level_codes(spec, some)), _keys(spec, frame, drawn))


class _NoCells(Table):
    """Stands in for a partition's table, which must not travel with its sample."""

    def read(self, requests: Any) -> list[Column]:
        return []


def _keys(spec: DesignSpec, frame: Frame, drawn: Indices) -> list[Frame]:
    def some(cells: Column) -> Column:
        if isinstance(cells, NumberColumn):
            return NumberColumn(cells.values[drawn], cells.kind)
        used, codes = np.unique(np.append(-1, cells.codes[drawn]), return_inverse=True)
        levels = [cells.levels[code] for code in used[1:].tolist()]
        return TextColumn(codes[1:].astype(np.int32) - 1, levels)

    names = [*spec.by, *(name for factor in spec.absorbed for name in factor.columns)]
    columns = {name: some(frame.columns[name]) for name in names}
    return [Frame(_NoCells(), columns, drawn)] if names else []


@dataclass(frozen=True)
class _Tapped:
    """The first pass over these partitions, or over any mapped from them, draws the sample too."""

    plain: Partitions[Any]
    paired: Partitions[tuple[Frame, Any]]
    read: Callable[[Frame], Drawn | None]
    parts: list[Drawn] = field(default_factory=list)

    def map(self, step: Callable[[Any], U]) -> Partitions[U]:
        paired = self.paired.map(partial(_on_second, step))
        return replace(self, plain=self.plain.map(step), paired=paired)

    def run(self, start: Callable[[], G]) -> G:
        if self.parts:
            return self.plain.run(start)
        both = self.paired.run(partial(_Both, start, self.read))
        self.parts.extend(both.parts)
        return both.gathered

    def sample(self) -> Drawn:
        keys = [frame for part in self.parts for frame in part.keys]
        return Drawn(joined([part.encoded for part in self.parts]), keys)


def _twice(part: Part) -> tuple[Frame, Part]:
    return part.frame, part


def _on_second(step: Callable[[Any], U], pair: tuple[Frame, Any]) -> tuple[Frame, U]:
    return pair[0], step(pair[1])


class _Both(Generic[G]):
    def __init__(self, start: Callable[[], G], read: Callable[[Frame], Drawn | None]) -> None:
        self.gathered, self.read = start(), read
        self.parts: list[Drawn] = []

    def add(self, pair: tuple[Frame, Any]) -> None:
        self.gathered.add(pair[1])
        self.parts += filter(None, [self.read(pair[0])])

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)
        self.parts += later.parts
