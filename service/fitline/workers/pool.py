"""Worker processes, each on pipes of its own.

Pools that share one queue and its locks among workers break when a worker is killed while idle or
holding a lock. Here nothing is shared, so any worker can be killed at any time.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from fitline.errors import FitlineError, UnavailableError
from fitline.workers.protocol import HEADER, ONE_BLAS_THREAD, Outcome, Question, frame

T = TypeVar("T")
Answerer = Callable[[Any], Awaitable[object]]

# Virtual machines hand idle huge pages back to their host, and take five times as long to fill one.
_SMALL_PAGES = {"NUMPY_MADVISE_HUGEPAGE": "0"}


class _Worker:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self.process = process
        self._stdin = process.stdin
        self._stdout = process.stdout

    @property
    def alive(self) -> bool:
        return self.process.returncode is None and not self._stdout.at_eof()

    def send(self, message: object) -> None:
        if self._stdin.is_closing():
            raise BrokenPipeError
        self._stdin.writelines(frame(message))

    async def receive(self) -> Any:
        (size,) = HEADER.unpack(await self._stdout.readexactly(HEADER.size))
        return pickle.loads(await self._stdout.readexactly(size))

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
        self._stdin.close()


class Pool:
    """Starts workers as they are needed, and keeps a warm spare while it has fewer than `size`."""

    def __init__(self, size: int, preload: Sequence[str] = ()) -> None:
        self._size = size
        self._preload = preload
        self._workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._dying: list[_Worker] = []
        self._starting: set[asyncio.Task[None]] = set()
        self.lost = 0

    async def start(self) -> None:
        self._idle.append(await self._take(spare=False))

    async def close(self) -> None:
        self._size = 0  # No more spares.
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        for worker in list(self._workers):
            self._discard(worker)
        await asyncio.gather(*(worker.process.wait() for worker in self._dying))

    async def run(self, task: Callable[[], T], answer: Answerer | None = None) -> T:
        """Runs a picklable task. Cancelling the call kills its worker."""
        worker = await self._take(spare=True)
        try:
            outcome = await _exchange(worker, task, answer)
        except (asyncio.IncompleteReadError, ConnectionError):
            self.lost += 1
            self._replace(worker)
            raise UnavailableError(
                "worker_lost",
                "The process working on this request was killed, perhaps for want of memory. "
                "Nothing was stored. Try again, with fewer rows or terms if it recurs.",
            ) from None
        except BaseException:
            self._replace(worker)
            raise
        self._idle.append(worker)
        return cast(T, outcome.unwrap())

    async def _take(self, *, spare: bool) -> _Worker:
        while True:
            while self._idle:
                worker = self._idle.pop()
                if worker.alive:
                    if spare:
                        self._keep_spare()
                    return worker
                self._discard(worker)
            starting = self._starting or {self._add_worker()}
            done, _ = await asyncio.wait(starting, timeout=0.02)
            if not self._idle and any(task.exception() for task in done):
                raise UnavailableError(
                    "no_worker", "The service could not start a worker process. Try again."
                )

    def _keep_spare(self) -> None:
        if not self._idle and not self._starting and len(self._workers) < self._size:
            self._add_worker()

    def _replace(self, worker: _Worker) -> None:
        self._discard(worker)
        self._keep_spare()

    def _discard(self, worker: _Worker) -> None:
        worker.kill()
        self._workers.discard(worker)
        self._dying = [w for w in (*self._dying, worker) if w.process.returncode is None]

    def _add_worker(self) -> asyncio.Task[None]:
        task = asyncio.create_task(self._spawn())
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)
        return task

    async def _spawn(self) -> None:
        process = await asyncio.create_subprocess_exec(
            # -P keeps the current folder, which may hold anything, off the import path.
            *(sys.executable, "-P", "-m", "fitline.workers", *self._preload),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            # Rust's backtrace printer deadlocks when the panic came from a lack of memory.
            env=ONE_BLAS_THREAD | _SMALL_PAGES | dict(os.environ) | {"RUST_BACKTRACE": "0"},
            limit=2**22,
        )
        worker = _Worker(process)
        self._workers.add(worker)
        try:
            await worker.receive()
        except asyncio.IncompleteReadError:
            self._discard(worker)
            raise
        self._idle.append(worker)


async def _exchange(worker: _Worker, task: object, answer: Answerer | None) -> Outcome:
    worker.send(task)
    while isinstance(message := await worker.receive(), Question):
        assert answer is not None, "a task that asks needs an `answer`"
        try:
            worker.send(Outcome(await answer(message.value)))
        except FitlineError as error:
            worker.send(Outcome(error=error))
    return cast(Outcome, message)
