"""Answers a request for a new model with 201 or a job, once however often it is retried."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Annotated, Any

from fastapi import Header, Request
from starlette.responses import Response

from fitline.api.jobs.pending import PendingModel
from fitline.api.jobs.runner import JobRunner
from fitline.api.problems import REQUEST_ID
from fitline.api.services import respond, services_of
from fitline.api.upload.reader import BodyReader, cancel_on_disconnect
from fitline.contract.jobs import JobKind, JobStatus
from fitline.model import Model
from fitline.registry.idempotency import IdempotencyKey
from fitline.requests.decode import RequestBody
from fitline.requests.replies import as_json, fit_as_json
from fitline.workers.lane import TimeLimit

MAX_WAIT_SECONDS = 60

KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any unique text, in quotes or not. A retry with the same key and body gets "
        "the first try's model or job, not a second one.",
    ),
]
PreferHeader = Annotated[
    str | None,
    Header(
        alias="Prefer",
        description="`respond-async` answers 202 with a job to poll. `respond-async, wait=5` does "
        "so only if the model takes over 5 seconds.",
    ),
]


def _headers(meanings: dict[str, str]) -> dict[str, Any]:
    meanings["Idempotent-Replayed"] = "Present when an earlier try made it."
    return {
        name: {"description": text, "schema": {"type": "string"}} for name, text in meanings.items()
    }


CREATED: dict[int | str, dict[str, Any]] = {
    201: {
        "description": "The model is stored.",
        "headers": _headers({"Location": "Where the model is."}),
    }
}
CREATED_OR_ACCEPTED = CREATED | {
    202: {
        "description": "With `Prefer: respond-async`: the job that is making the model.",
        "model": JobStatus,
        "headers": _headers(
            {"Location": "Where to poll the job.", "Preference-Applied": "`respond-async`"}
        ),
    }
}


async def create_model(
    request: Request,
    reader: BodyReader,
    build: Callable[[PendingModel], Awaitable[Model]],
    purpose: str,
    key_header: str | None,
    kind: JobKind | None = None,
) -> Response:
    """`purpose` is whatever, beside the body, makes this request differ from another.

    With a `kind`, the work becomes a job if it outlasts the wait in the `Prefer` header.
    """
    services = services_of(request)
    registry, lane, jobs = services.registry, services.fits, services.jobs
    limit = TimeLimit(services.settings.max_job_seconds, "JOB") if kind else lane.limit
    root = services.settings.root_path
    registry.check_available()
    async with AsyncExitStack() as held:
        body = await held.enter_async_context(reader.spooled(lane))
        key = await _idempotency_key(key_header, purpose, body)
        pending = PendingModel(registry, lane, body, limit, key, request.scope[REQUEST_ID])
        wait = _wait_seconds(request)
        if replayed := await _replay(jobs, pending, kind, wait, root):
            return replayed
        registry.check_room()
        if kind is None:
            model = await cancel_on_disconnect(request.receive, build(pending))
            return _created(model, pending, root)
        work = asyncio.ensure_future(build(pending))
        held.callback(work.cancel)
        if wait:
            await cancel_on_disconnect(request.receive, asyncio.wait([work], timeout=wait))
        async with pending.lock:
            # Work that is done by now never becomes a job, which saves a write to the store.
            if not (pending.stored or work.done()):
                job = await jobs.add(pending, kind)
                if pending.job_id:
                    jobs.adopt(pending, work, held.pop_all())
                return _accepted(job, root, replayed=pending.job_id is None)
        return _created(await work, pending, root)


def wants_job(request: Request) -> bool:
    return "respond-async" in _preferences(request)


def _wait_seconds(request: Request) -> int:
    for preference in _preferences(request):
        if wait := re.fullmatch(r"wait=([0-9]{1,18})", preference):
            return min(int(wait[1]), MAX_WAIT_SECONDS)
    return 0


def _preferences(request: Request) -> list[str]:
    """The items of RFC 7240's `Prefer`, without their parameters."""
    text = ",".join(request.headers.getlist("prefer"))
    return re.sub(r'[\s"]|;[^,]*', "", text).lower().split(",")


async def _replay(
    jobs: JobRunner, pending: PendingModel, kind: JobKind | None, wait: int, root: str
) -> Response | None:
    """The answer to a retry: the model or job of its first try."""
    model = await pending.replay()
    if model and (kind is None or wait):
        return _created(model, pending, root)
    if kind is None or pending.key is None:
        return None
    job = await jobs.by_key(pending.key)
    if model and not job:
        job = await jobs.add(pending, kind, model.model_id)
    return _accepted(job, root, replayed=True) if job else None


async def _idempotency_key(
    header: str | None, purpose: str, body: RequestBody
) -> IdempotencyKey | None:
    if not header or header == '""':
        return None
    digest = await asyncio.to_thread(body.digest)
    return IdempotencyKey.of(header, f"{purpose} {digest}")


def _created(model: Model, pending: PendingModel, root: str) -> Response:
    response = respond(fit_as_json(model.result(), root), 201)
    return _located(response, f"{root}/models/{model.model_id}", replayed=pending.replayed)


def _accepted(job: JobStatus, root: str, *, replayed: bool) -> Response:
    response = respond(as_json(job), 202)
    response.headers["Preference-Applied"] = "respond-async"
    return _located(response, f"{root}/jobs/{job.job_id}", replayed=replayed)


def _located(response: Response, path: str, *, replayed: bool) -> Response:
    response.headers["Location"] = path
    if replayed:
        response.headers["Idempotent-Replayed"] = "true"
    return response
