"""Fitting a model, and adding rows to one."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.example import LABELLED_EXAMPLES, synthetic_flats
from fitline.api.jobs.pending import PendingModel
from fitline.api.jobs.submit import (
    CREATED_OR_ACCEPTED,
    KeyHeader,
    PreferHeader,
    create_model,
    wants_job,
)
from fitline.api.openapi import rows_body
from fitline.api.routes.common import ModelInPath, rows_reader
from fitline.api.services import services_of
from fitline.contract.fit import StoredFit
from fitline.contract.jobs import JobKind
from fitline.requests.schemas import AppendRequest, FitRequest
from fitline.requests.tasks import fit_body

router = APIRouter(tags=["Fit"])

_FLATS = synthetic_flats(8)
_COLUMNS = {name: [flat[name] for flat in _FLATS] for name in _FLATS[0]}
# Each gives a model that the other routes' examples can be sent to.
_FIT_EXAMPLES = {
    "A table of records": {"data": _FLATS, "target": "rent"},
    "Arrays": {
        "X": [[flat["area"], flat["age"]] for flat in _FLATS],
        "y": _COLUMNS["rent"],
        "feature_names": ["area", "age"],
        "target": "rent",
    },
    "A formula, under a name": {
        "data": _COLUMNS,
        "formula": "log(rent) ~ log(area) + age",
        "name": "rents",
    },
    "Gradient descent": {"data": _COLUMNS, "target": "rent", "solver": "sgd"},
}
_APPEND_EXAMPLES = {
    title: {name: value for name, value in body.items() if name != "model_id"}
    for title, body in LABELLED_EXAMPLES.items()
}


@router.post(
    "/fit",
    summary="Fit a model",
    status_code=201,
    response_model=StoredFit,
    responses=CREATED_OR_ACCEPTED,
    openapi_extra=rows_body(FitRequest, _FIT_EXAMPLES),
)
async def fit(request: Request, key: KeyHeader = None, _: PreferHeader = None) -> Response:
    """Send `X` and `y`, a table as `data` or a `file`, or name files on the server as `source`.

    The model is stored before the answer. For a long fit, ask for a job with `Prefer`.
    """
    settings, is_job = services_of(request).settings, wants_job(request)
    task = partial(
        fit_body, data_dir=settings.data_dir, scheduler=settings.dask_scheduler, is_job=is_job
    )
    build = partial(PendingModel.build, task=task)
    return await create_model(
        request, rows_reader(request), build, "fit", key, "fit" if is_job else None
    )


@router.post(
    "/models/{model_id}/append",
    summary="Add rows to a model",
    status_code=201,
    response_model=StoredFit,
    responses=CREATED_OR_ACCEPTED,
    openapi_extra=rows_body(AppendRequest, _APPEND_EXAMPLES),
)
async def append(
    request: Request, model_id: ModelInPath, key: KeyHeader = None, _: PreferHeader = None
) -> Response:
    """Makes a new model, as if fitted on the earlier rows and these. The old one stays.

    If the model has a name, the result is its next version. A bare name always adds to the newest
    version; an ID, `name@3` or `name@live` that is no longer the newest gets 409.
    """
    build = partial(PendingModel.append_to, reference=model_id)
    kind: JobKind | None = "append" if wants_job(request) else None
    return await create_model(
        request, rows_reader(request), build, f"append {model_id!a}", key, kind
    )
