"""`X` and `y` as arrays. Only numbers and null pass; anything else is refused by its place."""

import math
from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError
from fitline.tables.arrays import Arrays
from fitline.wording import count, quote

_CELL_TYPES = {float, int, type(None)}


def arrays_from_json(x: object, y: object, feature_names: list[str] | None) -> Arrays:
    if isinstance(x, np.ndarray) and (y is None or isinstance(y, np.ndarray)):  # checked already
        return Arrays(x.reshape(len(x), -1), y, feature_names, x.ndim == 1)
    rows = _list(x, "X", "a list of rows, or a flat list of numbers")
    flat = not (rows and type(rows[0]) is list)
    matrix = _vector(rows, "X").reshape(-1, 1) if flat else _matrix(rows)
    target = None if y is None else _vector(_list(y, "y", "a flat list of numbers"), "y")
    return Arrays(matrix, target, feature_names, flat)


def _list(value: object, field: str, wanted: str) -> list[Any]:
    if not isinstance(value, list):
        hint = " Send named columns as `data`." if isinstance(value, dict) else ""
        raise InvalidError(
            "invalid_request", f"`{field}` must be {wanted}, not {_describe(value)}.{hint}"
        )
    return value


def _vector(values: list[Any], field: str) -> NDArray[np.float64]:
    return numbers(values, lambda i: f"{field}[{i}]")


def _matrix(rows: list[Any]) -> NDArray[np.float64]:
    width = len(rows[0])
    for i, row in enumerate(rows):
        if type(row) is not list or len(row) != width:
            found = (
                f"has {count(len(row), 'value')}" if type(row) is list else f"is {_describe(row)}"
            )
            raise InvalidError(
                "ragged_rows",
                f"Row {i} of `X` (X[{i}]) {found}, but row 0 is a list of {width}. Make every row "
                "the same length, with null for a missing value.",
            )
    cells = list(chain.from_iterable(rows))
    return numbers(cells, lambda i: f"X[{i // width}][{i % width}]").reshape(len(rows), width)


def numbers(cells: list[Any], place: Callable[[int], str]) -> NDArray[np.float64]:
    if _CELL_TYPES.issuperset(map(type, cells)):
        try:
            values = np.array(cells, np.float64)
        except OverflowError:
            pass
        else:
            finite = np.isfinite(values)
            if np.count_nonzero(finite) == len(cells):
                return values
            _refuse_first_fault(cells, np.flatnonzero(~finite).tolist(), place)
            return values
    _refuse_first_fault(cells, range(len(cells)), place)
    raise AssertionError("a cell that numpy refused was not found")


def _refuse_first_fault(
    cells: list[Any], suspects: Iterable[int], place: Callable[[int], str]
) -> None:
    for i in suspects:
        cell = cells[i]
        if cell is not None and not _is_finite_number(cell):
            hint = " Text belongs in a table: send it as `data`." if type(cell) is str else ""
            raise InvalidError(
                "invalid_cell",
                f"{place(i)} is {_describe(cell)}. Send a finite number, or null for a missing "
                f"value.{hint}",
            )


def _is_finite_number(value: Any) -> bool:
    try:
        return type(value) in (int, float) and math.isfinite(value)
    except OverflowError:
        return False


def _describe(value: object) -> str:
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case str():
            return f"the text {quote(value)}"
        case list():
            return "a list"
        case dict():
            return "an object"
        case float() if math.isnan(value):
            return "NaN"
    return "a number" if _is_finite_number(value) else "infinite, or too large for a 64-bit float"
