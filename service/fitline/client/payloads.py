"""Rows and options as a request's body: JSON when small, a file upload when large."""

import io
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
from pydantic_core import PydanticSerializationError, to_json

from fitline.client.options import Fields, is_named_by, target_in
from fitline.client.transport import Transport
from fitline.errors import InvalidError

if TYPE_CHECKING:
    from fitline.client.frames import NamedColumns

# The server answers small JSON without a hop to a worker; past this many cells, Arrow is quicker.
MOST_JSON_CELLS = 10_000
JSON = {"Content-Type": "application/json"}

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class ColumnNames:
    """The names to give the columns of a bare array, and `y`, when they are sent to a model."""

    features: Sequence[str] = ()
    # Those of the array that it was fitted on, which may differ from `features` in count or order.
    fitted: Sequence[str] = ()
    target: str = "y"

    def solving_for(self, feature: str | None) -> "ColumnNames":
        """With the target in that feature's place."""
        features, fitted = (
            [self.target if name == feature else name for name in names]
            for names in (self.features, self.fitted)
        )
        return ColumnNames(features, fitted, self.target)

    def for_array(self, width: int) -> Sequence[str] | None:
        """Names in place of x1, x2, …; or None, to leave that to the server."""
        if width == len(self.fitted):
            return self.fitted
        return self.features if width == len(self.features) else None


@dataclass(frozen=True)
class Payload:
    fields: Fields
    file: bytes | Path | None = None
    names: ColumnNames = ColumnNames()

    def post(self, transport: Transport, path: str, **headers: str) -> httpx.Response:
        if self.file is None:
            return transport.send(
                "POST", path, content=_as_json(self.fields), headers=JSON | headers
            )
        form = {k: v if isinstance(v, str) else json.dumps(v) for k, v in self.fields.items()}
        with self.file.open("rb") if isinstance(self.file, Path) else io.BytesIO(self.file) as file:
            files = {"file": ("rows", file)}
            return transport.send("POST", path, data=form, files=files, headers=headers)


def _as_json(fields: Fields) -> bytes:
    """Infinity and broken text are let through, so that the server can name their place."""
    try:
        return to_json(fields, inf_nan_mode="constants")
    except PydanticSerializationError:
        return json.dumps(fields).encode()


def payload_to_fit(data: Any, y: Any, source: Source | None, fields: Fields) -> Payload:
    if (data is None) == (source is None) or (data is None and y is not None):
        detail = "Pass either rows as `data`, or files on the server as `source`."
        raise InvalidError("invalid_request", detail)
    if source is not None:
        patterns = [source] if isinstance(source, str | os.PathLike) else source
        return Payload(fields | {"source": [os.fspath(pattern) for pattern in patterns]})
    if (file := _file(data, y)) is not None:
        return Payload(fields, file)
    from fitline.client.frames import to_frame, to_target  # These load numpy and polars.

    frame = to_frame(data, partial(is_named_by, fields))
    is_array = not frame.named or "feature_names" in fields
    if "feature_names" in fields:
        frame.rename(fields.pop("feature_names"))
    names = ColumnNames(fitted=list(frame.columns) if is_array else [])
    if y is not None:
        own_name, column = to_target(y, data)
        frame.add(_name_target(fields, own_name, list(frame.columns)), column)
    _declare_categories(frame, fields)
    # Only `X` tells the server an array's order. Without that, a model that lists its columns in
    # another order would swap them when some other caller sent it the same array.
    keeps_order = frame.n_cells <= MOST_JSON_CELLS or "formula" in fields or "features" in fields
    if is_array and y is not None and frame.is_numeric and keeps_order:
        arrays = frame.as_arrays(labelled=True)
        return Payload(fields | arrays | {"feature_names": names.fitted}, None, names)
    return _as_table(frame, fields, names)


def payload_for_model(data: Any, y: Any, fields: Fields, names: ColumnNames) -> Payload:
    if (file := _file(data, y)) is not None:
        return Payload(fields, file)
    from fitline.client.frames import to_frame, to_target

    frame = to_frame(data, lambda _: True)  # Spare columns are ignored, so an index does no harm.
    given = fields.pop("feature_names", None)
    if renamed := given or (None if frame.named else names.for_array(len(frame.columns))):
        frame.rename(renamed)
    if y is not None:
        frame.add(names.target, to_target(y, data)[1])
    if frame.named:
        return _as_table(frame, fields, names)
    return Payload(fields | frame.as_arrays(labelled=y is not None))


def _file(data: Any, y: Any) -> bytes | Path | None:
    if not isinstance(data, str | os.PathLike | bytes | io.IOBase):
        return None
    if y is not None:
        raise InvalidError(
            "invalid_request", "A file holds its own target. Name that column with target=."
        )
    if isinstance(data, io.IOBase):
        content = data.read()
        return content.encode() if isinstance(content, str) else bytes(content)
    if isinstance(data, bytes):
        return data
    path = Path(data).expanduser()
    # A pipe has no size, and could not be read again for a retry.
    return path if path.is_file() else path.read_bytes()


def _name_target(fields: Fields, own_name: str | None, features: Sequence[str]) -> str:
    if "formula" in fields:
        return target_in(fields["formula"], features)
    name: str = fields.setdefault("target", own_name or ("target" if "y" in features else "y"))
    return name


def _declare_categories(frame: "NamedColumns", fields: Fields) -> None:
    """Lists them in `categorical`, or a category of numbers would be fitted as a slope."""
    numbers = (target_in(fields.get("formula", ""), ()), *map(fields.get, ("target", "weights")))
    if declared := [name for name in frame.categories if name not in numbers]:
        fields["categorical"] = list(dict.fromkeys([*fields.get("categorical", ()), *declared]))


def _as_table(frame: "NamedColumns", fields: Fields, names: ColumnNames) -> Payload:
    has_mixed_types = any(isinstance(column, list) for column in frame.columns.values())
    if frame.n_cells <= MOST_JSON_CELLS or has_mixed_types:
        return Payload(fields | frame.as_data(), None, names)
    return Payload(fields, frame.as_arrow(), names)
