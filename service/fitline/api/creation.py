"""Making a model from a body, once, however often the request is retried."""

import asyncio
import hashlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import Header
from starlette.responses import Response

from fitline.api.body import Body
from fitline.api.intake import Intake, unless_gone
from fitline.api.replies import fit_as_json
from fitline.api.services import Services, respond
from fitline.model import Model
from fitline.registry.candidate import Candidate
from fitline.registry.store import Attempt

IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=255,
        description="Any unique text. A retry with the same key and body gets the first try's "
        "model, not a second one.",
    ),
]

CREATED: dict[int | str, dict[str, Any]] = {
    201: {
        "description": "The model is stored.",
        "headers": {
            "Location": {"description": "Where the model is.", "schema": {"type": "string"}},
            "Idempotent-Replayed": {
                "description": "Present when an earlier try made this model.",
                "schema": {"type": "string"},
            },
        },
    }
}


async def create_model(
    services: Services,
    intake: Intake,
    task: Callable[[Body], Candidate],
    key: str | None,
    purpose: str,
) -> Response:
    """`purpose` is whatever, beside the body, makes this request differ from another."""
    registry = services.registry
    registry.check_available()
    with services.fits.place():
        async with intake.spooled() as body:
            attempt = await _attempt(key, purpose, body) if key else None
            if attempt and (earlier := await registry.attempted(attempt)):
                return _created(earlier, replayed=True)
            registry.check_room()
            candidate = await unless_gone(intake.receive, services.fits.run(partial(task, body)))
        model = await registry.add(candidate, attempt)
    return _created(model, replayed=model.model_id != candidate.record.model_id)


async def _attempt(key: str, purpose: str, body: Body) -> Attempt:
    digest = await asyncio.to_thread(body.digest)
    return Attempt(hashlib.sha256(key.encode()).hexdigest(), f"{purpose} {digest}")


def _created(model: Model, *, replayed: bool) -> Response:
    response = respond(fit_as_json(model.result()), 201)
    response.headers["Location"] = f"/models/{model.model_id}"
    if replayed:
        response.headers["Idempotent-Replayed"] = "true"
    return response
