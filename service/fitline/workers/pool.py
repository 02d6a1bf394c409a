"""Worker processes, each on pipes of its own.

Pools that share one queue and its locks among workers break when a worker is killed while idle or
holding a lock. Here nothing is shared, so any worker can be killed at any time.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from operator import attrgetter
from typing import Any, TypeVar, cast
from weakref import WeakSet

from fitline import memory
from fitline.errors import FitlineError, UnavailableError
from fitline.memory import OutOfMemoryError
from fitline.workers.process import Worker, WorkerLostError
from fitline.workers.protocol import Outcome, Question

T = TypeVar("T")
Answerer = Callable[[Any], Awaitable[object]]

# Cancelled work may run until it is this old, since replacing its worker would cost more.
_GRACE_SECONDS = 0.5
_MEMORY_LOOK_SECONDS = 0.02
_MEMORY_RETRIES = 3
_ROOM_FOR_A_SPARE = 2**28
# Work that has taken less than this is not why memory has run out.
_LEAST_GROWTH = 2**25


class Pool:
    """Starts workers as they are needed, and keeps a warm spare while it has fewer than `size`.

    Urgent work goes first, and the first worker to do some is kept for it, so that it never waits
    for a process to start because other work took or killed them all.
    """

    def __init__(self, size: int, preload: Sequence[str] = (), niceness: int = 0) -> None:
        self._size = size
        self._preload = preload
        self._niceness = niceness
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._busy: dict[Worker, asyncio.Task[Outcome]] = {}
        self._too_large: WeakSet[Worker] = WeakSet()
        self._kept: Worker | None = None
        self._urgent_waiting = 0
        self._dying: set[asyncio.Future[None]] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._watchers: list[asyncio.Task[None]] = []
        self.lost = 0

    async def start(self) -> None:
        self._add_worker()
        if self._size > 1 and memory.limiting_cgroup() is None:
            self._add_worker()  # The spare, which would otherwise slow the first requests.
        await asyncio.wait(self._starting)
        self._idle.append(await self._take(urgent=False))
        self._watchers.append(asyncio.create_task(self._watch_idle()))
        if group := memory.limiting_cgroup():
            self._watchers.append(asyncio.create_task(self._watch_memory(group)))

    async def close(self) -> None:
        self._size = 0  # No more spares.
        tasks = [*self._starting, *self._watchers]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for worker in list(self._workers):
            self._discard(worker)
        await asyncio.gather(*self._dying)

    async def run(
        self, task: Callable[[], T], answer: Answerer | None = None, *, urgent: bool = False
    ) -> T:
        """Runs a picklable task. Cancelling the call stops it, if need be by killing its worker.

        A task that lacks memory runs again, once other workers have given enough of it back.
        """
        for _ in range(_MEMORY_RETRIES):
            try:
                return await self._run_once(task, answer, urgent)
            except OutOfMemoryError as refusal:
                if not await self._free_memory(refusal.extra["bytes_short"]):
                    raise
        return await self._run_once(task, answer, urgent)

    async def _run_once(self, task: Callable[[], T], answer: Answerer | None, urgent: bool) -> T:
        worker = await self._take(urgent=urgent)
        self._keep_spare()
        loop = asyncio.get_running_loop()
        grace_ends = loop.time() + _GRACE_SECONDS
        work = self._busy[worker] = loop.create_task(self._run_on(worker, task, answer))
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            loop.call_at(grace_ends, work.cancel)
            await asyncio.gather(work, return_exceptions=True)
            raise
        return cast(T, work.result().unwrap())

    async def _run_on(self, worker: Worker, task: object, answer: Answerer | None) -> Outcome:
        try:
            outcome = await _converse(worker, task, answer)
        except WorkerLostError:
            self._replace(worker)
            if worker in self._too_large:
                raise _stopped_for_memory() from None
            self.lost += 1
            raise UnavailableError(
                "worker_lost",
                "The process working on this request was killed, perhaps for want of memory. "
                "Nothing was stored. Try again, with fewer rows or terms if it recurs.",
            ) from None
        except BaseException:
            self._replace(worker)
            raise
        finally:
            del self._busy[worker]
        self._idle.append(worker)
        return outcome

    async def _free_memory(self, size: int) -> bool:
        """Waits for running work, or else ends idle workers, if that could free so many bytes."""
        # The task will need a worker again, and the pool a spare.
        spare = sum(w.bytes_held if i > 1 else w.growth for i, w in enumerate(self._idle))
        if spare >= size:
            await self._end_idle()
        elif self._busy and spare + sum(worker.growth for worker in self._busy) >= size:
            await asyncio.wait([self._busy[max(self._busy, key=attrgetter("growth"))]])
        else:
            return False
        return True

    async def _watch_memory(self, group: memory.Cgroup) -> None:
        """Estimates can be low, so the largest work is stopped before the kernel stops it all."""
        while True:
            await asyncio.sleep(_MEMORY_LOOK_SECONDS)
            if not self._busy or group.free() >= 0:
                continue
            largest = max(self._busy, key=attrgetter("growth"))
            if largest.growth < _LEAST_GROWTH:
                continue
            if self._idle:
                await self._end_idle()
            else:
                self._too_large.add(largest)
                await asyncio.wait([largest.kill()])

    async def _end_idle(self) -> None:
        for worker in list(self._idle):
            self._discard(worker)
        await asyncio.wait(self._dying)

    async def _take(self, *, urgent: bool) -> Worker:
        self._urgent_waiting += urgent
        try:
            while (worker := self._choose_idle(urgent)) is None:
                starting = self._starting or {self._add_worker()}
                done, _ = await asyncio.wait(starting, timeout=0.02)
                if any(task.exception() for task in done):
                    raise UnavailableError(
                        "no_worker", "The service could not start a worker process. Try again."
                    )
        finally:
            self._urgent_waiting -= urgent
        self._idle.remove(worker)
        if urgent and self._kept is None:
            self._kept = worker
        return worker

    async def _watch_idle(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._discard_dead()

    def _discard_dead(self) -> None:
        for worker in [worker for worker in self._idle if not worker.alive]:
            self._discard(worker)

    def _choose_idle(self, urgent: bool) -> Worker | None:
        self._discard_dead()
        if urgent and self._kept in self._idle:
            return self._kept
        # The last to have worked has the most loaded already.
        others = [worker for worker in self._idle if worker is not self._kept]
        return others[-1] if len(others) > (0 if urgent else self._urgent_waiting) else None

    def _keep_spare(self) -> None:
        if not self._idle and not self._starting and len(self._workers) < self._size:
            group = memory.limiting_cgroup()
            if group is None or group.free() > _ROOM_FOR_A_SPARE:
                self._add_worker()

    def _replace(self, worker: Worker) -> None:
        self._discard(worker)
        self._keep_spare()

    def _discard(self, worker: Worker) -> None:
        gone = worker.kill()
        self._dying.add(gone)
        gone.add_done_callback(self._dying.discard)
        self._workers.discard(worker)
        if worker in self._idle:
            self._idle.remove(worker)
        if worker is self._kept:
            self._kept = None

    def _add_worker(self) -> asyncio.Task[None]:
        task = asyncio.create_task(self._spawn())
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)
        return task

    async def _spawn(self) -> None:
        worker = Worker()
        self._workers.add(worker)
        try:
            await worker.start(self._preload, self._niceness)
        except BaseException:
            self._discard(worker)
            raise
        self._idle.insert(0, worker)


def _stopped_for_memory() -> OutOfMemoryError:
    return OutOfMemoryError(
        "out_of_memory",
        "This request was stopped as it reached the service's memory limit. Send fewer rows or "
        "terms, or raise the limit.",
        {"bytes_short": _LEAST_GROWTH},
    )


async def _converse(worker: Worker, task: object, answer: Answerer | None) -> Outcome:
    message = await worker.exchange(task)
    while isinstance(message, Question):
        assert answer is not None, "a task that asks needs an `answer`"
        try:
            reply = Outcome(await answer(message.value))
        except FitlineError as error:
            reply = Outcome(error=error)
        message = await worker.exchange(reply)
    return cast(Outcome, message)
