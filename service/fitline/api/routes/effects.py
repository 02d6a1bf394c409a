"""POST /effects."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.example import LABELLED_EXAMPLES
from fitline.api.openapi import CSV_ANSWER, rows_body
from fitline.api.routes.common import rows_reader, wants_csv
from fitline.api.services import services_of
from fitline.contract.effects import Effects
from fitline.contract.models import EXAMPLE_ID
from fitline.requests.schemas import EffectsRequest
from fitline.requests.tasks import effects_body

router = APIRouter(tags=["Explain"])

_AREA = {"model_id": EXAMPLE_ID, "variable": "area"}
_EXAMPLES = {
    "A slope": _AREA,
    "At chosen values of another feature": _AREA | {"at": {"age": [10, 40]}},
    "Averaged over rows": LABELLED_EXAMPLES["A table of records"] | _AREA,
    "Hypotheses": {"model_id": EXAMPLE_ID, "hypotheses": ["area = 11", "area + 3*age = 0"]},
}
_DESCRIPTION = "The estimates. `Accept: text/csv` gives them as one table instead."


@router.post(
    "/effects",
    summary="How much a feature matters",
    response_model=Effects,
    responses={200: CSV_ANSWER[200] | {"description": _DESCRIPTION}},
    openapi_extra=rows_body(EffectsRequest, _EXAMPLES),
)
async def effects(request: Request) -> Response:
    """A number's slopes, a category's adjusted means and their differences, or tests of linear
    hypotheses. Other features stand as in R's emmeans, unless rows are sent to average over."""
    task = partial(effects_body, csv=wants_csv(request))
    return await services_of(request).compute_on_body(rows_reader(request), task)
