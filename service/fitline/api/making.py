"""One request's work on a new model, whether its caller waits or it has become a job."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from time import monotonic
from typing import TypeVar

from fitline.api.body import Body
from fitline.contract.jobs import JobProgress
from fitline.errors import UnavailableError
from fitline.model import Model
from fitline.registry.candidate import Candidate
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.registry import Registry
from fitline.workers.lane import Lane, TimeLimit

T = TypeVar("T")

STORE_PATIENCE_SECONDS = 300
_RETRY_SECONDS = 0.25
_STARTED = JobProgress(stage="Reading the rows", done=0, total=None)


@dataclass
class Making:
    registry: Registry
    lane: Lane
    body: Body
    limit: TimeLimit
    key: IdempotencyKey | None
    job_id: str | None = None
    progress: JobProgress | None = None  # None until it has a worker
    stored: bool = False
    replayed: bool = False
    # Storing the model and becoming a job take turns, so that a job's model is stored with it.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def make(self, task: Callable[[Body], Candidate], parent: str | None = None) -> Model:
        """With a `parent`, the model is stored only while that is its name's newest version."""
        begin = partial(setattr, self, "progress", _STARTED)
        candidate = await self.lane.run(partial(task, self.body), self._note, self.limit, begin)
        async with self.turn:
            add = partial(self.registry.add, candidate, self.key, parent, self.job_id)
            # Stopping half way would leave the model in the store, but not in memory.
            model = await self.patiently(lambda: asyncio.shield(add()))
            self.stored, self.replayed = True, model.model_id != candidate.record.model_id
        return model

    async def earlier(self) -> Model | None:
        """The model that an earlier try of this request made."""
        if self.key is None:
            return None
        model = await self.patiently(partial(self.registry.by_key, self.key))
        self.replayed = model is not None
        return model

    async def patiently(self, use_store: Callable[[], Awaitable[T]]) -> T:
        """A job waits for a lost store. A caller who is still there is told at once."""
        deadline = monotonic() + STORE_PATIENCE_SECONDS
        while True:
            try:
                return await use_store()
            except UnavailableError as error:
                if error.code != "store_unavailable" or not self.job_id or monotonic() > deadline:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _note(self, progress: JobProgress) -> None:
        self.progress = progress
