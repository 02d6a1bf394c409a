"""GET and POST /metrics."""

from fastapi import APIRouter, Request, Response

from fitline.api.example import LABELLED_EXAMPLES
from fitline.api.openapi import rows_body
from fitline.api.replies import as_json
from fitline.api.routing import ModelInQuery, take_rows
from fitline.api.schemas import ScoreRequest
from fitline.api.services import respond, services_of
from fitline.api.tasks import score_body
from fitline.contract.metrics import Score, TrainingMetrics
from fitline.operations.score import training_metrics

router = APIRouter(tags=["Judge"])


@router.get("/metrics", summary="Metrics of the training fit", response_model=TrainingMetrics)
async def get_metrics(request: Request, query: ModelInQuery) -> Response:
    """Sums of squares, R², the F test and information criteria, defined as in R's `lm`."""
    model = await services_of(request).registry.get(query.model_id)
    return respond(as_json(training_metrics(model)))


@router.post(
    "/metrics",
    summary="Score labelled rows",
    response_model=Score,
    openapi_extra=rows_body(ScoreRequest, LABELLED_EXAMPLES),
)
async def score_rows(request: Request) -> Response:
    """The model's errors on rows whose target is known."""
    services, intake = take_rows(request)
    return await services.compute_on_body(intake, score_body)
