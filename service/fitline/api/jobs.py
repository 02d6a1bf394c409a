"""The jobs that this process runs, and its share of keeping every job's state true."""

import asyncio
import logging
import secrets
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic

from fitline.api.draining import Drain
from fitline.api.making import Making
from fitline.contract.jobs import EXAMPLE_JOB_ID, JobKind, JobList, JobState, JobStatus
from fitline.contract.models import EXAMPLE_ID
from fitline.errors import ConflictError, FitlineError, UnavailableError
from fitline.logs import describe_fault
from fitline.model import Model
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.jobs import JobStore, NewJob
from fitline.registry.registry import Registry
from fitline.settings import Settings
from fitline.workers.protocol import WorkerFaultError

logger = logging.getLogger(__name__)

RENEW_SECONDS = 0.5
# After a start or an outage, living jobs get this long to be renewed before any is judged lost.
GRACE_SECONDS = 5
_LAST_WORDS_SECONDS = 5


@dataclass(frozen=True, slots=True)
class _Running:
    making: Making
    work: asyncio.Future[Model]
    # Never cancelled along with the work, so that it always cleans up and records the end.
    keeper: asyncio.Task[None]


class Jobs:
    def __init__(self, store: JobStore, registry: Registry, settings: Settings) -> None:
        self._store = store
        self._call = registry.call
        self._settings = settings
        self._running: dict[str, _Running] = {}
        self._drain = Drain(settings.drain_seconds)
        self._watcher: asyncio.Task[None] | None = None

    async def start(self) -> None:
        example = NewJob(EXAMPLE_JOB_ID, "fit", request_id="", model_id=EXAMPLE_ID)
        await self._call(partial(self._store.add, example))
        self._drain.listen()
        self._watcher = asyncio.create_task(self._watch())

    async def close(self) -> None:
        await self._drain.wait_until(lambda: not self._running)
        left = list(self._running.values())
        for job in left:
            job.work.cancel()
        tasks = [job.keeper for job in left]
        if tasks:
            await asyncio.wait(tasks, timeout=_LAST_WORDS_SECONDS)
        tasks += [self._watcher] if self._watcher else []
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def get(self, job_id: str) -> JobStatus:
        return await self._call(partial(self._store.get, job_id))

    async def page(self, limit: int, cursor: int | None, state: JobState | None) -> JobList:
        return await self._call(partial(self._store.page, limit, cursor, state))

    async def by_key(self, key: IdempotencyKey) -> JobStatus | None:
        return await self._call(partial(self._store.by_key, key))

    async def cancel(self, job_id: str) -> JobStatus:
        job = await self._call(partial(self._store.cancel, job_id))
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
        self, making: Making, kind: JobKind, request_id: str, model_id: str | None = None
    ) -> JobStatus:
        """Makes the work a job, unless an earlier try has one: then `making.job_id` stays None."""
        job_id = secrets.token_hex(16)
        new = NewJob(job_id, kind, request_id, making.key, making.progress, model_id)
        job = await self._call(partial(self._store.add, new))
        if job.job_id == job_id:
            making.job_id = job_id
        return job

    def adopt(
        self, making: Making, work: asyncio.Future[Model], held: AsyncExitStack, request_id: str
    ) -> None:
        """Takes over from the request its work, its place in the queue and its upload."""
        job_id = making.job_id
        assert job_id is not None

        async def keep() -> None:
            async with held:
                await asyncio.wait([work])
            outcome = _outcome(work, request_id)
            if not making.stored:
                # If the store never comes back in time, the job's lease runs out instead.
                with suppress(UnavailableError):
                    end = partial(self._store.end, job_id, outcome)
                    await making.patiently(partial(self._call, end))

        keeper = asyncio.create_task(keep())
        self._running[job_id] = _Running(making, work, keeper)
        keeper.add_done_callback(lambda _: self._running.pop(job_id))

    def _stop(self, job_id: str) -> None:
        if job := self._running.get(job_id):
            job.work.cancel()

    async def _watch(self) -> None:
        lease, keep = self._settings.job_lease_seconds, self._settings.keep_jobs_seconds
        in_touch_since = monotonic()
        while True:
            await asyncio.sleep(RENEW_SECONDS)
            try:
                await self._renew()
                if monotonic() - in_touch_since >= min(GRACE_SECONDS, lease):
                    await self._call(partial(self._store.sweep, lease, keep))
            except Exception as error:  # Were this loop to end, every job here would be lost.
                in_touch_since = monotonic()
                if not isinstance(error, UnavailableError):
                    logger.exception("Jobs could not be renewed.")

    async def _renew(self) -> None:
        """One write for all the jobs here, which also finds those cancelled on other replicas."""
        if reports := {job_id: job.making.progress for job_id, job in self._running.items()}:
            for job_id in await self._call(partial(self._store.renew, reports)):
                self._stop(job_id)


def _outcome(work: asyncio.Future[Model], request_id: str) -> str | FitlineError:
    """A model's ID, or the problem."""
    if work.cancelled():  # If the job itself was cancelled, the store says so already.
        return UnavailableError(
            "shutting_down", "The service stopped before this job was done. Send it again."
        )
    error = work.exception()
    if error is None:
        return work.result().model_id
    if isinstance(error, FitlineError):
        return error
    fault = error.args[0] if isinstance(error, WorkerFaultError) else describe_fault(error)
    logger.error("A job failed.", extra={"fields": {"request_id": request_id, **fault}})
    return FitlineError("internal_error", "A bug in Fitline. The log has it, under `request_id`.")
