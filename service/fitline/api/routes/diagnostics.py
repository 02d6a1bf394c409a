"""GET and POST /diagnostics."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.example import LABELLED_EXAMPLES
from fitline.api.openapi import CSV_ANSWER, rows_body
from fitline.api.routing import ModelInQuery, take_rows, wants_csv
from fitline.api.schemas import ScoreRequest
from fitline.api.services import services_of
from fitline.api.tasks import diagnose_body, diagnose_model
from fitline.contract.diagnostics import Diagnostics, RowDiagnostics

router = APIRouter(tags=["Judge"])


@router.get("/diagnostics", summary="What may be wrong with a model", response_model=Diagnostics)
async def get_diagnostics(request: Request, query: ModelInQuery) -> Response:
    """Findings with their remedies, collinearity, residual tests and influential rows."""
    services = services_of(request)
    model = await services.registry.get(query.model_id)
    return await services.compute(partial(diagnose_model, model))


@router.post(
    "/diagnostics",
    summary="Residuals and influence, row by row",
    response_model=RowDiagnostics,
    responses=CSV_ANSWER,
    openapi_extra=rows_body(ScoreRequest, LABELLED_EXAMPLES),
)
async def diagnose_rows(request: Request) -> Response:
    """Send the training rows again to get studentized residuals and Cook's distances too."""
    services, intake = take_rows(request)
    return await services.compute_on_body(intake, partial(diagnose_body, csv=wants_csv(request)))
