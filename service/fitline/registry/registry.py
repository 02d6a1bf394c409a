"""Answers from memory, writes through to the store, and follows other replicas' changes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar, TypeVarTuple

from fitline.contract.models import Alias, ModelList
from fitline.errors import InvalidError, UnavailableError
from fitline.model import Model
from fitline.model.storage import check_version
from fitline.registry.cache import Cache
from fitline.registry.candidate import Candidate
from fitline.registry.database import store_unavailable
from fitline.registry.entry import LARGE_BYTES, Entry, open_entry
from fitline.registry.idempotency import IdempotencyKey
from fitline.registry.store import Identity, Store, model_not_found, split_reference

T = TypeVar("T")
Args = TypeVarTuple("Args")
logger = logging.getLogger(__name__)

POLL_SECONDS = 0.2
_SWEEP_SECONDS = 1
_PROBE_SECONDS = 5
_STORE_SECONDS = 30
_OPENED_AT_ONCE = 2


class Registry:
    def __init__(
        self,
        store: Store,
        cache_size: int,
        in_worker: Callable[[Callable[[], Entry]], Awaitable[Entry]] = asyncio.to_thread,
    ) -> None:
        """`in_worker` opens large models. In a thread, they would hold the interpreter's lock."""
        self._store = store
        self._in_worker = in_worker
        self._loading: dict[str, asyncio.Task[Entry | None]] = {}
        self._opening = asyncio.Semaphore(_OPENED_AT_ONCE)
        self._durable = store.database.durable
        self.cache = Cache(cache_size, evicts=self._durable)
        self.available = True
        # A store in memory is a single connection, which threads must not share.
        self._threads = ThreadPoolExecutor(4 if self._durable else 1, "store")
        self._revision = 0
        # Caching a model and applying changes take turns, or a slow read could undo a deletion.
        self._syncing = asyncio.Lock()
        self._adding = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []

    async def start(self, examples: Sequence[Candidate]) -> None:
        await self.call(self._store.database.open)
        for example in examples:
            # Fitted afresh at each start; the record is there to be listed and aliased.
            record = replace(example.record, document=b"")
            stored = await self.call(self._store.add, record)
            self.cache.put(_with_identity(example.entry, stored))
        await self._catch_up()
        self._chores = [asyncio.create_task(self._poll()), asyncio.create_task(self._sweep())]

    async def close(self) -> None:
        tasks = [*self._chores, *self._loading.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(UnavailableError):
            await self._in_thread(self._store.database.close, _PROBE_SECONDS)
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def find(self, reference: str) -> Entry:
        """Does not suspend when the model is in memory."""
        return self.cache.get(reference) or await self._fetch(reference)

    async def get(self, reference: str) -> Model:
        """For its answers and predictions here, or for any task in a worker."""
        return (await self.find(reference)).for_any_task()

    async def for_prediction(self, reference: str) -> Model:
        """Quicker to send to a worker that only predicts or scores."""
        return (await self.find(reference)).model

    async def latest(self, reference: str) -> Model:
        """As `get`, but asks the store, since the cache may lag."""
        return (await self._fetch(reference)).for_any_task()

    async def by_key(self, key: IdempotencyKey) -> Model | None:
        """The model that an earlier try of this request made."""
        found = await self.call(self._store.by_key, key)
        return await self.get(found.model_id) if found else None

    async def add(
        self,
        candidate: Candidate,
        key: IdempotencyKey | None = None,
        parent: str | None = None,
        job_id: str | None = None,
    ) -> Model:
        """The model as stored: with its version or, if a retry got there first, the retry's."""
        record = candidate.record if self._durable else replace(candidate.record, document=b"")
        async with self._adding:
            self.check_room(candidate.entry.size)
            stored = await self.call(self._store.add, record, key, parent, job_id)
            if stored.model_id != record.model_id:
                return await self.get(stored.model_id)
            entry = _with_identity(candidate.entry, stored)
            async with self._syncing:
                self.cache.put(entry)
                if stored.name:
                    self.cache.point(stored.name, stored.model_id)
                    self.cache.point(f"{stored.name}@{stored.version}", stored.model_id)
                # Anything that has happened to it since the write must be applied again.
                self._revision = min(self._revision, stored.revision)
        return entry.model

    async def delete(self, reference: str, up_to: int | None = None) -> None:
        deleted = await self.call(self._store.delete, reference, up_to)
        async with self._syncing:
            for identity in deleted:
                self.cache.drop(identity.model_id)

    async def set_alias(self, name: str, alias: str, version: int) -> Alias:
        result = await self.call(self._store.set_alias, name, alias, version)
        await self._repoint(f"{name}@{alias}")
        return result

    async def delete_alias(self, name: str, alias: str) -> None:
        await self.call(self._store.delete_alias, name, alias)
        await self._repoint(f"{name}@{alias}")

    async def page(
        self,
        limit: int,
        cursor: int | None,
        name: str | None,
        prefix: str = "",
        root_path: str = "",
    ) -> ModelList:
        return await self.call(self._store.page, limit, cursor, name, prefix, root_path)

    def check_available(self) -> None:
        if not self.available:
            raise store_unavailable()

    def check_room(self, size: int = 1) -> None:
        self.check_available()
        if not self.cache.has_room(size):
            raise UnavailableError(
                "registry_full",
                f"Models fill the {self.cache.capacity:,} bytes allowed them, and a store in "
                "memory evicts none. Delete some, or raise FITLINE_CACHE_SIZE.",
            )

    async def call(self, work: Callable[[*Args], T], *args: *Args) -> T:
        """Runs blocking work on the store. Fails at once while that is known to be down."""
        self.check_available()
        try:
            return await self._in_thread(partial(work, *args), _STORE_SECONDS)
        except UnavailableError as error:
            _log_failure(error)
            raise

    async def _in_thread(self, work: Callable[[], T], seconds: float) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        except TimeoutError:
            raise store_unavailable() from None

    async def _fetch(self, reference: str) -> Entry:
        split_reference(reference)
        self.check_available()
        async with self._syncing:
            [found] = await self.call(self._store.resolve, [reference])
            if found is None:
                raise model_not_found(reference)
            model_id = found.model_id
            if entry := self.cache.get(model_id):
                self.cache.point(reference, model_id)
                return entry
            # One load serves all who ask meanwhile, and goes on if they hang up.
            if (loading := self._loading.get(model_id)) is None:
                loading = asyncio.create_task(self._load(found, reference))
                self._loading[model_id] = loading
                loading.add_done_callback(partial(self._end_load, model_id))
        if (entry := await asyncio.shield(loading)) is None:
            raise model_not_found(reference)
        return entry

    async def _load(self, found: Identity, reference: str) -> Entry | None:
        stored = await self.call(self._store.document, found.model_id)
        if stored is None:
            return None
        entry = _with_identity(await self._open(*stored), found)
        async with self._syncing:
            # The model may have been deleted meanwhile, or the reference moved.
            still, now = await self.call(self._store.resolve, [found.model_id, reference])
            if still:
                self.cache.put(entry)
                self.cache.point(reference, now.model_id if now else None)
        return entry

    def _end_load(self, model_id: str, loading: asyncio.Task[Entry | None]) -> None:
        del self._loading[model_id]
        if not loading.cancelled():
            loading.exception()  # Else it is logged if every caller has gone.

    async def _open(self, format_version: int, document: bytes) -> Entry:
        try:
            check_version(format_version)
            if len(document) <= LARGE_BYTES:
                return await asyncio.to_thread(open_entry, document)
            async with self._opening:
                return await self._in_worker(partial(open_entry, document))
        except InvalidError as error:
            raise UnavailableError(
                "model_unreadable", f"The stored model cannot be opened here. {error.detail}"
            ) from None

    async def _repoint(self, reference: str) -> None:
        async with self._syncing:
            self.cache.point(reference, None)
            # Looked up now, so that it keeps predicting if the store is lost later.
            with suppress(UnavailableError):
                [found] = await self.call(self._store.resolve, [reference])
                self.cache.point(reference, found.model_id if found else None)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            try:
                await self._catch_up()
            except Exception as error:  # Polling must go on, or the cache would stay stale.
                if self.available:
                    _log_failure(error)
                self.available = False
            else:
                if not self.available:
                    logger.info("The store is back.")
                self.available = True

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            with suppress(UnavailableError):
                await self.call(self._store.sweep)

    async def _catch_up(self) -> None:
        async with self._syncing:
            seen = self._revision
            changes = await self._in_thread(lambda: self._store.changes_since(seen), _PROBE_SECONDS)
            stale = self.cache.references(changes.names if changes.complete else None)
            for model_id in changes.deleted_ids:
                self.cache.drop(model_id)
            if stale:
                found = await self._in_thread(lambda: self._store.resolve(stale), _STORE_SECONDS)
                for reference, identity in zip(stale, found, strict=True):
                    self.cache.point(reference, identity.model_id if identity else None)
                    if identity is None:
                        self.cache.drop(reference)
            self._revision = changes.revision


def _with_identity(entry: Entry, identity: Identity) -> Entry:
    update = {"model_id": identity.model_id, "name": identity.name, "version": identity.version}
    return entry.identified(update)


def _log_failure(error: Exception) -> None:
    reason = " ".join(getattr(error, "__notes__", [type(error).__name__]))
    logger.error("The store failed.", extra={"fields": {"reason": reason}})
