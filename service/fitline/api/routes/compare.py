"""POST /compare."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fitline.api.openapi import json_body
from fitline.api.routing import read_options
from fitline.api.schemas import CompareRequest
from fitline.api.services import services_of
from fitline.api.tasks import compare_models
from fitline.contract.compare import Comparison
from fitline.contract.models import EXAMPLE_IDS

router = APIRouter(tags=["Judge"])


@router.post(
    "/compare",
    summary="Rank models fitted on the same rows",
    response_model=Comparison,
    openapi_extra=json_body(CompareRequest, {"Nested models": {"model_ids": EXAMPLE_IDS}}),
)
async def compare(request: Request) -> Response:
    """By AIC, with an F test for each nested pair."""
    services = services_of(request)
    wanted = await read_options(request, CompareRequest)
    models = [await services.registry.get(reference) for reference in wanted.model_ids]
    return await services.compute(partial(compare_models, models), request)
