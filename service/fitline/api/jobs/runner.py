"""Runs this process's jobs, renews their leases, and fails any replica's jobs that lapse."""

import asyncio
import logging
import secrets
import signal
import threading
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from types import FrameType

from fitline.api.jobs.pending import PendingModel
from fitline.api.problems import as_fitline_error
from fitline.contract.jobs import EXAMPLE_JOB_ID, JobKind, JobList, JobState, JobStatus
from fitline.contract.models import EXAMPLE_ID
from fitline.errors import ConflictError, FitlineError, UnavailableError
from fitline.model import Model
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.jobs import JobStore, NewJob
from fitline.registry.registry import Registry
from fitline.settings import Settings

logger = logging.getLogger(__name__)

RENEW_SECONDS = 0.5
# After a start or an outage, living jobs get this long to be renewed before any is judged lost.
GRACE_SECONDS = 5
_CLEANUP_SECONDS = 5


@dataclass(frozen=True, slots=True)
class _RunningJob:
    pending: PendingModel
    work: asyncio.Future[Model]
    # Never cancelled along with the work, so that it always cleans up and records the end.
    finisher: asyncio.Task[None]


class JobRunner:
    def __init__(self, store: JobStore, registry: Registry, settings: Settings) -> None:
        self._store = store
        self._call = registry.call
        self._settings = settings
        self._running: dict[str, _RunningJob] = {}
        self._shutdown = _ShutdownDeadline(settings.drain_seconds)
        self._watcher: asyncio.Task[None] | None = None

    async def start(self) -> None:
        example = NewJob(EXAMPLE_JOB_ID, "fit", request_id="", model_id=EXAMPLE_ID)
        await self._call(self._store.add, example)
        self._shutdown.listen()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        await self._shutdown.wait_until(lambda: not self._running)
        left = list(self._running.values())
        for job in left:
            job.work.cancel()
        tasks = [job.finisher for job in left]
        if tasks:
            await asyncio.wait(tasks, timeout=_CLEANUP_SECONDS)
        tasks += [self._watcher] if self._watcher else []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def get(self, job_id: str) -> JobStatus:
        return await self._call(self._store.get, job_id)

    async def page(self, limit: int, cursor: int | None, state: JobState | None) -> JobList:
        return await self._call(self._store.page, limit, cursor, state)

    async def by_key(self, key: IdempotencyKey) -> JobStatus | None:
        return await self._call(self._store.by_key, key)

    async def cancel(self, job_id: str) -> JobStatus:
        job = await self._call(self._store.cancel, job_id)
        if job.state != "cancelled":
            raise ConflictError(
                "job_ended",
                f"The job has already {job.state}, so it cannot be cancelled."
                + (" Delete its model if that is not wanted." if job.model_id else ""),
                {"state": job.state, "model_id": job.model_id},
            )
        self._stop(job_id)
        return job

    async def add(
        self, pending: PendingModel, kind: JobKind, model_id: str | None = None
    ) -> JobStatus:
        """Makes the work a job, unless an earlier try has one: then `pending.job_id` stays None."""
        job_id = secrets.token_hex(16)
        new = NewJob(job_id, kind, pending.request_id, pending.key, pending.progress, model_id)
        job = await self._call(self._store.add, new)
        if job.job_id == job_id:
            pending.job_id = job_id
        return job

    def adopt(
        self, pending: PendingModel, work: asyncio.Future[Model], held: AsyncExitStack
    ) -> None:
        """Takes over from the request its work, its place in the queue and its upload."""
        job_id = pending.job_id
        assert job_id is not None

        async def finish() -> None:
            async with held:
                await asyncio.wait([work])
            outcome: str | FitlineError
            # If the caller cancelled the job, the store says so already and ignores this error.
            error = asyncio.CancelledError() if work.cancelled() else work.exception()
            if error:
                outcome = as_fitline_error(error, "job", pending.request_id)
            else:
                outcome = work.result().model_id
            if not pending.stored:
                # If the store never comes back in time, the job's lease runs out instead.
                with suppress(UnavailableError):
                    await pending.retrying(partial(self._call, self._store.end, job_id, outcome))

        finisher = asyncio.create_task(finish())
        self._running[job_id] = _RunningJob(pending, work, finisher)
        finisher.add_done_callback(lambda _: self._running.pop(job_id))

    def _stop(self, job_id: str) -> None:
        if job := self._running.get(job_id):
            job.work.cancel()

    async def _watch(self) -> None:
        lease, keep = self._settings.job_lease_seconds, self._settings.keep_jobs_seconds
        reachable_since = monotonic()
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            try:
                await self._renew()
                if monotonic() - reachable_since >= min(GRACE_SECONDS, lease):
                    await self._call(self._store.sweep, lease, keep)
            except Exception as error:  # Were this loop to end, every job here would be lost.
                reachable_since = monotonic()
                if not isinstance(error, UnavailableError):
                    logger.exception("Jobs could not be renewed.")

    async def _renew(self) -> None:
        """One write for all the jobs here, which also finds those cancelled on other replicas."""
        if reports := {job_id: job.pending.progress for job_id, job in self._running.items()}:
            for job_id in await self._call(self._store.renew, reports):
                self._stop(job_id)


class _ShutdownDeadline:
    """One deadline for requests and jobs, counted from the signal to stop.

    It hooks the signal, since uvicorn tells the app only after it has drained requests.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None

    def listen(self) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(self._on_signal, handler))

    async def wait_until(self, drained: Callable[[], bool]) -> None:
        if self._deadline is None:
            self._deadline = monotonic() + self._seconds
        while not drained() and monotonic() < self._deadline:
            await asyncio.sleep(0.05)

    def _on_signal(
        self, handler: Callable[..., object], number: int, frame: FrameType | None
    ) -> None:
        if self._deadline is None:
            self._deadline = monotonic() + self._seconds
        elif number == signal.SIGINT:  # A second Ctrl-C will not wait.
            self._deadline = monotonic()
        handler(number, frame)
