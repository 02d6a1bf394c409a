"""A worker that prepares for a task while the task's input is still arriving."""

import asyncio
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from typing import Any, TypeVar, cast

from fitline.workers.child import ask
from fitline.workers.pool import Answerer, Pool

T = TypeVar("T")
# Runs in the worker. It is given how much has arrived, again and again, until the task is there.
Prepare = Callable[[Iterator[int]], object]


class _Wish(Enum):
    NEWS = auto()
    TASK = auto()


class HeadStart:
    def __init__(self, pool: Pool, prepare: Prepare) -> None:
        self._pool = pool
        self._arrived = 0
        self._has_news = asyncio.Event()
        self._task: asyncio.Future[object] = asyncio.Future()
        self._answer_task: Answerer | None = None
        self._work = asyncio.create_task(pool.run(partial(_in_worker, prepare), self._answer))

    def tell(self, arrived: int) -> None:
        self._arrived = arrived
        self._has_news.set()

    async def run(self, task: Callable[..., T], answer: Answerer | None) -> T:
        """As `Pool.run`, with what was prepared as the task's argument, unless that is gone."""
        if self._work.done():  # Its worker was lost, or has run a task already.
            return await self._pool.run(task, answer)
        self._answer_task = answer
        self._task.set_result(task)
        self._has_news.set()
        return cast(T, await self._work)

    def close(self) -> None:
        """Kills the worker, unless its task is done."""
        self._work.cancel()

    async def _answer(self, question: Any) -> object:
        if question is _Wish.NEWS:
            await self._has_news.wait()
            self._has_news.clear()
            return None if self._task.done() else self._arrived
        if question is _Wish.TASK:
            return await self._task
        assert self._answer_task is not None, "a task that asks needs an `answer`"
        return await self._answer_task(question)


def _in_worker(prepare: Prepare) -> object:
    prepared = prepare(iter(partial(ask, _Wish.NEWS), None))
    return ask(_Wish.TASK)(prepared)
