"""Makes the plan that the files would get as one table, from the evidence of their cells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.design.plan import Plan, make_plan
from fitline.errors import InvalidError
from fitline.streams.batches import Batch, Typing
from fitline.streams.dataset import Dataset
from fitline.streams.evidence import Evidence, Survey
from fitline.tables.table import Column, ColumnRequest, Table, TextColumn

Read = Callable[[Sequence[str], Callable[[], Survey]], Survey]


@dataclass(frozen=True)
class TypedPlan:
    plan: Plan
    typings: tuple[Typing, ...]

    @property
    def names(self) -> list[str]:
        return [typing.request.name for typing in self.typings]

    def frame(self, batch: Batch) -> Frame:
        return Frame.of(batch, batch.typed(self.typings), batch.offset)

    def reads_like(self, other: "TypedPlan") -> bool:
        return (self.plan.formula, self.typings) == (other.plan.formula, other.typings)


class Surveyed(Table):
    """Stands in for all the rows. Asking for a column of which it knows nothing reads them."""

    def __init__(self, dataset: Dataset, read: Read) -> None:
        self.names, self.unnamed = dataset.names, dataset.unnamed
        self.requests: list[ColumnRequest] = []
        self.evidence: dict[str, Evidence] = {}
        self._typings: dict[str, Typing] = {}
        self._notation, self._read = dataset.notation, read

    def plan(self, options: FitOptions) -> TypedPlan:
        plan, columns = make_plan(self, options, self._variety)
        return TypedPlan(plan, tuple(self._typings[name] for name in columns))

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
