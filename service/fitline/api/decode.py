"""A body into options and rows. Runs on the event loop for small JSON, otherwise in a worker."""

from collections.abc import Sequence
from mmap import ACCESS_READ, mmap
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel

from fitline.api.body import Body, Form
from fitline.api.bulk import parse_with_arrays
from fitline.api.cells import arrays_from_json
from fitline.api.schemas import AppendRequest, FitRequest, PredictRequest, ScoreRequest
from fitline.api.validation import parse_json, parse_object, validate
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import Rows
from fitline.tables.json_table import table_from_json
from fitline.wording import listing, quote

R = TypeVar("R", bound=AppendRequest | FitRequest | PredictRequest | ScoreRequest)

_BULK_FIELDS = ("X", "y", "data")
_LARGE_JSON = 2**15


def decode(body: Body, schema: type[R]) -> tuple[R, Rows]:
    request, bulk = read_body(body, schema)
    return request, rows_in(body, bulk, request)


def read_body(body: Body, schema: type[R]) -> tuple[R, dict[str, Any]]:
    """As `read_fields`, for a body of either kind."""
    if body.form is not None:
        return _read_form(body.form, schema)
    if isinstance(body.content, bytes):
        return read_fields(body.content, schema)
    with body.content.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as text:
        return read_fields(text, schema)


def read_fields(text: bytes | mmap, schema: type[R]) -> tuple[R, dict[str, Any]]:
    """The validated options, and the fields that hold rows, which are not yet checked."""
    fields = (len(text) > _LARGE_JSON and parse_with_arrays(text)) or parse_object(text[:])
    bulk = _take_bulk(fields, schema)
    request = validate(schema, fields)
    _check_one_source(bulk, request)
    return request, bulk


def only_row(bulk: dict[str, Any], request: R, model: Model) -> dict[str, Any] | None:
    """The cells by name, if the request is a single record or a single row of `X`."""
    rows = bulk.get("X", bulk.get("data"))
    if type(rows) is not list or len(rows) != 1:
        return None
    if "data" in bulk:
        return rows[0] if type(rows[0]) is dict else None
    row = rows[0] if type(rows[0]) is list else rows
    plain = request.feature_names is None and model.numeric_features
    return (
        dict(zip(model.features, row, strict=True))
        if plain and len(row) == len(model.features)
        else None
    )


def _read_form(form: Form, schema: type[R]) -> tuple[R, dict[str, Any]]:
    fields = _form_values(form.fields, schema)
    if "file" in fields:
        raise InvalidError(
            "invalid_request",
            f"`file` holds the text {quote(fields['file'])}, not a file. With curl, put @ before "
            "the name: -F file=@rows.csv",
        )
    bulk = _take_bulk(fields, schema)
    # Every form value is text, so "0.5" and "true" must be read as what they spell.
    request = validate(schema, fields, strict=False)
    _check_one_source({**bulk, "file": True} if form.has_file else bulk, request)
    return request, bulk


def rows_in(body: Body, bulk: dict[str, Any], request: R) -> Rows:
    if body.form is None or not body.form.has_file:
        return rows_of(bulk, request)
    from fitline.tables.files import read_file  # Spares the server process from loading polars.

    return read_file(body.content, request, max_bytes=body.form.max_file_size)


def _take_bulk(fields: dict[str, Any], schema: type[R]) -> dict[str, Any]:
    known = schema.__pydantic_fields__
    taken = {name: fields.pop(name, None) for name in _BULK_FIELDS if name in known}
    return {name: value for name, value in taken.items() if value is not None}


def _check_one_source(bulk: dict[str, Any], request: R) -> None:
    sources: list[str] = [name for name in ("X", "data", "file") if name in bulk]
    if isinstance(request, FitRequest) and request.source is not None:
        sources.append("source")
    if not sources:
        raise InvalidError(
            "no_rows", "The request has no rows. Send `X`, a table as `data`, or upload a `file`."
        )
    if len(sources) > 1:
        sent = listing(f"`{name}`" for name in sources)
        raise InvalidError("invalid_request", f"Rows came as {sent}. Send only one of them.")
    if sources != ["X"] and ("y" in bulk or request.feature_names is not None):
        raise InvalidError(
            "invalid_request",
            f"`y` and `feature_names` go only with `X`. With `{sources[0]}`, the target and the "
            "features are columns of the table.",
        )


def rows_of(bulk: dict[str, Any], request: R) -> Rows:
    if "X" in bulk:
        return arrays_from_json(bulk["X"], bulk.get("y"), request.feature_names)
    return table_from_json(bulk["data"], request)


def _form_values(fields: Sequence[tuple[str, str]], schema: type[BaseModel]) -> dict[str, Any]:
    repeated: dict[str, list[str]] = {}
    for name, text in fields:
        if text:
            repeated.setdefault(name, []).append(text)
    return {name: _form_value(name, texts, schema) for name, texts in repeated.items()}


def _form_value(name: str, texts: list[str], schema: type[BaseModel]) -> Any:
    field = schema.model_fields.get(name)
    containers = _containers(field.annotation) if field else set()
    first = texts[0].lstrip()
    is_json = name in _BULK_FIELDS or first.startswith(('["', "{") if dict in containers else '["')
    if containers and is_json and len(texts) == 1:
        return parse_json(first.encode(), f"The field `{name}`")
    if list in containers:
        return texts
    if field and len(texts) > 1:
        raise InvalidError(
            "invalid_request", f"`{name}` takes one value, but came {len(texts)} times."
        )
    return texts[0]


def _containers(annotation: Any) -> set[type]:
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = get_args(annotation) if is_union else [annotation]
    return {get_origin(kind) for kind in kinds} & {list, dict}
