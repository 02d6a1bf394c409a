"""Parses rows that hold nothing but bare numbers, in half the processor time that polars needs.

With a comma for each line end, such rows are a JSON array. Anything else is declined.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.tables import csv_rows

try:
    import simdjson
except ImportError:  # It has no wheel for some Pythons, and only speed depends on it.
    simdjson = None  # type: ignore[assignment]

# Each line ends in this number, which shows a row of the wrong length.
_END = 1e300
_SPELT_END = b",%r," % _END
# JSON skips padding, and simdjson flattens a nested list without a word.
_UNSEEN = (b" ", b"\t", b"[")


class NumberParser:
    def __init__(self, width: int) -> None:
        self._width = width
        self._parser: Any = simdjson and simdjson.Parser()

    def parse(self, lines: bytes) -> NDArray[np.float64] | None:
        """Each line must end in LF, and commas separate its cells."""
        if not self._parser or any(byte in lines for byte in _UNSEEN):
            return None
        if csv_rows.has_lone_cr(lines, slice(0, len(lines))):
            return None
        cells = lines.replace(b"\n", _SPELT_END)
        height = (len(cells) - len(lines)) // (len(_SPELT_END) - 1)
        try:
            buffer = self._parser.parse(b"[%b0]" % cells).as_buffer(of_type="d")
            rows = np.frombuffer(buffer)[:-1].reshape(height, self._width + 1)
        except (ValueError, TypeError, RuntimeError):
            return None
        is_end = rows == _END
        return rows[:, :-1] if np.count_nonzero(is_end) == height and is_end[:, -1].all() else None
