"""One request's work on a new model, whether its caller waits or it has become a job."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import TypeVar
from weakref import WeakValueDictionary

from fitline.contract.jobs import JobProgress
from fitline.contract.models import EXAMPLE_IDS
from fitline.errors import ConflictError, UnavailableError
from fitline.model import Model
from fitline.registry.candidate import Candidate
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.registry import Registry
from fitline.registry.store import StaleParentError
from fitline.requests.decode import RequestBody
from fitline.requests.tasks import append_body
from fitline.workers.lane import Lane, TimeLimit

T = TypeVar("T")

_STORE_WAIT_SECONDS = 300
_RETRY_SECONDS = 0.25
_MAX_APPEND_TRIES = 100
_STARTED = JobProgress(stage="Reading the rows", done=0, total=None)

# The store detects every race between appends. These locks only avoid those within one process.
_append_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@dataclass
class PendingModel:
    registry: Registry
    lane: Lane
    body: RequestBody
    limit: TimeLimit
    key: IdempotencyKey | None
    request_id: str
    job_id: str | None = None
    progress: JobProgress | None = None  # None until it has a worker
    stored: bool = False
    replayed: bool = False
    # Held to store the model and to become a job, so that a job's model is stored with the job.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def build(
        self, task: Callable[[RequestBody], Candidate], parent: str | None = None
    ) -> Model:
        """Runs the task and stores its model: if it has a `parent`, only while that is newest."""
        on_start = partial(setattr, self, "progress", _STARTED)
        work = partial(task, self.body)
        candidate = await self.lane.run(work, self._set_progress, self.limit, on_start)
        async with self.lock:
            add = partial(self.registry.add, candidate, self.key, parent, self.job_id)
            # Stopping half way would leave the model in the store, but not in memory.
            model = await self.retrying(lambda: asyncio.shield(add()))
            self.stored, self.replayed = True, model.model_id != candidate.record.model_id
        return model

    async def append_to(self, reference: str) -> Model:
        """Loses no rows, however many appends come at once and on whichever replicas."""
        base = await self._latest(reference)
        name = base.name
        if name is None or base.model_id in EXAMPLE_IDS:
            return await self.build(partial(append_body, base, None))
        async with _append_locks.setdefault(name, asyncio.Lock()):
            deadline = monotonic() + self.limit.seconds
            for _ in range(_MAX_APPEND_TRIES):
                base = await self._latest(reference)
                if (await self._latest(name)).model_id == base.model_id:
                    with suppress(StaleParentError):
                        return await self.build(partial(append_body, base, name), base.model_id)
                # The newer version may come from an earlier try of this same request.
                if earlier := await self.replay():
                    return earlier
                if reference != name:
                    raise _not_newest(base)
                if monotonic() > deadline:
                    break
        raise UnavailableError(
            "name_busy",
            f"Other requests kept adding versions of {name} first, so these rows were not "
            "appended. Send them again.",
        )

    async def replay(self) -> Model | None:
        """The model that an earlier try of this request stored."""
        if self.key is None:
            return None
        model = await self.retrying(partial(self.registry.by_key, self.key))
        self.replayed = model is not None
        return model

    async def retrying(self, use_store: Callable[[], Awaitable[T]]) -> T:
        """A job retries while the store is unavailable. A waiting caller gets the error at once."""
        deadline = monotonic() + _STORE_WAIT_SECONDS
        while True:
            try:
                return await use_store()
            except UnavailableError as error:
                if error.code != "store_unavailable" or not self.job_id or monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _latest(self, reference: str) -> Model:
        return await self.retrying(partial(self.registry.latest, reference))

    async def _set_progress(self, progress: JobProgress) -> None:
        self.progress = progress


def _not_newest(base: Model) -> ConflictError:
    return ConflictError(
        "not_newest",
        f"{base.name}@{base.version} is no longer the newest version, and a version built on it "
        f"would lack the later ones' rows. Append to `{base.name}` to add to the newest. To branch "
        "from this one, export it and import it under another name.",
    )
