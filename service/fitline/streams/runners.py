"""Where partitions are read. Whoever reads them, their results come back in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Generic, Protocol

from fitline.design.dataset import G
from fitline.design.splits import Lots
from fitline.parallel import one_blas_thread
from fitline.streams.batches import Batch, Partition

# Turns a batch into what the gatherer is shown.
Step = Callable[[Batch, Lots | None], Any]
Tick = Callable[[int], None]  # told of each further number of rows read


def as_read(batch: Batch, lots: Lots | None) -> Batch:
    return batch


@dataclass(frozen=True)
class Task(Generic[G]):
    partition: Partition
    offset: int
    lots: Lots | None  # of this partition's rows
    names: Sequence[str]
    step: Step
    start: Callable[[], G]

    @one_blas_thread()
    def run(self, tick: Tick = lambda rows: None) -> tuple[G, int]:
        """What was gathered, and from how many rows."""
        gathered, rows = self.start(), 0
        with self.partition.file.named(), closing(self.partition.batches(self.names)) as batches:
            for batch in batches:
                batch.offset = self.offset + rows
                if batch.n_rows:
                    lots = None if self.lots is None else self.lots[rows : rows + batch.n_rows]
                    gathered.add(self.step(batch, lots))
                rows += batch.n_rows
                tick(batch.n_rows)
        return gathered, rows


class Runner(Protocol):
    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]: ...


class LocalRunner:
    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]:
        return (task.run(tick) for task in tasks)
