"""Moving a model between services."""

import json
from functools import partial
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fitline.api.creation import CREATED, KeyHeader, create_model
from fitline.api.intake import Intake
from fitline.api.openapi import json_body
from fitline.api.routing import ModelInPath, Parameters
from fitline.api.services import services_of
from fitline.api.tasks import export_model, import_body
from fitline.contract.models import Name
from fitline.contract.stored import StoredFit

router = APIRouter(tags=["Models"])

_DOCUMENT = {
    "type": "object",
    "description": "A model as exported. Pass it on unchanged: its fields are not an interface.",
    "properties": {"format_version": {"type": "integer", "description": "The stored form."}},
}
_EXPORTED = json.loads(files("fitline.api").joinpath("exported_example.json").read_bytes())


class _Naming(Parameters):
    name: Name | None = Field(None, description="Stores the model as this name's next version.")


@router.get(
    "/models/{model_id}/export",
    summary="Export a model",
    responses={200: {"content": {"application/json": {"schema": _DOCUMENT}}}},
)
async def export(request: Request, model_id: ModelInPath) -> Response:
    """Plain JSON, with no training rows. Imported elsewhere, it predicts the same to the bit."""
    services = services_of(request)
    model = await services.registry.get(model_id)
    return await services.compute(partial(export_model, model))


@router.post(
    "/models/import",
    name="import",
    summary="Import a model",
    status_code=201,
    response_model=StoredFit,
    responses=CREATED,
    openapi_extra=json_body(_DOCUMENT, {"An exported model": _EXPORTED}),
)
async def import_model(
    request: Request, naming: Annotated[_Naming, Query()], key: KeyHeader = None
) -> Response:
    """The model gets a new ID, and no name unless you give one."""
    services = services_of(request)
    intake = Intake(request, services.settings)
    task = partial(import_body, name=naming.name)
    purpose = f"import {naming.name or ''}"
    return await create_model(services, intake, lambda making: making.make(task), key, purpose)
