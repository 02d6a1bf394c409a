"""A body into options and rows. Runs on the event loop for small JSON, otherwise in a worker."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from mmap import ACCESS_READ, mmap
from pathlib import Path
from types import UnionType
from typing import Any, Generic, TypeVar, Union, cast, get_args, get_origin

from pydantic import BaseModel

from fitline import memory
from fitline.contract.options import ReadOptions, row_numbers
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import Rows
from fitline.requests.arrays import arrays_from_json, parse_with_arrays
from fitline.requests.schemas import CompareRequest, EffectsRequest, FitRequest, RowFields
from fitline.requests.validation import parse_json, parse_object, validate
from fitline.tables.json_layouts import has_bare_rows, most_rows, read_json
from fitline.wording import listing, quote

R = TypeVar("R", bound=RowFields)

_TABLE_FIELDS = ("data", "dataframe_records", "dataframe_split")
ROW_FIELDS = ("X", "y", *_TABLE_FIELDS)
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
    # The field that the rows came in: `X`, `data`, `file` and so on. Empty if none came.
    source: str
    body: RequestBody

    @property
    def reading(self) -> ReadOptions:
        return cast(ReadOptions, self.options)  # Every request with rows has these options.

    def rows(self) -> Rows:
        fields, form = self.row_fields, self.body.form
        if form and form.has_file:
            from fitline.tables.files import read_file  # Keeps polars out of the server process.

            return read_file(self.body.content, self.reading, max_bytes=form.max_file_size)
        if "X" in fields:
            return arrays_from_json(fields["X"], fields.get("y"), self.options.feature_names)
        return read_json(fields[self.source], self.source, self.reading)

    def single_row(self, model: Model) -> dict[str, Any] | None:
        """The cells by name, if the request is a single record or a single row of `X`."""
        rows = self.row_fields.get(self.source)
        if type(rows) is not list or len(rows) != 1 or self.source == "dataframe_split":
            return None
        if self.source != "X":
            return rows[0] if type(rows[0]) is dict else None
        row = rows[0] if type(rows[0]) is list else rows
        by_position = self.options.feature_names is None and model.numeric_features
        if by_position and len(row) == len(model.features):
            return dict(zip(model.features, row, strict=True))
        return None

    @property
    def n_rows(self) -> int:
        """For a small JSON body: no fewer than it has, unless `rows` will refuse their shape."""
        return most_rows(self.row_fields.get(self.source))


def parse_request(body: RequestBody, schema: type[R]) -> ParsedRequest[R]:
    form = body.form
    fields = _form_values(form.fields, schema) if form else _json_values(body.content)
    known, row_fields = schema.__pydantic_fields__, {}
    for name in ROW_FIELDS:
        if name in fields and name in known and (value := fields.pop(name)) is not None:
            row_fields[name] = _unquoted(name, value) if type(value) is str else value
    # Every form value is text, so "0.5" and "true" must be read as what they spell.
    options = validate(schema, fields, strict=False if form else None)
    source = _one_source({*row_fields, "file"} if form and form.has_file else row_fields, options)
    parsed = ParsedRequest(options, row_fields, source, body)
    if parsed.reading.column_names and source in row_fields:
        _check_column_names(source, row_fields[source])
    return parsed


def _unquoted(name: str, text: str) -> Any:
    """pandas' `to_json` gives text, which often goes into a body as it is."""
    is_table = name in _TABLE_FIELDS and text.startswith(("[", "{"))
    return parse_json(text.encode(), f"The text in `{name}`") if is_table else text


def _check_column_names(source: str, rows: object) -> None:
    if source == "X":
        detail = "`column_names` does not go with `X`. Name its columns in `feature_names`."
        raise InvalidError("invalid_request", detail)
    if not has_bare_rows(rows):
        detail = f"`column_names` is for rows that are lists, but those of `{source}` are not."
        raise InvalidError("unexpected_header", f"{detail} Remove it.")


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


def _one_source(given: Iterable[str], request: R) -> str:
    sources = sorted(given)
    if has_y := "y" in sources:
        sources.remove("y")
    if isinstance(request, FitRequest) and request.source is not None:
        sources.append("source")
    if not sources and isinstance(request, CompareRequest | EffectsRequest):
        return ""
    if not sources:
        raise InvalidError(
            "no_rows", "The request has no rows. Send `X`, a table as `data`, or upload a `file`."
        )
    if len(sources) > 1:
        sent = listing(f"`{name}`" for name in sources)
        raise InvalidError("invalid_request", f"Rows came as {sent}. Send only one of them.")
    if sources != ["X"] and (has_y or request.feature_names is not None):
        raise InvalidError(
            "invalid_request",
            f"`y` and `feature_names` go only with `X`. With `{sources[0]}`, the target and the "
            "features are columns of the table.",
        )
    return sources[0]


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
    if name == "exclude_rows":
        return row_numbers(texts)
    field = schema.model_fields.get(name)
    containers = _containers(field.annotation) if field else set()
    first = texts[0].lstrip()
    is_json = name in ROW_FIELDS or first.startswith(('["', "{") if dict in containers else '["')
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
