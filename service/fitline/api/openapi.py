"""What FastAPI cannot infer for the OpenAPI document, since routes read their own bodies."""

import json
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from fitline.api.middleware.access import is_open
from fitline.api.problems import is_v2
from fitline.api.v2.messages import InferenceError
from fitline.contract.base import PROBLEM_JSON, Problem
from fitline.contract.models import EXAMPLE_ID
from fitline.requests.decode import ROW_FIELDS

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
# These wait as text for `complete`: FastAPI would drop an example's nulls.
_MODEL, _EXAMPLES = "x-model", "x-examples"
_NOT_IN_FORM = (*ROW_FIELDS, "feature_names", "source")
_FIRST_IN_FORM = ("file", "model_id", "target", "formula", "solver")
_ERRORS = {
    "4XX": "The request is at fault: `detail` says where, and how to mend it.",
    "503": "The service is busy or has lost its store. Retry after `Retry-After` seconds.",
}
_REQUEST_ID = {
    "name": "X-Request-ID",
    "in": "header",
    "required": False,
    "description": "Kept in the answer and the log. Default: a new one.",
    "schema": {"type": "string"},
}

CSV_ANSWER: dict[int | str, Json] = {
    200: {
        "description": "One entry for each row sent. `Accept: text/csv` gives a table instead.",
        "content": {"text/csv": {"schema": {"type": "string"}}},
        "headers": {
            name: {"description": f"In a CSV answer: {meaning}.", "schema": {"type": "string"}}
            for name, meaning in {
                "Fitline-Warnings": "the warnings' codes, comma-separated",
                "Fitline-Model-Id": "the model that answered",
                "Fitline-Model-Version": "its version, if it has a name",
            }.items()
        },
    }
}


def json_body(schema: type[BaseModel] | Json, examples: Mapping[str, object]) -> Json:
    """For a route's `openapi_extra`."""
    extra: Json = {_EXAMPLES: json.dumps(examples)}
    if isinstance(schema, type):
        extra[_MODEL] = f"{schema.__module__}:{schema.__name__}"
        schema = {"$ref": _REFERENCE.format(model=schema.__name__)}
    content = {"application/json": {"schema": schema}}
    return extra | {"requestBody": {"required": True, "content": content}}


def rows_body(schema: type[BaseModel], examples: Mapping[str, object]) -> Json:
    """JSON, or a form with a file."""
    extra = json_body(schema, examples)
    extra["requestBody"]["content"]["multipart/form-data"] = _form(schema)
    # For a route with two kinds of body and no optional parameter, openapi-python-client writes
    # a module that does not import.
    return extra | {"parameters": [_REQUEST_ID]}


def complete(document: Json) -> Json:
    """Adds the request schemas and examples, the errors and the keys to what FastAPI generated."""
    models: set[type[BaseModel]] = {Problem, InferenceError}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            if model := operation.pop(_MODEL, None):
                models.add(resolve_name(model))
            if examples := operation.pop(_EXAMPLES, None):
                operation["requestBody"]["content"]["application/json"]["examples"] = {
                    name: {"value": value} for name, value in json.loads(examples).items()
                }
            _describe_errors(path, operation)
            if not is_open(path):
                # The empty choice: a service with no keys asks for none.
                operation["security"] = [{"key": []}, {}]
    _add_components(document["components"], models)
    return document


def _add_components(components: Json, models: set[type[BaseModel]]) -> None:
    inputs = [(model, "validation") for model in sorted(models, key=lambda model: model.__name__)]
    schemas = models_json_schema(inputs, ref_template=_REFERENCE)[1]["$defs"]  # type: ignore[arg-type]
    for schema in schemas.values():
        for field in schema.get("properties", {}).values():
            _default_in_words(field)
    schemas |= components["schemas"]
    unused = ("HTTPValidationError", "ValidationError")
    components["schemas"] = {name: schemas[name] for name in sorted(schemas) if name not in unused}
    components["securitySchemes"] = {
        "key": {"type": "http", "scheme": "bearer", "description": "Needed only if keys are set."}
    }


def _default_in_words(field: Json) -> None:
    """openapi-typescript makes a field that has a `default` a required one."""
    if (default := field.pop("default", None)) is not None:
        field["description"] += f" Default: {str(default).lower()}."


def _describe_errors(path: str, operation: Json) -> None:
    media, model = ("application/json", InferenceError) if is_v2(path) else (PROBLEM_JSON, Problem)
    content = {media: {"schema": {"$ref": _REFERENCE.format(model=model.__name__)}}}
    operation["responses"].pop("422", None)
    for status, description in _ERRORS.items():
        operation["responses"][status] = {"description": description, "content": content}


def _form(schema: type[BaseModel]) -> Json:
    source = schema.model_json_schema()
    fields = {
        "file": {
            "type": "string",
            "format": "binary",
            "description": "A table: CSV, TSV, xlsx, xls, ods, Parquet, Arrow IPC, Stata or SPSS.",
        }
    }
    for name, field in source["properties"].items():
        if name not in _NOT_IN_FORM:
            fields[name] = _form_field(name, field)
    fields = {name: fields[name] for name in _FIRST_IN_FORM if name in fields} | fields
    required = ["file", *source.get("required", [])]
    lists = [name for name, field in fields.items() if field["type"] == "array"]
    return {
        "schema": {"type": "object", "properties": fields, "required": required},
        # Otherwise Swagger UI joins a list with commas, which a column's name may hold.
        "encoding": {name: {"style": "form", "explode": True} for name in lists},
    }


def _form_field(name: str, field: Json) -> Json:
    """Swagger UI sends a default or a made-up value for every field without an empty example."""
    kind: Json = field.get("anyOf", [field])[0]
    kept = {key: value for key, value in kind.items() if key not in ("default", "title")}
    _default_in_words(field)
    empty: object = [] if kept["type"] == "array" else ""
    return kept | {
        "description": field["description"],
        "example": EXAMPLE_ID if name == "model_id" else empty,
    }
