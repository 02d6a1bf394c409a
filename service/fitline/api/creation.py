"""Making a model from a body, once, however often the request is retried."""

import asyncio
import hashlib
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Header, Request
from starlette.responses import Response

from fitline.api.body import Body
from fitline.api.intake import Intake, unless_gone
from fitline.api.making import Making
from fitline.api.problems import REQUEST_ID
from fitline.api.replies import as_json, fit_as_json
from fitline.api.services import Services, respond
from fitline.contract.jobs import JobKind, JobStatus
from fitline.model import Model
from fitline.registry.idempotency import IdempotencyKey
from fitline.workers.lane import TimeLimit

Make = Callable[[Making], Awaitable[Model]]

MAX_WAIT_SECONDS = 60

KeyHeader = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any unique text. A retry with the same key and body gets the first try's "
        "model or job, not a second one.",
    ),
]
Prefer = Annotated[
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


@dataclass(frozen=True, slots=True)
class JobWanted:
    kind: JobKind
    request_id: str
    after_seconds: int


def job_wanted(request: Request, kind: JobKind) -> JobWanted | None:
    """What RFC 7240's `Prefer` asks for. As it says, what is not understood is ignored."""
    text = re.sub(r'[\s"]|;[^,]*', "", ",".join(request.headers.getlist("prefer"))).lower()
    if "respond-async" not in text.split(","):
        return None
    wait = re.search(r"(?:^|,)wait=([0-9]{1,18})(?:,|$)", text)
    seconds = min(int(wait[1]), MAX_WAIT_SECONDS) if wait else 0
    return JobWanted(kind, request.scope[REQUEST_ID], seconds)


async def create_model(
    services: Services,
    intake: Intake,
    make: Make,
    key_header: str | None,
    purpose: str,
    wanted: JobWanted | None = None,
) -> Response:
    """`purpose` is whatever, beside the body, makes this request differ from another."""
    registry, lane = services.registry, services.fits
    limit = TimeLimit(services.settings.max_job_seconds, "JOB") if wanted else lane.limit
    registry.check_available()
    async with AsyncExitStack() as held:
        held.enter_context(lane.place())
        body = await held.enter_async_context(intake.spooled())
        key = await _hashed(key_header, purpose, body) if key_header else None
        making = Making(registry, lane, body, limit, key)
        if replay := await _replay(services, making, wanted):
            return replay
        registry.check_room()
        if wanted is None:
            return _created(await unless_gone(intake.receive, make(making)), making)
        work = asyncio.ensure_future(make(making))
        held.callback(work.cancel)
        if wanted.after_seconds:
            await unless_gone(intake.receive, asyncio.wait([work], timeout=wanted.after_seconds))
        return await _hand_over(services, making, work, held, wanted)


async def _hand_over(
    services: Services,
    making: Making,
    work: asyncio.Future[Model],
    held: AsyncExitStack,
    wanted: JobWanted,
) -> Response:
    """Work that is done within its wait never becomes a job, and costs the store nothing more."""
    async with making.turn:
        if not (making.stored or work.done()):
            job = await services.jobs.add(making, wanted.kind, wanted.request_id)
            if making.job_id:
                services.jobs.adopt(making, work, held.pop_all(), wanted.request_id)
            return _accepted(job, replayed=making.job_id is None)
    return _created(await work, making)


async def _replay(services: Services, making: Making, wanted: JobWanted | None) -> Response | None:
    model = await making.earlier()
    if model and (wanted is None or wanted.after_seconds):
        return _created(model, making)
    if wanted is None or making.key is None:
        return None
    job = await services.jobs.by_key(making.key)
    if model and not job:
        job = await services.jobs.add(making, wanted.kind, wanted.request_id, model.model_id)
    return _accepted(job, replayed=True) if job else None


async def _hashed(header: str, purpose: str, body: Body) -> IdempotencyKey:
    digest = await asyncio.to_thread(body.digest)
    return IdempotencyKey(hashlib.sha256(header.encode()).hexdigest(), f"{purpose} {digest}")


def _created(model: Model, making: Making) -> Response:
    response = respond(fit_as_json(model.result()), 201)
    return _located(response, f"/models/{model.model_id}", replayed=making.replayed)


def _accepted(job: JobStatus, *, replayed: bool) -> Response:
    response = respond(as_json(job), 202)
    response.headers["Preference-Applied"] = "respond-async"
    return _located(response, f"/jobs/{job.job_id}", replayed=replayed)


def _located(response: Response, path: str, *, replayed: bool) -> Response:
    response.headers["Location"] = path
    if replayed:
        response.headers["Idempotent-Replayed"] = "true"
    return response
