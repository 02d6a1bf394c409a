"""Progress through rows that are in memory."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Generic, Self

from fitline.design.encoding import DesignSource
from fitline.design.spec import DesignSpec
from fitline.engine.blocks import Block, PassT
from fitline.engine.solution import Progress


@dataclass(frozen=True)
class CountedSource:
    """The same rows, with each pass over them reported."""

    source: DesignSource
    n_rows: int
    progress: Progress
    passes: Iterator[int] = field(default_factory=lambda: count(1))

    @property
    def spec(self) -> DesignSpec:
        return self.source.spec

    def under(self, spec: DesignSpec) -> Self:
        return replace(self, source=self.source.under(spec))

    def run(self, start: Callable[[], PassT]) -> PassT:
        stage, done, turn = f"rows read in pass {next(self.passes)}", 0, threading.Lock()

        def tick(rows: int) -> None:
            nonlocal done
            with turn:
                done += rows
                self.progress(stage, done, self.n_rows)

        tick(0)
        return self.source.run(lambda: _CountedPass(start(), tick)).gathered


@dataclass(frozen=True)
class _CountedPass(Generic[PassT]):
    gathered: PassT
    tick: Callable[[int], None]

    def add(self, block: Block) -> None:
        self.gathered.add(block)
        self.tick(len(block.y))

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)
