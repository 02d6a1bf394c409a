"""POST /models/{model_id}/append."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.appending import append_to
from fitline.api.creation import (
    CREATED_OR_ACCEPTED,
    KeyHeader,
    Prefer,
    create_model,
    job_wanted,
)
from fitline.api.example import LABELLED_EXAMPLES
from fitline.api.openapi import rows_body
from fitline.api.routing import ModelInPath, take_rows
from fitline.api.schemas import AppendRequest
from fitline.contract.stored import StoredFit

router = APIRouter(tags=["Fit"])

_EXAMPLES = {
    title: {name: value for name, value in body.items() if name != "model_id"}
    for title, body in LABELLED_EXAMPLES.items()
}


@router.post(
    "/models/{model_id}/append",
    summary="Add rows to a model",
    status_code=201,
    response_model=StoredFit,
    responses=CREATED_OR_ACCEPTED,
    openapi_extra=rows_body(AppendRequest, _EXAMPLES),
)
async def append(
    request: Request, model_id: ModelInPath, key: KeyHeader = None, _: Prefer = None
) -> Response:
    """Makes a new model, as if fitted on the earlier rows and these. The old one stays.

    If the model has a name, the result is its next version. A bare name always adds to the newest
    version; an ID, `name@3` or `name@live` that is no longer the newest gets 409.
    """
    services, intake = take_rows(request)
    make, wanted = partial(append_to, model_id), job_wanted(request, "append")
    return await create_model(services, intake, make, key, f"append {model_id!a}", wanted)
