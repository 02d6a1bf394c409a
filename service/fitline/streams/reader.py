"""Several files as one table that can be read again and again."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, islice
from typing import Any, Generic, Protocol, Self

from fitline.contract.options import ReadOptions
from fitline.design.dataset import G
from fitline.design.splits import Lots
from fitline.engine.solution import Progress
from fitline.errors import InvalidError, UnsupportedMediaError
from fitline.parallel import one_blas_thread
from fitline.streams.batches import Batch, Opened, Partition
from fitline.streams.csv_files import open_csv
from fitline.streams.files import File
from fitline.streams.parquet import open_parquet
from fitline.tables.faults import refuse_column_names
from fitline.tables.files import SPSS, STATA
from fitline.tables.names import check_width, find
from fitline.tables.types.cells import Cell
from fitline.tables.types.notation import SAMPLE_ROWS, Notation
from fitline.tables.warnings import FileWarning

_PARQUET = re.compile(rb"(?s)PAR[1E].*[\x00-\x08\x15]")
_OTHER_FORMATS = re.compile(
    rb"PK\x03\x04|ARROW1\0\0|\xff{4}|\xd0\xcf\x11\xe0|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ"
    rb'|\s*(\{\s*"|\[\s*[\[{])|%s|%s' % (STATA, SPSS)
)
Steps = tuple[Callable[[Any], Any], ...]  # in turn, they make a batch into what a gatherer adds
Tick = Callable[[int], None]  # told of each further number of rows read


@dataclass(frozen=True)
class Task(Generic[G]):
    partition: Partition
    offset: int
    lots: Lots | None  # of this partition's rows
    names: Sequence[str]
    start: Callable[[], G]
    excluded: Sequence[int] = ()  # numbers among the rows of all the files, in order

    @one_blas_thread()
    def run(self, tick: Tick = lambda rows: None) -> tuple[G, int]:
        """What was gathered, and from how many rows."""
        gathered, rows = self.start(), 0
        with self.partition.file.named(), closing(self.partition.batches(self.names)) as batches:
            for batch in batches:
                batch.offset = self.offset + rows
                batch.lots = None if self.lots is None else self.lots[rows : rows + batch.n_rows]
                batch.excluded = _within(self.excluded, batch)
                if batch.n_rows:
                    gathered.add(batch)
                rows += batch.n_rows
                tick(batch.n_rows)
        return gathered, rows


def _within(rows: Sequence[int], batch: Batch) -> list[int]:
    first, end = (bisect_left(rows, batch.offset + at) for at in (0, batch.n_rows))
    return [row - batch.offset for row in rows[first:end]]


class _Nothing:
    def add(self, batch: Batch) -> None:
        pass

    def merge(self, later: Self) -> None:
        pass


class _Pass(Generic[G]):
    """Takes each batch through the steps to a gatherer, and keeps the warnings of its reading."""

    def __init__(self, start: Callable[[], G], steps: Steps) -> None:
        self.gathered, self._steps = start(), steps
        self.warnings: dict[str, dict[str, Any]] = {}

    def add(self, batch: Batch) -> None:
        self.warnings.update(batch.warnings)
        self.gathered.add(reduce(lambda part, step: step(part), self._steps, batch))

    def merge(self, later: Self) -> None:
        self.gathered.merge(later.gathered)

    def __getstate__(self) -> dict[str, Any]:
        """The steps hold the design, which need not travel back from a worker."""
        return {"gathered": self.gathered, "warnings": self.warnings}


class Runner(Protocol):
    """Where partitions are read. Their results come back in order."""

    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]: ...


class LocalRunner:
    def run(self, tasks: Iterable[Task[G]], tick: Tick) -> Iterator[tuple[G, int]]:
        return (task.run(tick) for task in tasks)


class FileReader:
    def __init__(
        self, files: Sequence[File], options: ReadOptions, runner: Runner, progress: Progress
    ) -> None:
        self.names: list[str] = []
        self.unnamed: frozenset[str] = frozenset()
        self.partitions: list[Partition] = []
        self._runner, self._progress, self._passes = runner, progress, 0
        self._sample: dict[str, list[Cell]] = {}
        self._warned: dict[tuple[str, str | None], dict[str, dict[str, Any]]] = {}
        self._sampled_rows, semicolons = 0, False
        for done, file in enumerate(files):
            progress("files opened", done, len(files))
            with file.named():
                opened = _open(file, options, sampled=self._sampled_rows < SAMPLE_ROWS)
                self._include(opened)
            semicolons |= opened.semicolons
        if not self.partitions:
            raise InvalidError("no_rows", "There are no rows to fit: the files hold none.")
        self.notation = Notation(options, self._sample.values, semicolons)
        self._sizes = [partition.n_rows for partition in self.partitions]
        self.excluded: Sequence[int] = ()

    def count_rows(self) -> int:
        """A CSV file takes a pass to count, after which every row has its number."""
        if None in self._sizes:
            self.run([], _Nothing)
        return sum(filter(None, self._sizes))

    def run(
        self,
        names: Sequence[str],
        start: Callable[[], G],
        steps: Steps = (),
        lots: Lots | None = None,
    ) -> G:
        """One pass over these columns. Each partition's result is merged as it comes."""
        self._passes += 1
        stage, done = f"rows read in pass {self._passes}", 0
        # CSV partitions have no sizes, and so no row numbers, until they have been read once.
        sizes = [size or 0 for size in self._sizes]
        total = None if None in self._sizes else sum(sizes)

        def tick(rows: int) -> None:
            nonlocal done
            done += rows
            self._progress(stage, done, total)

        tick(0)
        begin = partial(_Pass, start, steps)
        whole = begin()
        tasks = (
            Task(
                partition,
                at,
                None if lots is None else lots[at : at + size],
                names,
                begin,
                self.excluded,
            )
            for partition, at, size in zip(
                self.partitions, accumulate([0, *sizes]), sizes, strict=False
            )
        )
        for at, (one, rows) in enumerate(self._runner.run(tasks, tick)):
            whole.merge(one)
            self._sizes[at] = rows
            for kind, facts in one.warnings.items():
                files = self._warned.setdefault((kind, facts.get("encoding")), {})
                files.setdefault(self.partitions[at].file.name, facts)
        return whole.gathered

    @property
    def warnings(self) -> list[FileWarning]:
        """Whole after one pass. The first file with a warning speaks for all that have it."""
        return [
            (kind, {**facts, "file": file, "n_files": len(files)})
            for (kind, _), files in self._warned.items()
            for file, facts in islice(files.items(), 1)
        ]

    def peek(self, names: Sequence[str], start: Callable[[], G]) -> G:
        """As `run`, but here, and on the first batch alone."""
        gathered, first = start(), self.partitions[0]
        with first.file.named(), closing(first.batches(names)) as batches:
            if (batch := next(batches, None)) and batch.n_rows:
                batch.excluded = _within(self.excluded, batch)
                gathered.add(batch)
        return gathered

    def _include(self, opened: Opened) -> None:
        known = set(self.names)
        fresh = (name for name in opened.names if name not in known)
        self.names += [name for name in fresh if not known or find(name, self.names) is None]
        check_width(len(self.names))
        self.unnamed |= opened.unnamed
        self.partitions += opened.partitions
        if (wanted := SAMPLE_ROWS - self._sampled_rows) > 0:
            for name, cells in opened.sample.items():
                self._sample.setdefault(name, []).extend(cells[:wanted])
            counted = sum(partition.n_rows or 0 for partition in opened.partitions)
            self._sampled_rows += counted or max(map(len, opened.sample.values()), default=0)


def _open(file: File, options: ReadOptions, *, sampled: bool) -> Opened:
    with file.open() as stream:
        start = stream.read(256)
    if _PARQUET.match(start):
        refuse_column_names(options, "Parquet")
        return open_parquet(file, sampled=sampled)
    if _OTHER_FORMATS.match(start):
        raise UnsupportedMediaError(
            "unsupported_file",
            "Only Parquet and CSV files, plain or gzip, can be streamed. Convert this one, or "
            "use a pattern that passes it by.",
        )
    return open_csv(file, options)
