"""Listing, reading and deleting models."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from fitline.api.replies import as_json, fit_as_json
from fitline.api.routing import ModelInPath, Page
from fitline.api.schemas import MODEL_ID_HELP
from fitline.api.services import respond, services_of
from fitline.contract.models import ModelList, Name
from fitline.contract.stored import StoredFit

router = APIRouter(tags=["Models"])


class _Page(Page):
    name: Name | None = Field(None, description="Lists only this name's versions.")


@router.get("/models", summary="List models", response_model=ModelList)
async def list_models(request: Request, page: Annotated[_Page, Query()]) -> Response:
    """Most recently stored first, with the aliases that point at each."""
    registry = services_of(request).registry
    return respond(as_json(await registry.page(page.limit, page.cursor, page.name)))


@router.get("/models/{model_id}", summary="The fit's answer again", response_model=StoredFit)
async def get_model(request: Request, model_id: ModelInPath) -> Response:
    """Coefficients, metrics and warnings, as `/fit` returned them."""
    model = await services_of(request).registry.get(model_id)
    return respond(fit_as_json(model.result()))


@router.delete("/models/{model_id}", summary="Delete a model", status_code=204)
async def delete_model(
    request: Request, model_id: Annotated[str, Path(description=MODEL_ID_HELP)]
) -> Response:
    """One model: a bare name deletes only its newest version. An alias on it prevents this."""
    await services_of(request).registry.delete(model_id)
    return Response(status_code=204)
