"""Data frames, arrays, lists and dicts as named columns."""

import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from fitline.client.columns import Column, is_category, is_pandas, json_cells, to_column
from fitline.client.options import Fields, column_name
from fitline.errors import InvalidError
from fitline.wording import count, quote, quoted


@dataclass
class NamedColumns:
    columns: dict[str, Column]
    # The columns that their library declares to be categories.
    categories: list[str]
    # False for an array, whose columns are x1, x2, … until they are renamed.
    named: bool

    @property
    def n_cells(self) -> int:
        return sum(map(len, self.columns.values()))

    @property
    def is_numeric(self) -> bool:
        columns = self.columns.values()
        return all(isinstance(c, pl.Series) and c.dtype.is_numeric() for c in columns)

    def rename(self, names: Sequence[str]) -> None:
        if len(names) != len(self.columns):
            raise InvalidError(
                "length_mismatch",
                f"`feature_names` has {count(len(names), 'name')}, but the rows have "
                f"{count(len(self.columns), 'value')}.",
            )
        _refuse_repeats(names)
        renamed = dict(zip(self.columns, names, strict=True))
        self.columns = {renamed[name]: column for name, column in self.columns.items()}
        self.categories = [renamed[name] for name in self.categories]
        self.named = True

    def add(self, name: str, column: Column) -> None:
        _refuse_repeats([*self.columns, name])
        self.columns[name] = column
        _check_lengths(self.columns)

    def as_data(self) -> Fields:
        """One row goes as a record, which the server answers without making a table."""
        columns = {name: json_cells(column) for name, column in self.columns.items()}
        if set(map(len, columns.values())) == {1}:
            return {"data": [{name: cells[0] for name, cells in columns.items()}]}
        return {"data": columns}

    def as_arrays(self, *, labelled: bool) -> Fields:
        """If `labelled`, the last column is `y`."""
        cells = [json_cells(column) for column in self.columns.values()]
        y = {"y": cells.pop()} if labelled else {}
        return y | {"X": cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))}

    def as_arrow(self) -> bytes:
        arrow = io.BytesIO()
        pl.DataFrame(self.columns).write_ipc(arrow)
        return arrow.getvalue()


def to_frame(data: Any, is_wanted: Callable[[str], bool]) -> NamedColumns:
    """A level of a pandas index becomes a column only if it `is_wanted` by name."""
    pairs = _named_columns(data, is_wanted)
    named = pairs is not None
    if pairs is None:
        pairs = [(f"x{at}", values) for at, values in enumerate(_bare_columns(data), 1)]
    names = [column_name(name) for name, _ in pairs]
    _refuse_repeats(names)
    given = dict(zip(names, (values for _, values in pairs), strict=True))
    columns = {name: to_column(values) for name, values in given.items()}
    _check_lengths(columns)
    return NamedColumns(columns, [name for name in names if is_category(given[name])], named)


def to_target(y: Any, data: Any) -> tuple[str | None, Column]:
    """The name that `y` carries, if any, and its values."""
    if isinstance(y, str):
        detail = f"`y` takes the target's values. To name a column, pass target={quote(y)}."
        raise InvalidError("invalid_data", detail)
    frame = to_frame(y, lambda _: False)
    if len(frame.columns) != 1:
        raise InvalidError(
            "invalid_data",
            f"`y` has {count(len(frame.columns), 'column')}. Pass one value for each row.",
        )
    _check_aligned([*(data.values() if isinstance(data, Mapping) else [data]), y])
    [(name, column)] = frame.columns.items()
    return name if frame.named else None, column


def _named_columns(data: Any, is_wanted: Callable[[str], bool]) -> list[tuple[Any, Any]] | None:
    if is_pandas(data, "DataFrame"):
        levels = [n for n in data.index.names if n is not None and n not in data.columns]
        wanted = [name for name in levels if is_wanted(column_name(name))]
        return [*((name, data.index.get_level_values(name)) for name in wanted), *data.items()]
    if is_pandas(data, "Series") or isinstance(data, pl.Series):
        return None if data.name is None or data.name == "" else [(data.name, data)]
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        return [(series.name, series) for series in data]
    if isinstance(data, np.ndarray) and data.dtype.names:
        return [(name, data[name]) for name in data.dtype.names]
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return _from_records(data)
    return None


def _from_mapping(data: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    scalars = [name for name, values in data.items() if not _is_sequence(values)]
    if len(scalars) == len(data) and not any(isinstance(v, Mapping) for v in data.values()):
        return _from_records([data])
    if scalars and all(isinstance(values, Mapping) for values in data.values()):
        raise InvalidError(
            "invalid_data",
            "In a dict of dicts, either level could be the rows. Pass the data frame itself, or "
            'to_dict("records").',
        )
    if scalars:
        raise InvalidError(
            "invalid_data",
            f"Column {quote(scalars[0])} is not a list. Pass a list for every column or, for a "
            "single row, one value for every column.",
        )
    _check_aligned(data.values())
    return list(data.items())


def _from_records(records: Sequence[Any]) -> list[tuple[Any, Any]]:
    for row, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InvalidError("invalid_data", f"Row {row} is not a dict, as row 0 is.")
    names = dict.fromkeys(chain.from_iterable(records))
    return [(name, [record.get(name) for record in records]) for name in names]


def _bare_columns(data: Any) -> Iterable[Any]:
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return (data if np.ma.isMaskedArray(data) else np.asarray(data)).T
    if not _is_sequence(data) or getattr(data, "ndim", 1) != 1 or hasattr(data, "columns"):
        raise InvalidError(
            "invalid_data",
            f"This {type(data).__name__} is not a table. Pass a pandas or polars frame, an array "
            "of one or two dimensions, a list of rows, a dict of columns, or a file's path.",
        )
    if not (isinstance(data, list | tuple) and data and _is_sequence(data[0])):
        return [data]
    for row, cells in enumerate(data):
        if not _is_sequence(cells) or len(cells) != len(data[0]):
            raise InvalidError(
                "ragged_rows",
                f"Row {row} is not a list of {count(len(data[0]), 'value')}, as row 0 is. Make "
                "every row the same length, with None for a missing value.",
            )
    return zip(*data, strict=True)


def _is_sequence(value: object) -> bool:
    is_other = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0
    return hasattr(value, "__len__") and hasattr(value, "__getitem__") and not is_other


def _check_aligned(parts: Iterable[Any]) -> None:
    """Rows are paired by position, which would be wrong if pandas has them in different orders."""
    indexes = [p.index for p in parts if is_pandas(p, "Series") or is_pandas(p, "DataFrame")]
    if any(len(i) == len(indexes[0]) and not i.equals(indexes[0]) for i in indexes[1:]):
        raise InvalidError(
            "index_mismatch",
            "The pandas objects have different indexes, so their rows may not correspond. Align "
            "them, as with y.loc[X.index], or pair them by position with y.to_numpy().",
        )


def _check_lengths(columns: Mapping[str, Column]) -> None:
    first = next(iter(columns), "")
    for name, column in columns.items():
        if len(column) != len(columns[first]):
            raise InvalidError(
                "length_mismatch",
                f"Column {quote(name)} has {count(len(column), 'value')}, but column "
                f"{quote(first)} has {len(columns[first]):,}. Give each one value for each row.",
            )


def _refuse_repeats(names: Iterable[str]) -> None:
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InvalidError(
            "ambiguous_column",
            f"More than one column is called {quoted(repeated)}. Rename or remove all but one.",
        )
