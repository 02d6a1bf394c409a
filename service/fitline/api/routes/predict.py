"""POST /predict."""

from functools import partial
from typing import cast

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from fitline.api.decode import only_row, read_fields, rows_of
from fitline.api.openapi import CSV_ANSWER, rows_body
from fitline.api.replies import as_json
from fitline.api.routing import is_quick, take_rows, wants_csv
from fitline.api.schemas import PredictRequest
from fitline.api.services import respond
from fitline.api.tasks import predict_body
from fitline.contract.models import EXAMPLE_ID
from fitline.contract.predict import Predictions
from fitline.operations.predict import predict as predict_rows
from fitline.operations.predict_one import predict_one

router = APIRouter(tags=["Predict"])

_EXAMPLES = {
    "Records, with an interval": {
        "model_id": EXAMPLE_ID,
        "data": [{"area": 55, "age": 10}, {"area": 90, "age": 35}],
        "interval": "prediction",
    },
    "Arrays": {"model_id": EXAMPLE_ID, "X": [[55, 10], [90, 35]]},
    "What each term adds": {"model_id": EXAMPLE_ID, "X": [[55, 10]], "explain": True},
}


@router.post(
    "/predict",
    summary="Predict new rows",
    response_model=Predictions,
    responses=CSV_ANSWER,
    openapi_extra=rows_body(PredictRequest, _EXAMPLES),
)
async def predict(request: Request) -> Response:
    """One prediction for each row, in order. A row with a missing value gets null."""
    services, intake = take_rows(request)
    csv = wants_csv(request)
    if not csv and (text := await intake.small()) is not None:
        options, bulk = read_fields(text, PredictRequest)
        cached = services.registry.cache.get(options.model_id)
        cells = cached and only_row(bulk, options, cached.model)
        if cached and cells and (answer := predict_one(cached.model, cells, options)):
            return respond(as_json(answer))
        rows = rows_of(bulk, options)
        entry = await services.registry.find(options.model_id)
        if is_quick(entry, rows, options):
            return respond(as_json(predict_rows(entry.model, rows, options)))
    return await services.compute_on_body(intake, partial(predict_body, csv=csv))


ROUTE = cast(APIRoute, router.routes[0])
