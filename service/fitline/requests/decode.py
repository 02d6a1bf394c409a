"""A body into options and rows. Runs on the event loop for small JSON, otherwise in a worker."""

import hashlib
from collections.abc import Container, Sequence
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from types import UnionType
from typing import Any, Generic, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel

from fitline import memory
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import Rows
from fitline.requests.arrays import arrays_from_json, parse_with_arrays
from fitline.requests.schemas import AppendRequest, FitRequest, PredictRequest, ScoreRequest
from fitline.requests.validation import parse_json, parse_object, validate
from fitline.tables.json_table import table_from_json
from fitline.wording import listing, quote

R = TypeVar("R", bound=AppendRequest | FitRequest | PredictRequest | ScoreRequest)

_ROW_FIELDS = ("X", "y", "data")
_LARGE_JSON = 2**15
_BYTES_A_JSON_VALUE = 40


@dataclass(frozen=True, slots=True)
class Form:
    fields: Sequence[tuple[str, str]]
    has_file: bool
    max_file_size: int


@dataclass(slots=True)
class RequestBody:
    """A body that has arrived whole, in the form that travels to a worker."""

    # JSON text or, with `form`, the uploaded file. What is large is on disk.
    content: bytes | Path
    form: Form | None = None

    def read(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else self.content.read_bytes()

    def digest(self) -> str:
        """The same for a retry, although a form's boundary changes each time."""
        fields = sorted(self.form.fields, key=lambda field: field[0]) if self.form else None
        digest = hashlib.sha256(ascii(fields).encode())
        if isinstance(self.content, bytes):
            digest.update(self.content)
        else:
            with self.content.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest()


@dataclass(slots=True)
class ParsedRequest(Generic[R]):
    """Validated options, and rows that are not yet checked. It can be sent to a worker."""

    options: R
    row_fields: dict[str, Any]
    body: RequestBody

    def rows(self) -> Rows:
        fields, form = self.row_fields, self.body.form
        if form and form.has_file:
            from fitline.tables.files import read_file  # Keeps polars out of the server process.

            return read_file(self.body.content, self.options, max_bytes=form.max_file_size)
        if "X" in fields:
            return arrays_from_json(fields["X"], fields.get("y"), self.options.feature_names)
        return table_from_json(fields["data"], self.options)

    def single_row(self, model: Model) -> dict[str, Any] | None:
        """The cells by name, if the request is a single record or a single row of `X`."""
        rows = self.row_fields.get("X", self.row_fields.get("data"))
        if type(rows) is not list or len(rows) != 1:
            return None
        if "data" in self.row_fields:
            return rows[0] if type(rows[0]) is dict else None
        row = rows[0] if type(rows[0]) is list else rows
        by_position = self.options.feature_names is None and model.numeric_features
        if by_position and len(row) == len(model.features):
            return dict(zip(model.features, row, strict=True))
        return None

    @property
    def n_rows(self) -> int:
        """For a small JSON body. Rows that `rows` will refuse for their shape may count as 0."""
        rows = self.row_fields.get("X", self.row_fields.get("data"))
        if isinstance(rows, dict):
            rows = next(iter(rows.values()), None)
        return len(rows) if isinstance(rows, list) else 0


def parse_request(body: RequestBody, schema: type[R]) -> ParsedRequest[R]:
    form = body.form
    fields = _form_values(form.fields, schema) if form else _json_values(body.content)
    known = schema.__pydantic_fields__
    taken = {name: fields.pop(name, None) for name in _ROW_FIELDS if name in known}
    row_fields = {name: value for name, value in taken.items() if value is not None}
    # Every form value is text, so "0.5" and "true" must be read as what they spell.
    options = validate(schema, fields, strict=False if form else None)
    _check_one_source({*row_fields, "file"} if form and form.has_file else row_fields, options)
    return ParsedRequest(options, row_fields, body)


def _json_values(content: bytes | Path) -> dict[str, Any]:
    if isinstance(content, bytes):
        return (len(content) > _LARGE_JSON and parse_with_arrays(content)) or parse_object(content)
    with content.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as text:
        _require_room(text)
        return parse_with_arrays(text) or parse_object(text[:])


def _require_room(text: mmap) -> None:
    sample = text[len(text) // 2 : len(text) // 2 + 2**16]
    values = sample.count(b",") * len(text) // len(sample)
    size = len(text) + _BYTES_A_JSON_VALUE * values
    memory.require(size, "Reading this JSON", "Upload the rows as a file, or send fewer.")


def _check_one_source(given: Container[str], request: R) -> None:
    sources: list[str] = [name for name in ("X", "data", "file") if name in given]
    if isinstance(request, FitRequest) and request.source is not None:
        sources.append("source")
    if not sources:
        raise InvalidError(
            "no_rows", "The request has no rows. Send `X`, a table as `data`, or upload a `file`."
        )
    if len(sources) > 1:
        sent = listing(f"`{name}`" for name in sources)
        raise InvalidError("invalid_request", f"Rows came as {sent}. Send only one of them.")
    if sources != ["X"] and ("y" in given or request.feature_names is not None):
        raise InvalidError(
            "invalid_request",
            f"`y` and `feature_names` go only with `X`. With `{sources[0]}`, the target and the "
            "features are columns of the table.",
        )


def _form_values(fields: Sequence[tuple[str, str]], schema: type[BaseModel]) -> dict[str, Any]:
    repeated: dict[str, list[str]] = {}
    for name, text in fields:
        if text:
            repeated.setdefault(name, []).append(text)
    values = {name: _form_value(name, texts, schema) for name, texts in repeated.items()}
    if "file" in values:
        raise InvalidError(
            "invalid_request",
            f"`file` holds the text {quote(values['file'])}, not a file. With curl, put @ before "
            "the name: -F file=@rows.csv",
        )
    return values


def _form_value(name: str, texts: list[str], schema: type[BaseModel]) -> Any:
    field = schema.model_fields.get(name)
    containers = _containers(field.annotation) if field else set()
    first = texts[0].lstrip()
    is_json = name in _ROW_FIELDS or first.startswith(('["', "{") if dict in containers else '["')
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
