"""Rows sent as `data`: a list of records, or an object of columns. Uses no data frame."""

import sys
from collections.abc import Callable
from itertools import chain
from operator import itemgetter
from typing import Any

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables.base import ListTable
from fitline.tables.table import Table
from fitline.tables.types.cells import Cells
from fitline.wording import count, quote

_LARGEST = sys.float_info.max


def table_from_json(data: object, options: ReadOptions) -> Table:
    if isinstance(data, list):
        return _from_records(data, options)
    if isinstance(data, dict):
        return _from_columns(data, options)
    raise _misshapen("`data` is neither a list nor an object.")


def _from_records(records: list[Any], options: ReadOptions) -> Table:
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise _misshapen(f"Row {row} of `data` is not an object. Bare rows go in `X`.")
    if columns := _transposed(records):
        return _from_columns(columns, options)
    keys = list(dict.fromkeys(chain.from_iterable(records)))

    def column(key: str, rows: int | None) -> list[Any]:
        return [record.get(key) for record in records[:rows]]

    return _JsonTable(keys, len(records), column, options)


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


def _from_columns(columns: dict[str, Any], options: ReadOptions) -> Table:
    keys = list(columns)
    for key, cells in columns.items():
        if not isinstance(cells, list):
            raise _misshapen(f"Column {quote(key)} of `data` is not a list.")
        if len(cells) != len(columns[keys[0]]):
            raise InvalidError(
                "length_mismatch",
                f"Column {quote(key)} has {count(len(cells), 'value')}, but column "
                f"{quote(keys[0])} has {len(columns[keys[0]]):,}. Give every column one value "
                "for each row, with null for a gap.",
            )
    n_rows = len(columns[keys[0]]) if keys else 0
    return _JsonTable(keys, n_rows, lambda key, rows: columns[key][:rows], options)


def _misshapen(fault: str) -> InvalidError:
    return InvalidError(
        "invalid_data",
        f'{fault} Send a list of records, such as [{{"x": 1}}, {{"x": 2}}], '
        'or an object of columns, such as {"x": [1, 2]}.',
    )


class _JsonTable(ListTable):
    def __init__(
        self,
        keys: list[str],
        n_rows: int,
        column: Callable[[str, int | None], list[Any]],
        options: ReadOptions,
    ) -> None:
        super().__init__(keys, options)
        self.n_rows, self._keys, self._first_rows = n_rows, keys, column

    def _list(self, position: int, rows: int | None = None) -> list[Any]:
        return self._first_rows(self._keys[position], rows)

    def _cells(self, position: int) -> Cells:
        cells = self._list(position)
        for row, cell in enumerate(cells):
            if isinstance(cell, str):
                if not cell.isascii():
                    self._check_text(cell, row, position)
            elif isinstance(cell, (list, dict)):
                raise self._fault("nested_cell", row, position, "a list or an object")
            elif cell is not None and not -_LARGEST <= cell <= _LARGEST:
                raise self._fault("not_finite", row, position, "a number that is not finite")
        return Cells.of(cells)

    def _check_text(self, text: str, row: int, position: int) -> None:
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self._fault("invalid_text", row, position, "half a surrogate pair") from None

    def _fault(self, code: str, row: int, position: int, found: str) -> InvalidError:
        return InvalidError(
            code,
            f"The cell at {self.place(row, self.names[position])} holds {found}. "
            "Send a finite number, text, true or false, or null for a gap.",
        )
