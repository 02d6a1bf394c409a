"""`X` and `y` as arrays. Anything but a number, a boolean or a gap is refused by its place.

`parse_with_arrays` is a fast path for large bodies, which makes no Python object for each cell.
It declines any body that it is not sure of, which then gets the ordinary answer or error.
"""

import math
import re
from collections.abc import Callable
from itertools import chain
from mmap import mmap
from secrets import token_hex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.errors import FitlineError, InvalidError
from fitline.requests.validation import parse_object
from fitline.tables.table import Arrays
from fitline.wording import count, quote

try:
    import simdjson
except ImportError:  # It has no wheel for some Pythons, and only speed depends on it.
    simdjson = None  # type: ignore[assignment]

_ARRAY_FIELDS = ("X", "y")
_OPEN_BRACKET = ord("[")
_ARRAY_KEY = re.compile(rb'"([Xy])"\s*:\s*\[')
_NESTED = re.compile(rb"\[\s*\[")
_PIECE_BYTES = 2**17
# Past these, a body is a table with a column named X, and not arrays with their options.
_MOST_OTHER_BYTES, _MOST_QUOTES = 2**22, 30_000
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
    spans = _spans(text)
    outside = len(text) - sum(end - start for start, end in spans.values())
    if simdjson is None or "X" not in spans or outside > _MOST_OTHER_BYTES:
        return None
    # A mark that no caller can know stands in for each, and shows that it is the body's own field.
    mark, others, done = token_hex(), [], 0
    for start, end in sorted(spans.values()):
        others.append(text[done:start])
        done = end
    try:
        fields = parse_object(f'"{mark}"'.encode().join([*others, text[done:]]))
        if any(fields.get(name) != (mark if name in spans else None) for name in _ARRAY_FIELDS):
            return None
        arrays = {name: _array(text, *span) for name, span in spans.items()}
    except (ValueError, TypeError, RuntimeError, FitlineError):
        return None
    return None if "y" in arrays and arrays["y"].size > len(arrays["y"]) else fields | arrays


def _spans(text: bytes | mmap) -> dict[str, tuple[int, int]]:
    """Where the first list under each of the keys starts and ends, if it holds no text."""
    spans: dict[str, tuple[int, int]] = {}
    # Quotes are found many times as fast as a pattern, and numbers have none among them.
    at = text.find(b'"') if text.find(b'"X"') >= 0 else -1
    for _ in range(_MOST_QUOTES):
        if at < 0:
            break
        if key := _ARRAY_KEY.match(text, at):
            at = text.find(b'"', key.end())
            if (last := text.rfind(b"]", key.end(), len(text) if at < 0 else at)) >= 0:
                spans.setdefault(key[1].decode(), (key.end() - 1, last + 1))
        else:
            at = text.find(b'"', at + 1)
    return spans


def _array(text: bytes | mmap, start: int, end: int) -> NDArray[np.float64]:
    """Raises one of the errors caught above for anything but numbers in rows of one length.

    It is parsed in pieces. For the whole, setting up the parser's memory would take longer.
    """
    parser, cells, shapes = simdjson.Parser(), bytearray(), set()
    is_nested = _NESTED.match(text, start) is not None
    while start < end - 1:
        near = text.find(b"]" if is_nested else b",", start + _PIECE_BYTES, end)
        comma = -1 if near < 0 else text.find(b",", near, end)
        stop = end - 1 if comma < 0 else comma
        numbers, shape = _numbers(parser, b"[%s]" % text[start + 1 : stop])
        cells += numbers
        shapes.add(shape)
        start = stop
    (shape,) = shapes
    return np.frombuffer(cells).reshape(-1, *shape)


def _numbers(parser: Any, piece: bytes) -> tuple[memoryview, tuple[int, ...]]:
    """A list's cells, and the shape of one of its rows."""
    values = parser.parse(piece)
    numbers = memoryview(values.as_buffer(of_type="d"))
    if not numbers.nbytes:
        raise ValueError("no cells")
    shape = tuple(set(map(len, values))) if isinstance(values[0], simdjson.Array) else ()
    # simdjson flattens nested lists silently, so every bracket must be accounted for.
    brackets = np.count_nonzero(np.frombuffer(piece, np.uint8) == _OPEN_BRACKET)
    if len(shape) > 1 or brackets != 1 + len(shape) * len(values):
        raise ValueError("uneven rows")
    return numbers, shape
