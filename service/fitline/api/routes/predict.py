"""POST /predict."""

from functools import partial
from typing import cast

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from fitline.api.openapi import CSV_ANSWER, rows_body
from fitline.api.routes.common import is_quick, rows_reader, wants_csv
from fitline.api.services import respond, services_of
from fitline.contract.models import EXAMPLE_ID
from fitline.contract.predict import Predictions
from fitline.operations.predict_one import predict_one
from fitline.requests.decode import RequestBody, parse_request
from fitline.requests.predictions import predict_body, predict_parsed
from fitline.requests.replies import as_json
from fitline.requests.schemas import PredictRequest

router = APIRouter(tags=["Predict"])

_EXAMPLES = {
    "Records, with an interval": {
        "model_id": EXAMPLE_ID,
        "data": [{"area": 55, "age": 10}, {"area": 90, "age": 35}],
        "interval": "prediction",
    },
    "With each row's ID": {
        "model_id": EXAMPLE_ID,
        "data": [{"id": "007", "area": 55, "age": 10}],
        "keep": ["id"],
    },
    "Arrays": {"model_id": EXAMPLE_ID, "X": [[55, 10], [90, 35]]},
    "What each term adds": {"model_id": EXAMPLE_ID, "X": [[55, 10]], "explain": True},
    "The area that a rent buys": {
        "model_id": EXAMPLE_ID,
        "data": [{"rent": 1000, "age": 10}],
        "solve_for": "area",
        "interval": "prediction",
    },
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
    services, reader, csv = services_of(request), rows_reader(request), wants_csv(request)
    if csv or (text := await reader.small()) is None:
        return await services.compute_on_body(reader, partial(predict_body, csv=csv), predicts=True)
    parsed = parse_request(RequestBody(text), PredictRequest)
    options = parsed.options
    entry = services.registry.cache.get(options.model_id)
    if entry is None:
        parsed.rows()  # As in a worker, faulty rows are reported ahead of an unknown model.
        entry = await services.registry.find(options.model_id)
    cells = parsed.single_row(entry.model)
    if cells and (answer := predict_one(entry.model, cells, options)):
        return respond(as_json(answer))
    if is_quick(entry, parsed.n_rows, options):
        return respond(predict_parsed(entry.model, parsed))
    return await services.compute(
        partial(predict_parsed, entry.model, parsed), request, predicts=True
    )


ROUTE = cast(APIRoute, router.routes[0])
