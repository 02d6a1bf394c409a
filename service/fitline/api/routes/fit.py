"""POST /fit."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.creation import (
    CREATED_OR_ACCEPTED,
    KeyHeader,
    Prefer,
    create_model,
    job_wanted,
)
from fitline.api.example import synthetic_flats
from fitline.api.openapi import rows_body
from fitline.api.routing import take_rows
from fitline.api.schemas import FitRequest
from fitline.api.sources import Sources
from fitline.api.tasks import fit_body
from fitline.contract.stored import StoredFit

router = APIRouter(tags=["Fit"])

_FLATS = synthetic_flats(8)
_COLUMNS = {name: [flat[name] for flat in _FLATS] for name in _FLATS[0]}
_EXAMPLES = {
    "Arrays": {"X": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]},
    "A table of records": {"data": _FLATS, "target": "rent"},
    "A formula, under a name": {
        "data": _COLUMNS,
        "formula": "log(rent) ~ log(area) + age",
        "name": "rents",
    },
    "Gradient descent": {"data": _COLUMNS, "target": "rent", "solver": "sgd"},
}


@router.post(
    "/fit",
    summary="Fit a model",
    status_code=201,
    response_model=StoredFit,
    responses=CREATED_OR_ACCEPTED,
    openapi_extra=rows_body(FitRequest, _EXAMPLES),
)
async def fit(request: Request, key: KeyHeader = None, _: Prefer = None) -> Response:
    """Send `X` and `y`, a table as `data` or a `file`, or name files on the server as `source`.

    The model is stored before the answer. For a long fit, ask for a job with `Prefer`.
    """
    services, intake = take_rows(request)
    wanted = job_wanted(request, "fit")
    task = partial(fit_body, sources=Sources.of(services.settings), reports=wanted is not None)
    return await create_model(services, intake, lambda one: one.make(task), key, "fit", wanted)
