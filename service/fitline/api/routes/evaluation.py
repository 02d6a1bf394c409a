"""How well a model fits: metrics, diagnostics, its report and plots, comparisons, and drift."""

from functools import partial
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from fitline.api.example import LABELLED_EXAMPLES, synthetic_flats
from fitline.api.openapi import CSV_ANSWER, rows_body
from fitline.api.routes.common import (
    GroupQuery,
    ModelInPath,
    ModelInQuery,
    ModelQuery,
    QueryParameters,
    example,
    rows_reader,
    wanted_text,
    wants_csv,
)
from fitline.api.services import respond, services_of
from fitline.contract.compare import Comparison, TableFormat
from fitline.contract.diagnostics import Diagnostics, RowDiagnostics
from fitline.contract.drift import Drift
from fitline.contract.metrics import Score, TrainingMetrics
from fitline.contract.models import EXAMPLE_ID, EXAMPLE_IDS
from fitline.operations.diagnose import MOST_CORRELATED, USUALLY_CORRELATED
from fitline.operations.groups.diagnose import group_metrics
from fitline.operations.score import training_metrics
from fitline.report.page import CONTENT_POLICY
from fitline.report.plots import KINDS, MEDIA_TYPES, PlotFormat
from fitline.requests import tasks
from fitline.requests.replies import as_json
from fitline.requests.schemas import CompareRequest, DriftRequest, ScoreRequest

router = APIRouter(tags=["Judge"])

_IMAGE: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}
_TEXT: dict[str, Any] = {"schema": {"type": "string"}}
_NEW_FLATS = synthetic_flats(240)[200:]
_COMPARISONS = {
    "Nested models": {"model_ids": EXAMPLE_IDS},
    "A challenger on new rows": {"model_ids": EXAMPLE_IDS[::-1], "data": _NEW_FLATS},
    "A table": {"model_ids": EXAMPLE_IDS, "format": "markdown", "labels": ["Both", "Area alone"]},
}
_DRIFTS = {
    "Areas five times too large": {
        "model_id": EXAMPLE_ID,
        "data": [{"area": 5 * one["area"], "age": one["age"]} for one in _NEW_FLATS],
    },
    "Labelled rows with no drift": {"model_id": EXAMPLE_ID, "data": _NEW_FLATS},
}

# Any text is let in, so that the refusal can list the plots that this model has.
_Kind = Annotated[
    str,
    Path(
        description="Which plot.",
        json_schema_extra={"enum": list(KINDS)},
        openapi_examples=example("fit"),
    ),
]


class _DiagnosticsQuery(ModelQuery):
    max_correlated: int = Field(
        USUALLY_CORRELATED,
        ge=0,
        le=MOST_CORRELATED,
        description="How many terms `correlation` may cover. The most correlated are kept.",
    )


class _PlotQuery(QueryParameters):
    format: PlotFormat = Field("svg", description="The image's format.")


@router.get("/metrics", summary="Metrics of the training fit", response_model=TrainingMetrics)
async def get_metrics(request: Request, query: ModelInQuery) -> Response:
    """Sums of squares, R², the F test and information criteria, defined as in R's `lm`."""
    model = await services_of(request).registry.get(query.model_id)
    metrics = group_metrics(model, query.group) if query.group else training_metrics(model)
    return respond(as_json(metrics))


@router.post(
    "/metrics",
    summary="Score labelled rows",
    response_model=Score,
    openapi_extra=rows_body(ScoreRequest, LABELLED_EXAMPLES),
)
async def score_rows(request: Request) -> Response:
    """The model's errors on rows whose target is known."""
    return await services_of(request).compute_on_body(rows_reader(request), tasks.score_body)


@router.get("/diagnostics", summary="What may be wrong with a model", response_model=Diagnostics)
async def get_diagnostics(
    request: Request, query: Annotated[_DiagnosticsQuery, Query()]
) -> Response:
    """Findings with their remedies, collinearity, residual tests and influential rows."""
    task = partial(tasks.diagnose_model, max_correlated=query.max_correlated, group=query.group)
    return await services_of(request).compute_on_model(query.model_id, task, request)


@router.post(
    "/diagnostics",
    summary="Residuals and influence, row by row",
    response_model=RowDiagnostics,
    responses=CSV_ANSWER,
    openapi_extra=rows_body(ScoreRequest, LABELLED_EXAMPLES),
)
async def diagnose_rows(request: Request) -> Response:
    """Send the training rows again to get studentized residuals and Cook's distances too."""
    task = partial(tasks.diagnose_body, csv=wants_csv(request))
    return await services_of(request).compute_on_body(rows_reader(request), task)


@router.get("/models/{model_id}/report", summary="A report to read", response_class=HTMLResponse)
async def get_report(
    request: Request, model_id: ModelInPath, query: Annotated[GroupQuery, Query()]
) -> Response:
    """One page with a verdict, findings, tables and plots. Saved or mailed, it needs no network."""
    services = services_of(request)
    url, needs_key = str(request.base_url), services.settings.has_keys
    task = partial(tasks.report_model, url=url, needs_key=needs_key, group=query.group)
    return _protected(await services.compute_on_model(model_id, task, request))


@router.get(
    "/models/{model_id}/plots/{kind}",
    summary="One plot",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(MEDIA_TYPES.values(), _IMAGE)}},
)
async def get_plot(
    request: Request, model_id: ModelInPath, kind: _Kind, image: Annotated[_PlotQuery, Query()]
) -> Response:
    """A plot that does not apply to the model is a 404 that says why, and lists those that do."""
    task = partial(tasks.plot_model, kind=kind, format=image.format)
    return _protected(await services_of(request).compute_on_model(model_id, task, request))


@router.post(
    "/compare",
    summary="Rank models, or put their coefficients side by side",
    response_model=Comparison,
    responses={200: {"content": {f"text/{kind}": _TEXT for kind in get_args(TableFormat)}}},
    openapi_extra=rows_body(CompareRequest, _COMPARISONS),
)
async def compare(request: Request) -> Response:
    """With labelled rows: by their errors on those, with an interval for each difference from the
    first model. Without: by AIC, with a test for each nested pair, or as the table of a paper."""
    task = partial(tasks.compare_body, wanted=wanted_text(request, get_args(TableFormat)))
    return await services_of(request).compute_on_body(rows_reader(request), task)


@router.post(
    "/drift",
    summary="Whether new rows are still like the training rows",
    response_model=Drift,
    openapi_extra=rows_body(DriftRequest, _DRIFTS),
)
async def drift(request: Request) -> Response:
    """How far the predictions moved and which features moved them, with any new levels, new gaps
    or changed unit. With the target, also the errors, the intervals and the coefficients."""
    return await services_of(request).compute_on_body(rows_reader(request), tasks.drift_body)


def _protected(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = f"{CONTENT_POLICY}; frame-ancestors 'none'"
    response.headers["Referrer-Policy"] = "no-referrer"  # The address holds the model's ID.
    return response
