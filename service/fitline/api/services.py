"""What the routes work with."""

import hashlib
import pickle
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

from starlette.requests import Request
from starlette.responses import Response

from fitline.api.example import fit_examples
from fitline.api.jobs.runner import JobRunner
from fitline.api.middleware.telemetry import Telemetry
from fitline.api.upload.reader import BodyReader, cancel_on_disconnect
from fitline.api.upload.spool import remove_orphans
from fitline.model import Model
from fitline.registry.database import Database
from fitline.registry.jobs import JobStore
from fitline.registry.registry import Registry
from fitline.registry.store import Store
from fitline.requests.decode import RequestBody
from fitline.requests.replies import Reply
from fitline.requests.tasks import PRELOAD
from fitline.settings import Settings
from fitline.workers.lane import Lane
from fitline.workers.pool import Pool

MAX_QUEUED_REQUESTS = 256
_DRAWING = "fitline.report.preload"


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    registry: Registry
    pool: Pool
    # Lanes over one pool, so that a prediction only ever queues behind other predictions.
    fits: Lane
    scoring: Lane
    reports: Lane
    jobs: JobRunner
    telemetry: Telemetry

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        running = settings.max_running_fits
        database = Database(settings.store)
        pool = Pool(3 * running, (*PRELOAD, _DRAWING), settings.worker_niceness)
        registry = Registry(Store(database), settings.cache_size, pool.run)
        jobs = JobRunner(JobStore(database), registry, settings)
        lane = partial(Lane, pool, running=running, seconds=settings.max_fit_seconds)
        fits, reports = lane(queued=settings.max_queued_fits), lane(queued=MAX_QUEUED_REQUESTS)
        scoring = lane(queued=MAX_QUEUED_REQUESTS, urgent=True)
        telemetry = Telemetry(registry, pool, {"fit": fits, "scoring": scoring, "report": reports})
        return cls(settings, registry, pool, fits, scoring, reports, jobs, telemetry)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        remove_orphans()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.pool.close)
            stack.push_async_callback(self.registry.close)
            await self.pool.start()
            await self.registry.start(fit_examples())
            await self.jobs.start()
            stack.push_async_callback(self.jobs.close)
            yield

    async def compute(
        self, task: Callable[[], Reply], caller: Request, *, predicts: bool = False
    ) -> Response:
        """Answers from a worker, unless the caller hangs up first."""
        return respond(await _run(self.scoring if predicts else self.reports, task, caller))

    async def compute_on_model(
        self, reference: str, task: Callable[[Model], Reply], caller: Request
    ) -> Response:
        """The reply is kept, so `task` must depend on nothing but the model and its arguments."""
        model, cache = await self.registry.get(reference), self.registry.cache
        question = hashlib.sha256(pickle.dumps(task)).digest()
        if (reply := cache.answers.get(model.model_id, question)) is None:
            reply = await _run(self.reports, partial(task, model), caller)
            if cache.get(model.model_id):  # It may have been deleted meanwhile.
                cache.answers.put(model.model_id, question, reply, len(reply.content))
        return respond(reply)

    async def compute_on_body(
        self, reader: BodyReader, task: Callable[[RequestBody], Reply], *, predicts: bool = False
    ) -> Response:
        """As `compute`. The worker may fetch models."""
        lane = self.scoring if predicts else self.reports
        fetch = self.registry.for_prediction if predicts else self.registry.get
        async with reader.spooled(lane) as body:
            work = lane.run(partial(task, body), fetch)
            return respond(await cancel_on_disconnect(reader.receive, work))


async def _run(lane: Lane, task: Callable[[], Reply], caller: Request) -> Reply:
    with lane.admit():
        return await cancel_on_disconnect(caller.receive, lane.run(task))


def services_of(request: Request) -> Services:
    services: Services = request.scope["app"].state.services
    return services


def respond(reply: Reply, status: int = 200) -> Response:
    return Response(reply.content, status, reply.headers, reply.media_type)
