"""Rows in partitions that can be read again. A table in memory is a dataset of one partition."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self, TypeVar

from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.design.gaps import check_excluded, excluded_rows
from fitline.design.plan import Plan, make_plan
from fitline.design.splits import Lots, Part
from fitline.errors import InvalidError
from fitline.tables.table import Table

T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K")
T_co = TypeVar("T_co", covariant=True)


class Gatherer(Protocol):
    """One pass. Partitions are shown to gatherers of their own, which are then merged in order."""

    def add(self, part: Any, /) -> None: ...

    def merge(self, later: Self, /) -> None: ...


G = TypeVar("G", bound=Gatherer)


class Partitions(Protocol[T_co]):
    """Steps and gatherers must be picklable, since they may run on a cluster."""

    def map(self, step: Callable[[T_co], U]) -> "Partitions[U]": ...

    def run(self, start: Callable[[], G]) -> G: ...


def add_up(parts: Partitions[T], measure: Callable[[T], Mapping[K, U]]) -> dict[K, U]:
    """One pass that sums what `measure` finds in each partition, key by key, with `+`."""
    return parts.map(measure).run(_Sums).sums


class _Sums:
    def __init__(self) -> None:
        self.sums: dict[Any, Any] = {}

    def add(self, part: Mapping[Any, Any]) -> None:
        for key, more in part.items():
            self.sums[key] = self.sums[key] + more if key in self.sums else more

    def merge(self, later: Self) -> None:
        self.add(later.sums)


class Dataset(Protocol):
    in_memory: bool

    def survey(self, start: Callable[[Plan], G]) -> tuple[Plan, G]:
        """The first pass. It settles the plan, and shows each result of `Plan.usable`."""
        ...

    def parts(self, lots: Lots | None) -> Partitions[Part]:
        """After the survey: the usable rows, each partition with its slice of `lots`."""
        ...


@dataclass(frozen=True)
class OnePartition(Partitions[T]):
    """Each step is taken at once, and not again in every pass."""

    part: T

    def map(self, step: Callable[[T], U]) -> Partitions[U]:
        return OnePartition(step(self.part))

    def run(self, start: Callable[[], G]) -> G:
        gathered = start()
        gathered.add(self.part)
        return gathered


class TableDataset:
    in_memory = True

    def __init__(self, plan: Plan, frame: Frame) -> None:
        self._plan, self._usable = plan, plan.usable(frame)

    @classmethod
    def of(cls, table: Table, options: FitOptions, positions: tuple[str, ...] = ()) -> Self:
        if table.n_rows == len(table.empty_rows):
            raise InvalidError("no_rows", "There are no rows to fit. Send at least one.")
        excluded = excluded_rows(options)
        check_excluded(excluded, table.n_rows, len({*excluded, *table.empty_rows}))
        plan, columns = make_plan(table, options, excluded=excluded)
        return cls(replace(plan, positions=positions), Frame.of(table, columns))

    def survey(self, start: Callable[[Plan], G]) -> tuple[Plan, G]:
        return self._plan, OnePartition(self._usable).run(lambda: start(self._plan))

    def parts(self, lots: Lots | None) -> Partitions[Part]:
        return OnePartition(Part(self._usable[0], lots))
