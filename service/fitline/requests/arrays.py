"""`X` and `y` as arrays. Anything but a number, a boolean or a gap is refused by its place.

`parse_with_arrays` is a fast path for large bodies, which makes no Python object for each cell.
It declines any body that it is not sure of, which then gets the ordinary answer or error.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import chain
from mmap import mmap
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fitline.errors import FitlineError, InvalidError
from fitline.requests.validation import parse_json
from fitline.tables.content import count_byte
from fitline.tables.table import Arrays
from fitline.wording import count, quote

try:
    import simdjson
except ImportError:  # It has no wheel for some Pythons, and only speed depends on it.
    simdjson = None  # type: ignore[assignment]

_ARRAY_FIELDS = ("X", "y")
_OPEN_BRACKET = ord("[")
_KEPT_PARSER_BYTES = 2**26
_CELL_TYPES = {float, int, bool, type(None)}


def arrays_from_json(x: object, y: object, feature_names: list[str] | None) -> Arrays:
    if isinstance(x, np.ndarray) and (y is None or isinstance(y, np.ndarray)):  # checked already
        target = None if y is None else y.reshape(-1)
        return Arrays(x.reshape(len(x), -1), target, feature_names, x.ndim == 1)
    rows = _list(x, "X", "a list of rows, or a flat list of numbers")
    flat = not (rows and type(rows[0]) is list)
    matrix = _vector(rows, "X").reshape(-1, 1) if flat else _matrix(rows)
    target = None if y is None else _target(_list(y, "y", "a flat list of numbers"))
    return Arrays(matrix, target, feature_names, flat)


def _list(value: object, field: str, wanted: str) -> list[Any]:
    if not isinstance(value, list):
        mend = "Send named columns as `data`." if field == "X" else "With pandas, use tolist()."
        hint = f" {mend}" if isinstance(value, dict) else ""
        raise InvalidError(
            "invalid_request", f"`{field}` must be {wanted}, not {_describe(value)}.{hint}"
        )
    return value


def _target(values: list[Any]) -> NDArray[np.float64]:
    """Flat, or as the one column that scikit-learn also takes."""
    if not (values and type(values[0]) is list):
        return _vector(values, "y")
    for i, row in enumerate(values):
        if type(row) is not list or len(row) != 1:
            found = f"has {count(len(row), 'value')}" if type(row) is list else "is not a list"
            raise InvalidError(
                "invalid_cell",
                f"y[{i}] {found}. A model has one target: send `y` as [1, 2] or as [[1], [2]].",
            )
    return checked_numbers([row[0] for row in values], lambda i: f"y[{i}][0]")


def _vector(values: list[Any], field: str) -> NDArray[np.float64]:
    return checked_numbers(values, lambda i: f"{field}[{i}]")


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
    return checked_numbers(cells, lambda i: f"X[{i // width}][{i % width}]").reshape(
        len(rows), width
    )


def checked_numbers(cells: list[Any], place: Callable[[int], str]) -> NDArray[np.float64]:
    if _CELL_TYPES.issuperset(map(type, cells)):
        try:
            values = np.array(cells, np.float64)
        except OverflowError:
            pass
        else:
            if not np.count_nonzero(np.isinf(values)):
                return values
    i, cell = next((i, cell) for i, cell in enumerate(cells) if not _is_cell(cell))
    hint = " Text belongs in a table: send it as `data`." if type(cell) is str else ""
    raise InvalidError(
        "invalid_cell",
        f"{place(i)} is {_describe(cell)}. Send a finite number, or null for a missing "
        f"value.{hint}",
    )


def _is_cell(value: Any) -> bool:
    try:
        return type(value) in _CELL_TYPES and not math.isinf(value or 0)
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
    return "a number" if _is_cell(value) else "infinite, or too large for a 64-bit float"


def parse_with_arrays(text: bytes | mmap) -> dict[str, Any] | None:
    """The body's fields, with `X` and `y` as arrays of finite numbers."""
    # An escape could hide a bracket from the count below, or spell one key in two ways.
    if simdjson is None or text.find(b"\\") >= 0 or text.find(b'"X"') < 0:
        return None
    try:
        document: Any = _parser(len(text)).parse(text)
        names = list(document.keys())
        if "X" not in names or len(set(names)) < len(names):
            return None
        arrays = {name: _array(document[name], name) for name in _ARRAY_FIELDS if name in names}
        pairs = [
            b"%s:%s" % (orjson.dumps(n), _as_text(document[n])) for n in names if n not in arrays
        ]
        others = b"{%s}" % b",".join(pairs)
        fields = parse_json(others)
    except (AttributeError, ValueError, TypeError, RuntimeError, FitlineError):
        return None
    # simdjson flattens nested lists silently, so every bracket must be accounted for.
    expected = others.count(b"[") + sum(1 + len(a) * (a.ndim - 1) for a in arrays.values())
    found = count_byte(text, _OPEN_BRACKET)
    return {name: (arrays | fields)[name] for name in names} if found == expected else None


def _parser(size: int) -> Any:
    """Setting up a parser's memory takes as long as parsing, so a moderate one is kept."""
    return _kept_parser() if size <= _KEPT_PARSER_BYTES else simdjson.Parser()


@cache
def _kept_parser() -> Any:
    return simdjson.Parser()


def _array(values: Any, name: str) -> NDArray[np.float64]:
    """Raises one of the errors caught above for anything but numbers in rows of one length."""
    numbers = np.frombuffer(values.as_buffer(of_type="d"), np.float64)
    if len(numbers) == 0:
        raise ValueError("no cells")
    if not isinstance(values[0], simdjson.Array):
        return numbers
    (width,) = set(map(len, values))
    if name == "y" and width != 1:
        raise ValueError("several targets")
    return numbers.reshape(len(values), width)


def _as_text(value: Any) -> bytes:
    return bytes(value.mini) if hasattr(value, "mini") else orjson.dumps(value)
