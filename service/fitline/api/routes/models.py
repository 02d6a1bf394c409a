"""Stored models: export and import, listing, reading, deleting, and aliases."""

import json
from functools import partial
from importlib.resources import files
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from fitline.api.jobs.pending import PendingModel
from fitline.api.jobs.submit import CREATED, KeyHeader, create_model
from fitline.api.openapi import json_body
from fitline.api.routes.common import ModelInPath, PageQuery, QueryParameters, example, read_options
from fitline.api.services import respond, services_of
from fitline.api.upload.reader import BodyReader
from fitline.contract.fit import StoredFit
from fitline.contract.models import (
    ALIAS_PATTERN,
    EXAMPLE_ID,
    MAX_VERSION,
    NAME_PATTERN,
    Alias,
    AliasTarget,
    ModelList,
    Name,
)
from fitline.contract.options import Scale, Unseen
from fitline.contract.sql import Dialect, SqlOptions
from fitline.errors import InvalidError
from fitline.requests.replies import as_json, fit_as_json
from fitline.requests.schemas import MODEL_ID_HELP
from fitline.requests.sql import SQL, export_sql
from fitline.requests.tasks import export_model, import_body
from fitline.requests.validation import validate

router = APIRouter(tags=["Models"])

_DOCUMENT = {
    "type": "object",
    "description": "A model as exported. Pass it on unchanged: its fields are not an interface.",
    "properties": {"format_version": {"type": "integer", "description": "The stored form."}},
}
_EXPORTED = json.loads(files("fitline.api").joinpath("exported_example.json").read_bytes())
_ALIAS_PATH = "/models/{name}/aliases/{alias}"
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


def _for_sql(name: str) -> str:
    return f"With `format=sql`. {SqlOptions.model_fields[name].description}"


class _ExportQuery(QueryParameters):
    format: Literal["json", "sql"] = Field(
        "json", description="`json` can be imported. `sql` is a query that predicts a table's rows."
    )
    sums: bool | None = Field(
        None,
        description="Whether to include the sums of the training rows, which standard errors and "
        "appends need. Default: only if no row can be worked out from them.",
    )
    dialect: Dialect | None = Field(None, description=_for_sql("dialect"))
    table: str | None = Field(None, description=_for_sql("table"))
    keep: list[str] = Field(default_factory=list, description=_for_sql("keep"))
    lower_names: bool | None = Field(None, description=_for_sql("lower_names"))
    scale: Scale | None = Field(None, description=_for_sql("scale"))
    unseen: Unseen | None = Field(None, description=_for_sql("unseen"))


class _ImportQuery(QueryParameters):
    name: Name | None = Field(None, description="Stores the model as this name's next version.")


class _DeleteQuery(QueryParameters):
    up_to: int | None = Field(
        None,
        ge=1,
        le=MAX_VERSION,
        description="With a bare name: deletes this version and every earlier one.",
    )


class _ModelsQuery(PageQuery):
    name: Name | None = Field(None, description="Lists only this name's versions.")
    prefix: str = Field(
        "", max_length=100, description="Lists only the names that start so. Case counts."
    )


@router.get(
    "/models/{model_id}/export",
    summary="Export a model",
    responses={
        200: {
            "content": {
                "application/json": {"schema": _DOCUMENT},
                SQL: {"schema": {"type": "string"}},
            }
        }
    },
)
async def export(
    request: Request, model_id: ModelInPath, query: Annotated[_ExportQuery, Query()]
) -> Response:
    """Plain JSON, with no training rows. Imported elsewhere, it predicts the same to the bit.

    If it leaves out the sums of the rows, its `warnings` say why, and what is lost.

    With `format=sql`, a `dialect` and a `table`: one `SELECT` whose last column is `prediction`.
    """
    given = query.model_dump(exclude_defaults=True, exclude={"format"})
    for name in given:
        if (name in SqlOptions.model_fields) != (query.format == "sql"):
            other = "json" if query.format == "sql" else "sql"
            raise InvalidError("invalid_request", f"`{name}` is used only with `format={other}`.")
    task = partial(export_model, sums=query.sums)
    if query.format == "sql":
        task = partial(export_sql, options=validate(SqlOptions, given))
    return await services_of(request).compute_on_model(model_id, task, request)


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
    request: Request, query: Annotated[_ImportQuery, Query()], key: KeyHeader = None
) -> Response:
    """The model gets a new ID, and no name unless you give one."""
    reader = BodyReader(request, services_of(request).settings)
    build = partial(PendingModel.build, task=partial(import_body, name=query.name))
    return await create_model(request, reader, build, f"import {query.name or ''}", key)


@router.get("/models", summary="List models", response_model=ModelList)
async def list_models(request: Request, page: Annotated[_ModelsQuery, Query()]) -> Response:
    """Most recently stored first, with the aliases that point at each."""
    registry, root = services_of(request).registry, services_of(request).settings.root_path
    listed = await registry.page(page.limit, page.cursor, page.name, page.prefix, root)
    return respond(as_json(listed))


@router.get("/models/{model_id}", summary="The fit's answer again", response_model=StoredFit)
async def get_model(request: Request, model_id: ModelInPath) -> Response:
    """Coefficients, metrics and warnings, as `/fit` returned them."""
    model = await services_of(request).registry.get(model_id)
    return respond(fit_as_json(model.result(), services_of(request).settings.root_path))


@router.delete("/models/{model_id}", summary="Delete a model", status_code=204)
async def delete_model(
    request: Request,
    model_id: Annotated[str, Path(description=MODEL_ID_HELP)],
    query: Annotated[_DeleteQuery, Query()],
) -> Response:
    """Safe to retry. A name with several versions needs `name@3` or `up_to`.

    A version that an alias points at cannot be deleted.
    """
    await services_of(request).registry.delete(model_id, query.up_to)
    return Response(status_code=204)


@router.put(
    _ALIAS_PATH,
    summary="Point an alias at a version",
    response_model=Alias,
    openapi_extra=json_body(AliasTarget, {"Promote version 1": {"version": 1}}),
)
async def set_alias(request: Request, name: _Name, alias: _Alias) -> Response:
    """Callers of `name@alias` get this version from now on. To roll back, point it back."""
    target = await read_options(request, AliasTarget)
    registry = services_of(request).registry
    return respond(as_json(await registry.set_alias(name, alias, target.version)))


@router.delete(_ALIAS_PATH, summary="Delete an alias", status_code=204)
async def delete_alias(request: Request, name: _Name, alias: _Alias) -> Response:
    """The version that it pointed at stays."""
    await services_of(request).registry.delete_alias(name, alias)
    return Response(status_code=204)
