"""Limits on one kind of work: how much runs, how much waits, and for how long it may run."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from fitline.errors import InvalidError, UnavailableError
from fitline.workers.pool import Answerer, Pool

T = TypeVar("T")


class Lane:
    def __init__(self, pool: Pool, *, running: int, queued: int, seconds: float) -> None:
        self._pool = pool
        self._slots = asyncio.Semaphore(running)
        self._places = running + queued
        self._seconds = seconds
        self.admitted = 0
        self.running = 0

    @contextmanager
    def place(self) -> Iterator[None]:
        """Held from before a body is read, so that a refusal is quick and uploads are bounded."""
        if self.admitted >= self._places:
            raise UnavailableError(
                "busy",
                f"The service already has {self._places} such requests running or waiting. "
                "Try again shortly.",
            )
        self.admitted += 1
        try:
            yield
        finally:
            self.admitted -= 1

    async def run(self, task: Callable[[], T], answer: Answerer | None = None) -> T:
        async with self._slots:
            self.running += 1
            try:
                async with asyncio.timeout(self._seconds):
                    return await self._pool.run(task, answer)
            except TimeoutError:
                raise InvalidError(
                    "time_limit",
                    f"The work was stopped at the limit of {self._seconds:g} seconds. Ask for "
                    "fewer rows, terms, folds or epochs, or raise FITLINE_MAX_FIT_SECONDS.",
                ) from None
            finally:
                self.running -= 1
