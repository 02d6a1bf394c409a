"""Promotion and rollback."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from fitline.api.openapi import json_body
from fitline.api.replies import as_json
from fitline.api.routing import example, read_options
from fitline.api.services import respond, services_of
from fitline.contract.models import ALIAS_PATTERN, EXAMPLE_ID, NAME_PATTERN, Alias, AliasTarget

router = APIRouter(tags=["Models"])

_PATH = "/models/{name}/aliases/{alias}"
_Name = Annotated[
    str,
    Path(pattern=NAME_PATTERN, description="A model's name.", openapi_examples=example(EXAMPLE_ID)),
]
_Alias = Annotated[
    str,
    Path(
        pattern=ALIAS_PATTERN, description="Starts with a letter.", openapi_examples=example("live")
    ),
]


@router.put(
    _PATH,
    summary="Point an alias at a version",
    response_model=Alias,
    openapi_extra=json_body(AliasTarget, {"Promote version 1": {"version": 1}}),
)
async def set_alias(request: Request, name: _Name, alias: _Alias) -> Response:
    """Callers of `name@alias` get this version from now on. To roll back, point it back."""
    target = await read_options(request, AliasTarget)
    registry = services_of(request).registry
    return respond(as_json(await registry.set_alias(name, alias, target.version)))


@router.delete(_PATH, summary="Delete an alias", status_code=204)
async def delete_alias(request: Request, name: _Name, alias: _Alias) -> Response:
    """The version that it pointed at stays."""
    await services_of(request).registry.delete_alias(name, alias)
    return Response(status_code=204)
