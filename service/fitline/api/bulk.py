"""Reads a large, clean `X` and `y` straight into arrays, with no Python object for each cell.

It declines any body that it is not sure of, which then gets the ordinary answer or error.
"""

from functools import cache
from mmap import mmap
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fitline.api.validation import parse_json
from fitline.errors import FitlineError
from fitline.tables.scanning import count_byte

try:
    import simdjson
except ImportError:  # It has no wheel for some Pythons, and only speed depends on it.
    simdjson = None  # type: ignore[assignment]

_BULK = ("X", "y")
_OPEN_BRACKET = ord("[")
_KEPT_PARSER_BYTES = 2**26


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
        arrays = {name: _array(document[name], name) for name in _BULK if name in names}
        spelt = [b"%s:%s" % (orjson.dumps(n), _spelt(document[n])) for n in names if n not in _BULK]
        others = b"{%s}" % b",".join(spelt)
        fields = parse_json(others)
    except (AttributeError, ValueError, TypeError, RuntimeError, FitlineError):
        return None
    # simdjson flattens nested lists without a word, so every bracket must be accounted for.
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
    if name == "y" or not isinstance(values[0], simdjson.Array):
        return numbers
    (width,) = set(map(len, values))
    return numbers.reshape(len(values), width)


def _spelt(value: Any) -> bytes:
    return bytes(value.mini) if hasattr(value, "mini") else orjson.dumps(value)
