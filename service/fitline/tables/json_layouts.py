"""The layouts in which pandas and MLflow write a table as JSON, each read as records or columns."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.json_table import JsonTable, misshapen, table_from_json
from fitline.tables.names import check_width, normalise
from fitline.wording import count, quote

_SPLIT_KEYS = {"columns", "data", "index", "index_names", "column_names"}
# What pandas calls the levels of an index that has no name.
_NAMELESS_INDEX = re.compile(r"index|level_\d+")
_NUMBER_OR_DATE = re.compile(r"-?\d+|\d{4}-\d\d-\d\d.*")


@dataclass(frozen=True, slots=True)
class KeyedCells:
    """An object of objects. Nothing but the names that a model needs shows which are columns."""

    cells: dict[str, dict[str, Any]]
    options: ReadOptions

    def table(self, needed: Iterable[str]) -> JsonTable:
        inner = dict.fromkeys(chain.from_iterable(self.cells.values()))
        if self._has_rows_outside(inner, set(map(normalise, needed))):
            return table_from_json(list(self.cells.values()), self.options)
        columns, labels = self.cells, list(inner)
        return JsonTable(
            list(columns),
            len(labels),
            lambda name, rows: list(map(columns[name].get, labels[:rows])),
            self.options,
        )

    def _has_rows_outside(self, inner: Collection[str], needed: set[str]) -> bool:
        sides = self.cells, inner
        outside, inside = (len(needed.intersection(map(normalise, keys))) for keys in sides)
        if outside != inside:
            return inside > outside
        if outside:
            raise InvalidError(
                "ambiguous_layout",
                "`data` is an object of objects, and the names that the model needs are among "
                "both its outer and its inner keys, so either could be the rows. With pandas, "
                'write it with orient="split" or "records".',
            )
        # No name was found. This only decides which keys the error lists as the columns.
        outside, inside = (all(map(_NUMBER_OR_DATE.fullmatch, keys)) for keys in sides)
        return outside > inside


def read_json(data: object, field: str, options: ReadOptions) -> JsonTable | KeyedCells:
    """`field` is the one that the rows came in."""
    if field == "dataframe_split" or _is_split(data):
        return _from_split(data, field, options)
    if options.column_names and isinstance(data, list):
        return _from_rows(data, options.column_names, field, "`column_names`", options)
    if isinstance(data, dict) and data:
        if isinstance(data.get("schema"), dict) and isinstance(data.get("data"), list):
            return _from_schema(data["schema"], data["data"], options)
        if all(isinstance(cells, dict) for cells in data.values()):
            return KeyedCells(data, options)
    return table_from_json(data, options, field)


def has_bare_rows(data: object) -> bool:
    return isinstance(data, list) and bool(data) and isinstance(data[0], list)


def most_rows(data: object) -> int:
    """No fewer than the table has, in any layout."""
    if not isinstance(data, dict):
        return len(data) if isinstance(data, list) else 0
    keyed = sum(len(part) or 1 for part in data.values() if isinstance(part, dict))
    return max(keyed, *(len(part) for part in data.values() if isinstance(part, list)), 0)


def _is_split(data: object) -> bool:
    """A table may have columns called `columns` and `data`, but their cells are not lists."""
    if not isinstance(data, dict) or not {"columns", "data"} <= data.keys() <= _SPLIT_KEYS:
        return False
    return has_bare_rows(data["data"]) or (data["data"] == [] and data["columns"] != [])


def _from_split(split: Any, field: str, options: ReadOptions) -> JsonTable:
    is_whole = isinstance(split, dict) and split.keys() <= _SPLIT_KEYS
    if not is_whole or not all(isinstance(split.get(key), list) for key in ("columns", "data")):
        raise InvalidError(
            "invalid_data",
            f"`{field}` takes the lists `columns` and `data`, and perhaps `index`, such as "
            '{"columns": ["a", "b"], "data": [[1, 2], [3, 4]]}.',
        )
    names = list(map(_column_name, split["columns"]))
    return _from_rows(split["data"], names, f"{field}.data", "`columns`", options)


def _from_rows(
    rows: list[Any], names: list[str], field: str, named_by: str, options: ReadOptions
) -> JsonTable:
    check_width(width := len(names))
    for number, row in enumerate(rows):
        if type(row) is not list or len(row) != width:
            found = f"has {count(len(row), 'value')}" if type(row) is list else "is not a list"
            raise InvalidError(
                "ragged_rows",
                f"Row {number} of `{field}` {found}, but {named_by} has {count(width, 'name')}. "
                "Give each row one value for each name, with null for a gap.",
            )
    # A repeated name is refused before its cells are asked for.
    positions = {name: position for position, name in enumerate(names)}

    def column(name: str, first: int | None) -> list[Any]:
        position = positions[name]
        return [row[position] for row in rows[:first]]

    return JsonTable(names, len(rows), column, options)


def _from_schema(schema: dict[str, Any], records: list[Any], options: ReadOptions) -> JsonTable:
    """pandas' orient="table", whose records hold the index too, as its primary key."""
    fields, key = schema.get("fields"), schema.get("primaryKey")
    if not isinstance(fields, list) or not all(isinstance(field, dict) for field in fields):
        raise misshapen("`data.schema` has no list of `fields`.")
    for number, record in enumerate(records):
        if not isinstance(record, dict):
            raise misshapen(f"Row {number} of `data.data` is not an object.")
    names = [_column_name(field.get("name")) for field in fields]
    keys = set(chain.from_iterable(records))
    if records and (absent := [name for name in names if name not in keys]):
        raise misshapen(f"`data.schema` lists {quote(absent[0])}, which no row has.")
    if not isinstance(key, list):
        # pandas leaves the key out if the index has repeats.
        key = names[:1] if "pandas_version" in schema and names[:1] == ["index"] else []
    index = set(map(_column_name, key))
    table = JsonTable(
        [name for name in names if not (name in index and _NAMELESS_INDEX.fullmatch(name))],
        len(records),
        lambda name, rows: [record.get(name) for record in records[:rows]],
        options,
    )
    table.index = frozenset(name.strip() for name in index)
    # Only a categorical column says whether it is `ordered`.
    pairs = zip(names, fields, strict=True)
    table.labelled = frozenset(name.strip() for name, field in pairs if "ordered" in field)
    return table


def _column_name(label: object) -> str:
    """pandas allows any label. The levels of a two-row header are joined, as the client does."""
    parts = label if isinstance(label, list) else [label]
    return "_".join(str(part) for part in parts if part != "")
