"""Rows sent as `data`: a list of records, or an object of columns. Uses no data frame."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.base import ListTable
from fitline.tables.table import Column, ColumnRequest, NumberColumn
from fitline.tables.types.cells import Cells
from fitline.tables.types.notation import Notation
from fitline.tables.warnings import ISO_DATES
from fitline.wording import count, quote

_LARGEST = sys.float_info.max
_SURROGATE = re.compile("[\ud800-\udfff]")
# In milliseconds: an hour, and 1990 and 2100 counted from 1970.
_HOUR, _RECENT, _DISTANT = 3_600_000, 631_152_000_000, 4_102_444_800_000


def table_from_json(data: object, options: ReadOptions, field: str = "data") -> "JsonTable":
    if isinstance(data, list):
        return _from_records(data, options, field)
    if isinstance(data, dict):
        return _from_columns(data, options, field)
    raise misshapen(f"`{field}` is neither a list nor an object.")


def _from_records(records: list[Any], options: ReadOptions, field: str) -> "JsonTable":
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise misshapen(
                f"Row {row} of `{field}` is not an object. Bare rows go in `X`, or need "
                "`column_names`."
            )
    if columns := _transposed(records):
        return _from_columns(columns, options, field)
    keys = list(dict.fromkeys(chain.from_iterable(records)))

    def column(key: str, rows: int | None) -> list[Any]:
        return [record.get(key) for record in records[:rows]]

    return JsonTable(keys, len(records), column, options)


def _transposed(records: list[dict[str, Any]]) -> dict[str, list[Any]] | None:
    """Where all have the same keys, one visit to each record is quicker than one for each key."""
    if len(records) < 2 or len(keys := list(records[0])) < 2:
        return None
    if set(map(len, records)) != {len(keys)}:
        return None
    try:
        cells = list(chain.from_iterable(map(itemgetter(*keys), records)))
    except KeyError:
        return None
    return {key: cells[at :: len(keys)] for at, key in enumerate(keys)}


def _from_columns(columns: dict[str, Any], options: ReadOptions, field: str) -> "JsonTable":
    keys = list(columns)
    for key, cells in columns.items():
        if not isinstance(cells, list):
            raise misshapen(f"{quote(key)} in `{field}` is not a list.")
        if len(cells) != len(columns[keys[0]]):
            raise InvalidError(
                "length_mismatch",
                f"Column {quote(key)} has {count(len(cells), 'value')}, but column "
                f"{quote(keys[0])} has {len(columns[keys[0]]):,}. Give every column one value "
                "for each row, with null for a gap.",
            )
    n_rows = len(columns[keys[0]]) if keys else 0
    return JsonTable(keys, n_rows, lambda key, rows: columns[key][:rows], options)


def misshapen(fault: str) -> InvalidError:
    return InvalidError(
        "invalid_data",
        f'{fault} Send a list of records, such as [{{"x": 1}}, {{"x": 2}}], '
        'or an object of columns, such as {"x": [1, 2]}.',
    )


class JsonTable(ListTable):
    def __init__(
        self,
        keys: list[str],
        n_rows: int,
        column: Callable[[str, int | None], list[Any]],
        options: ReadOptions,
    ) -> None:
        super().__init__(keys, options)
        self.n_rows, self._keys, self._first_rows = n_rows, keys, column

    def as_sent(self, positions: Sequence[int]) -> list[list[Any]]:
        # Cells are found by their key, so a name that comes twice is refused.
        return super().as_sent([self._position(self.names[at]) for at in positions])

    def _column(self, request: ColumnRequest, notation: Notation) -> Column:
        if request.kind == "date":
            self._refuse_milliseconds(request.name)
        if request.kind is not None:
            return super()._column(request, notation)
        if request.name in self.labelled:
            column = super()._column(replace(request, is_category=True), notation)
            as_text = replace(request, kind="text", convention=request.bare_convention)
            return self._column(as_text, notation) if isinstance(column, NumberColumn) else column
        column = super()._column(request, notation)
        if isinstance(column, NumberColumn) and _like_milliseconds(column.values):
            warning = "dates_as_numbers", {"column": request.name}
            if warning not in self.warnings:
                self.warnings = [*self.warnings, warning]
        return column

    def _refuse_milliseconds(self, name: str) -> None:
        first = self._list(self._position(name), 1)
        if first and type(first[0]) is int and _HOUR * 24 <= abs(first[0]) < _DISTANT:
            raise InvalidError(
                "not_a_date",
                f"{first[0]} at {self.place(0, name)} is not a date, as the model needs there. "
                f"{ISO_DATES}",
            )

    def _list(self, position: int, rows: int | None = None) -> list[Any]:
        return self._first_rows(self._keys[position], rows)

    def _cells(self, position: int, cells: list[Any]) -> Cells:
        if {str, bool, NoneType}.issuperset(map(type, cells)):
            found = Cells.of(cells)
            if not _SURROGATE.search("".join(map(str, found.distinct))):
                return found
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                if not cell.isascii() and _SURROGATE.search(cell):
                    raise self._fault("invalid_text", row, position, "half a surrogate pair")
            elif isinstance(cell, (list, dict)):
                raise self._fault("nested_cell", row, position, "a list or an object")
            elif cell != cell:  # NaN, which Python writes for a gap
                cells[row] = None
            elif cell is not None and not -_LARGEST <= cell <= _LARGEST:
                raise self._fault("not_finite", row, position, "a number that is not finite")
        return Cells.of(cells)

    def _fault(self, code: str, row: int, position: int, found: str) -> InvalidError:
        return InvalidError(
            code,
            f"The cell at {self.place(row, self.names[position])} holds {found}. "
            "Send a finite number, text, true or false, or null for a gap.",
        )


def _like_milliseconds(values: NDArray[np.float64]) -> bool:
    """Whether these may be dates as pandas writes them: recent moments, or whole hours."""
    if not 1e10 < np.fmax.reduce(np.abs(values), initial=0) < _DISTANT:
        return False
    values = values[~np.isnan(values)]
    return not (values % (1 if values.min() >= _RECENT else _HOUR)).any()
