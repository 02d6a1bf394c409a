"""Where partitions are read. Whoever reads them, their results come back in order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

from fitline.parallel import one_blas_thread
from fitline.streams.batches import Batch, Partition


class Gatherer(Protocol):
    """As the engine's `Pass`, but shown the batches before they are encoded."""

    def add(self, batch: Batch) -> None: ...

    def merge(self, later: Self) -> None: ...


G = TypeVar("G", bound=Gatherer)
Tick = Callable[[int], None]  # told of each further number of rows read


@dataclass(frozen=True)
class Task(Generic[G]):
    partition: Partition
    offset: int
    names: Sequence[str]
    start: Callable[[], G]

    @one_blas_thread()
    def run(self, tick: Tick = lambda rows: None) -> tuple[G, int]:
        """What was gathered, and from how many rows."""
        gathered, rows = self.start(), 0
        with self.partition.file.named(), closing(self.partition.batches(self.names)) as batches:
            for batch in batches:
                batch.offset = self.offset + rows
                if batch.n_rows:
                    gathered.add(batch)
                rows += batch.n_rows
                tick(batch.n_rows)
        return gathered, rows


class Runner(Protocol):
    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]: ...


class LocalRunner:
    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]:
        return (task.run(tick) for task in tasks)
