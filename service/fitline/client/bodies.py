"""Rows and options as a request's body: JSON when small, a file upload when large."""

import io
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitline.client.options import Fields, as_form, is_named_by
from fitline.errors import InvalidError

if TYPE_CHECKING:
    from fitline.client.frames import Frame

# The server answers small JSON without a hop to a worker; past this many cells, Arrow is quicker.
MOST_JSON_CELLS = 10_000
JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Naming:
    """What a model calls the columns of a bare array, and `y`."""

    features: Sequence[str] = ()
    # The array that it was fitted on, which may have had more columns, or another order.
    fitted: Sequence[str] = ()
    target: str | None = None

    def for_array(self, numbered: Sequence[str]) -> Sequence[str] | None:
        if len(numbered) == len(self.fitted):
            return self.fitted
        if set(numbered) == set(self.features):
            return numbered
        return self.features if len(numbered) == len(self.features) else None


@dataclass(frozen=True)
class Body:
    fields: Fields
    file: bytes | Path | None = None
    naming: Naming = field(default_factory=Naming)

    @contextmanager
    def opened(self, headers: dict[str, str] | None = None) -> Iterator[dict[str, Any]]:
        """Arguments for httpx, which can send them any number of times."""
        if self.file is None:
            # Infinity is let through, so that the server can name its cell.
            content = json.dumps(self.fields, separators=(",", ":"))
            yield {"content": content, "headers": JSON | (headers or {})}
            return
        with self.file.open("rb") if isinstance(self.file, Path) else io.BytesIO(self.file) as file:
            files = {"file": ("rows", file)}
            yield {"data": as_form(self.fields), "files": files, "headers": headers}


def body_to_fit(data: Any, y: Any, fields: Fields) -> Body:
    if (file := _file(data, y)) is not None:
        return Body(fields, file)
    from fitline.client.frames import to_frame, to_target  # These load numpy and polars.

    frame = to_frame(data, partial(is_named_by, fields))
    is_array = not frame.named or "feature_names" in fields
    if "feature_names" in fields:
        frame.rename(fields.pop("feature_names"))
    fitted, target = list(frame.columns) if is_array else [], None
    if y is not None:
        own_name, column = to_target(y, data)
        target = fields.get("target") or own_name or ("target" if "y" in frame.columns else "y")
        frame.add(target, column)
        if "formula" not in fields:
            fields["target"] = target
    _declare_categories(frame, fields)
    return _encoded(frame, fields, Naming(fitted=fitted, target=target))


def body_for_model(data: Any, y: Any, fields: Fields, naming: Naming) -> Body:
    if (file := _file(data, y)) is not None:
        return Body(fields, file)
    from fitline.client.columns import json_cells
    from fitline.client.frames import to_frame, to_target

    frame = to_frame(data, lambda _: True)  # Spare columns are ignored, so an index does no harm.
    names = fields.pop("feature_names", None)
    if names := names or (None if frame.named else naming.for_array(list(frame.columns))):
        frame.rename(names)
    own_name, column = (None, None) if y is None else to_target(y, data)
    if not frame.named:  # Only the server knows what these columns are.
        cells = [json_cells(column) for column in frame.columns.values()]
        fields["X"] = cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))
        return Body(fields if column is None else fields | {"y": json_cells(column)})
    if column is not None:
        frame.add(naming.target or own_name or "y", column)
    return _encoded(frame, fields, naming)


def _file(data: Any, y: Any) -> bytes | Path | None:
    if not (isinstance(data, str | os.PathLike | bytes) or isinstance(data, io.IOBase)):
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


def _declare_categories(frame: "Frame", fields: Fields) -> None:
    """Neither format carries the type, and a category of numbers must not be fitted as a slope."""
    response = {"formula": re.sub("~.*", "", fields.get("formula", ""), flags=re.DOTALL)}
    response |= {name: fields[name] for name in ("target", "weights") if name in fields}
    if declared := [name for name in frame.categories if not is_named_by(response, name)]:
        fields["categorical"] = list(dict.fromkeys([*fields.get("categorical", ()), *declared]))


def _encoded(frame: "Frame", fields: Fields, naming: Naming) -> Body:
    import polars as pl

    from fitline.client.columns import json_cells

    columns = frame.columns
    is_mixed = any(isinstance(column, list) for column in columns.values())
    if is_mixed or frame.n_rows * len(columns) <= MOST_JSON_CELLS:
        data = {name: json_cells(column) for name, column in columns.items()}
        return Body(fields | {"data": data}, None, naming)
    arrow = io.BytesIO()
    pl.DataFrame(columns).write_ipc(arrow)
    return Body(fields, arrow.getvalue(), naming)
