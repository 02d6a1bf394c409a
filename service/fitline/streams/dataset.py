"""Files as a dataset. Its plan is the one that all their rows would get as one table."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

from fitline.contract.options import FitOptions
from fitline.design.dataset import G, Partitions, U
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps, check_excluded, excluded_rows
from fitline.design.plan import Plan, make_plan
from fitline.design.splits import Lots, Part
from fitline.engine.solution import Progress
from fitline.errors import InvalidError, TooLargeError
from fitline.streams.batches import Batch, Typing
from fitline.streams.evidence import ColumnEvidence, Survey
from fitline.streams.files import File
from fitline.streams.reader import FileReader, Runner, Steps
from fitline.tables.table import Column, ColumnRequest, Table, TextColumn

Read = Callable[[Sequence[str], Callable[[], Survey]], Survey]


class FileDataset:
    in_memory = False

    def __init__(
        self, files: Sequence[File], options: FitOptions, runner: Runner, progress: Progress
    ) -> None:
        self._options, self._reader = options, FileReader(files, options, runner, progress)
        if excluded := excluded_rows(options):
            check_excluded(excluded, self._reader.count_rows(), len(excluded))
            self._reader.excluded = excluded

    def survey(self, start: Callable[[Plan], G]) -> tuple[Plan, G]:
        """One pass serves for the types and for the gatherer, if the first batch's types hold."""
        reader, draft, gathered = self._reader, None, None
        sketch, whole = _Surveyed(reader, reader.peek), _Surveyed(reader, reader.run)
        with suppress(InvalidError):  # Later rows may settle what the first leave open.
            draft = sketch.plan(self._options)
        if draft:
            both = partial(_FirstPass, whole.survey(sketch.requests), draft, start)
            first = reader.run([request.name for request in sketch.requests], both)
            whole.evidence, gathered = first.survey.evidence, first.gathered
        else:
            whole.gather(sketch.requests, skim=True)
        typed = self._typed = whole.plan(self._options)
        if gathered is None or draft is None or not typed.reads_like(draft):
            gathered = reader.run(typed.names, partial(start, typed.plan), (typed.usable,))
        return replace(typed.plan, warnings=reader.warnings), gathered

    def parts(self, lots: Lots | None) -> Partitions[Part]:
        return _Batches(self._reader, self._typed.names, lots, (self._typed.part,))


@dataclass(frozen=True)
class _TypedPlan:
    plan: Plan
    typings: tuple[Typing, ...]

    @property
    def names(self) -> list[str]:
        return [typing.request.name for typing in self.typings]

    def usable(self, batch: Batch) -> tuple[Frame, Gaps]:
        return self.plan.usable(Frame.of(batch, batch.typed(self.typings), batch.offset))

    def part(self, batch: Batch) -> Part:
        return Part(self.usable(batch)[0], batch.lots)

    def reads_like(self, other: Self) -> bool:
        return (self.plan.formula, self.typings) == (other.plan.formula, other.typings)


@dataclass(frozen=True)
class _Batches:
    """Every pass reads the files and takes the steps again."""

    reader: FileReader
    names: Sequence[str]
    lots: Lots | None
    steps: Steps

    def map(self, step: Callable[[Any], U]) -> Partitions[U]:
        return replace(self, steps=(*self.steps, step))

    def run(self, start: Callable[[], G]) -> G:
        return self.reader.run(self.names, start, self.steps, self.lots)


class _FirstPass(Generic[G]):
    """Surveys the types while it gathers under a draft plan. An error only drops the gatherer:
    if the draft was right, the next pass raises it again."""

    def __init__(
        self, survey: Callable[[], Survey], draft: _TypedPlan, start: Callable[[Plan], G]
    ) -> None:
        self.survey, self.draft = survey(), draft
        self.gathered: G | None = start(draft.plan)

    def add(self, batch: Batch) -> None:
        self.survey.add(batch)
        self._try(lambda gathered: gathered.add(self.draft.usable(batch)))

    def merge(self, later: Self) -> None:
        self.survey.merge(later.survey)
        if (other := later.gathered) is None:
            self.gathered = None
        else:
            self._try(lambda gathered: gathered.merge(other))

    def _try(self, step: Callable[[G], None]) -> None:
        try:
            if self.gathered is not None:
                step(self.gathered)
        except (InvalidError, TooLargeError):
            self.gathered = None


class _Surveyed(Table):
    """Stands in for all the rows. Asking for a column of which it knows nothing reads them."""

    def __init__(self, reader: FileReader, read: Read) -> None:
        self.names, self.unnamed = reader.names, reader.unnamed
        self.requests: list[ColumnRequest] = []
        self.evidence: dict[str, ColumnEvidence] = {}
        self._typings: dict[str, Typing] = {}
        self._notation, self._read = reader.notation, read

    def plan(self, options: FitOptions) -> _TypedPlan:
        plan, columns = make_plan(self, options, self._variety)
        return _TypedPlan(plan, tuple(self._typings[name] for name in columns))

    def survey(self, requests: Sequence[ColumnRequest], skim: bool = True) -> Callable[[], Survey]:
        return partial(Survey, requests, self._notation.decimal, skim)

    def read(self, requests: Sequence[ColumnRequest]) -> list[Column]:
        self.requests += requests
        self.gather([one for one in requests if one.name not in self.evidence], skim=True)
        columns = {request.name: self._judge(request) for request in requests}
        # Numbers that turn out to be levels count by their spelling, which skimming did not see.
        if again := [request for request in requests if self._is_doubtful(request.name)]:
            self.gather(again, skim=False)
            columns |= {request.name: self._judge(request) for request in again}
        return list(columns.values())

    def place(self, row: int, name: str) -> str:
        return self.evidence[name].place(row, name)

    def gather(self, requests: Sequence[ColumnRequest], *, skim: bool) -> None:
        if requests:
            names = [request.name for request in requests]
            self.evidence |= self._read(names, self.survey(requests, skim)).evidence

    def _judge(self, request: ColumnRequest) -> Column:
        evidence = self.evidence[request.name]
        if not evidence.witnesses:
            raise InvalidError("no_rows", "There are no rows to fit: the files hold none.")
        column, self._typings[request.name] = evidence.judge(request, self._notation)
        return column

    def _is_doubtful(self, name: str) -> bool:
        kind = self._typings[name].request.kind
        return self.evidence[name].skimmed and kind in ("text", "boolean")

    def _variety(self, name: str, column: TextColumn) -> tuple[int, int, int]:
        return self.evidence[name].variety(column)
