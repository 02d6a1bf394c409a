"""A body's way to a worker. If one is to spare, it parses a large upload as that arrives."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from fitline.api.body import Body
from fitline.api.intake import Intake
from fitline.settings import Settings
from fitline.workers.head_start import HeadStart
from fitline.workers.lane import Lane, TimeLimit
from fitline.workers.pool import Answerer

T = TypeVar("T")

# A worker hears of an upload each time that it has grown by this much.
STRIDE_BYTES = 2**24


@dataclass(frozen=True, slots=True)
class Delivery:
    body: Body
    lane: Lane
    head_start: HeadStart | None

    async def run(
        self,
        task: Callable[[Body], T],
        answer: Answerer,
        limit: TimeLimit | None = None,
        on_start: Callable[[], None] = lambda: None,
    ) -> T:
        work = partial(_on_body, task, self.body)
        return await self.lane.run(work, answer, limit, on_start, self.head_start)


@asynccontextmanager
async def delivered(intake: Intake, lane: Lane, settings: Settings) -> AsyncIterator[Delivery]:
    head_start: HeadStart | None = None
    told = 0

    def follow(path: Path, size: int) -> None:
        nonlocal head_start, told
        if size - told < STRIDE_BYTES:
            return
        told = size
        if head_start is None and lane.can_spare_a_worker():
            begin = partial(_begin, path, intake.declared_size(), int(settings.max_file_size))
            head_start = held.enter_context(lane.head_start(begin))
        if head_start:
            head_start.tell(size)

    with lane.place(), ExitStack() as held:
        async with intake.spooled(follow) as body:
            yield Delivery(body, lane, head_start)


def _begin(path: Path, expected: int, max_bytes: int, sizes: Iterator[int]) -> object:
    from fitline.tables.csv_arriving import begin_reading  # The server does without polars.

    return begin_reading(path, sizes, expected, max_bytes)


def _on_body(task: Callable[[Body], T], body: Body, begun: Any = None) -> T:
    return task(replace(body, begun=begun))
