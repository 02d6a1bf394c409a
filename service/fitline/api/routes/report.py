"""A model's report and plots."""

from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import HTMLResponse
from pydantic import Field

from fitline.api.replies import Reply
from fitline.api.routing import ModelInPath, Parameters, example
from fitline.api.services import services_of
from fitline.model import Model
from fitline.report.kinds import KINDS, PlotFormat
from fitline.report.page import CONTENT_POLICY, render_report
from fitline.report.plots import MEDIA_TYPES, render_plot

router = APIRouter(tags=["Judge"])

_HEADERS = {
    "Content-Security-Policy": f"{CONTENT_POLICY}; frame-ancestors 'none'",
    # The address holds the model's ID.
    "Referrer-Policy": "no-referrer",
}
_IMAGE: dict[str, Any] = {"schema": {"type": "string", "format": "binary"}}

# Any text is let in, so that the refusal can list the plots that this model has.
_Kind = Annotated[
    str,
    Path(
        description="Which plot.",
        json_schema_extra={"enum": list(KINDS)},
        openapi_examples=example("fit"),
    ),
]


class _Image(Parameters):
    format: PlotFormat = Field("svg", description="The image's format.")


@router.get("/models/{model_id}/report", summary="A report to read", response_class=HTMLResponse)
async def get_report(request: Request, model_id: ModelInPath) -> Response:
    """One page with a verdict, findings, tables and plots. Saved or mailed, it needs no network."""
    services = services_of(request)
    model = await services.registry.get(model_id)
    task = partial(_report, model, str(request.base_url), services.settings.has_keys)
    return await services.compute(task)


@router.get(
    "/models/{model_id}/plots/{kind}",
    summary="One plot",
    response_class=Response,
    responses={200: {"content": dict.fromkeys(MEDIA_TYPES.values(), _IMAGE)}},
)
async def get_plot(
    request: Request, model_id: ModelInPath, kind: _Kind, image: Annotated[_Image, Query()]
) -> Response:
    """A plot that does not apply to the model is a 404 that says why, and lists those that do."""
    services = services_of(request)
    model = await services.registry.get(model_id)
    return await services.compute(partial(_plot, model, kind, image.format))


def _report(model: Model, url: str, needs_key: bool) -> Reply:
    page = render_report(model, url=url, served=True, needs_key=needs_key)
    return Reply(page.encode(), "text/html", _HEADERS)


def _plot(model: Model, kind: str, format: PlotFormat) -> Reply:
    return Reply(render_plot(model, kind, format), MEDIA_TYPES[format], _HEADERS)
