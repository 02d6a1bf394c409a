"""Rows and options as a request's body: JSON when small, a file upload when large."""

import io
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitline.client.options import Fields, as_form, is_named_by, target_in
from fitline.errors import InvalidError

if TYPE_CHECKING:
    from fitline.client.columns import Column
    from fitline.client.frames import Frame

# The server answers small JSON without a hop to a worker; past this many cells, Arrow is quicker.
MOST_JSON_CELLS = 10_000
JSON = {"Content-Type": "application/json"}

Source = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Naming:
    """What a model calls the columns of a bare array, and `y`."""

    features: Sequence[str] = ()
    # The array that it was fitted on, which may have had more columns, or another order.
    fitted: Sequence[str] = ()
    target: str = "y"

    def for_array(self, numbered: Sequence[str]) -> Sequence[str] | None:
        """Names in place of x1, x2, …; or None, to leave that to the server."""
        if len(numbered) == len(self.fitted):
            return self.fitted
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
    naming = Naming(fitted=list(frame.columns) if is_array else [])
    if y is not None:
        own_name, column = to_target(y, data)
        frame.add(_name_target(fields, own_name, list(frame.columns)), column)
    _declare_categories(frame, fields)
    # Only `X` tells the server an array's order. Without that, a model that lists its columns in
    # another order would swap them when some other caller sent it the same array.
    keeps_order = _is_small(frame) or "formula" in fields or "features" in fields
    if is_array and y is not None and frame.is_numeric and keeps_order:
        arrays = _as_arrays(list(frame.columns.values()), labelled=True)
        return Body(fields | arrays | {"feature_names": naming.fitted}, None, naming)
    return _as_table(frame, fields, naming)


def body_to_stream(source: Source, fields: Fields) -> Body:
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    return Body(fields | {"source": [os.fspath(pattern) for pattern in patterns]})


def body_for_model(data: Any, y: Any, fields: Fields, naming: Naming) -> Body:
    if (file := _file(data, y)) is not None:
        return Body(fields, file)
    from fitline.client.frames import to_frame, to_target

    frame = to_frame(data, lambda _: True)  # Spare columns are ignored, so an index does no harm.
    names = fields.pop("feature_names", None)
    if names := names or (None if frame.named else naming.for_array(list(frame.columns))):
        frame.rename(names)
    if y is not None:
        frame.add(naming.target, to_target(y, data)[1])
    if frame.named:
        return _as_table(frame, fields, naming)
    return Body(fields | _as_arrays(list(frame.columns.values()), labelled=y is not None))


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


def _declare_categories(frame: "Frame", fields: Fields) -> None:
    """Neither format carries the type, and a category of numbers must not be fitted as a slope."""
    numbers = (target_in(fields.get("formula", ""), ()), *map(fields.get, ("target", "weights")))
    if declared := [name for name in frame.categories if name not in numbers]:
        fields["categorical"] = list(dict.fromkeys([*fields.get("categorical", ()), *declared]))


def _is_small(frame: "Frame") -> bool:
    return frame.n_rows * len(frame.columns) <= MOST_JSON_CELLS


def _as_arrays(columns: Sequence["Column"], *, labelled: bool) -> Fields:
    """If `labelled`, the last column is `y`."""
    from fitline.client.columns import json_cells

    cells = [json_cells(column) for column in columns]
    y = {"y": cells.pop()} if labelled else {}
    return y | {"X": cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))}


def _as_table(frame: "Frame", fields: Fields, naming: Naming) -> Body:
    import polars as pl

    from fitline.client.columns import json_cells

    columns = frame.columns
    if _is_small(frame) or any(isinstance(column, list) for column in columns.values()):
        data = {name: json_cells(column) for name, column in columns.items()}
        return Body(fields | {"data": data}, None, naming)
    arrow = io.BytesIO()
    pl.DataFrame(columns).write_ipc(arrow)
    return Body(fields, arrow.getvalue(), naming)
