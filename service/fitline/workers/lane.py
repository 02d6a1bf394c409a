"""Limits on one kind of work: how much runs, how much waits, and for how long it may run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, TypeVar

from fitline.errors import InvalidError, UnavailableError
from fitline.workers.pool import Answerer, Pool

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class TimeLimit:
    seconds: float
    setting: Literal["FIT", "JOB"] = "FIT"


class Lane:
    def __init__(
        self, pool: Pool, *, running: int, queued: int, seconds: float, urgent: bool = False
    ) -> None:
        self._pool = pool
        self._urgent = urgent
        self._slots = asyncio.Semaphore(running)
        self._places = running + queued
        self.limit = TimeLimit(seconds)
        self.admitted = 0
        self.running = 0

    def check_room(self) -> None:
        if self.admitted >= self._places:
            raise UnavailableError(
                "busy",
                f"The service already has {self._places} such requests running or waiting. "
                "Try again shortly.",
            )

    @contextmanager
    def admit(self) -> Iterator[None]:
        """Holds a place in the queue, or raises."""
        self.check_room()
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def run(
        self,
        task: Callable[[], T],
        answer: Answerer | None = None,
        limit: TimeLimit | None = None,
        on_start: Callable[[], None] = lambda: None,
    ) -> T:
        limit = limit or self.limit
        async with self._slots:
            on_start()
            self.running += 1
            try:
                async with asyncio.timeout(limit.seconds):
                    return await self._pool.run(task, answer, urgent=self._urgent)
            except TimeoutError:
                raise InvalidError(
                    "time_limit",
                    f"The work was stopped at the limit of {limit.seconds:g} seconds. Ask for "
                    "fewer rows, terms, folds or epochs, or raise "
                    f"FITLINE_MAX_{limit.setting}_SECONDS.",
                ) from None
            finally:
                self.running -= 1
