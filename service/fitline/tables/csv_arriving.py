"""Parses the rows of a CSV file that is still being written.

The caller's options may come after the file, so this assumes the defaults. `read_csv` goes on from
here only if it arrives at the same plan by itself.
"""

import mmap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fitline.contract.options import ReadOptions
from fitline.errors import FitlineError
from fitline.tables.csv_body import PIECE_BYTES, Body
from fitline.tables.csv_numbers import NumberParser
from fitline.tables.csv_regular import RegularRows
from fitline.tables.csv_table import open_lines, survey
from fitline.tables.limits import Content
from fitline.tables.scanning import BLOCK

# A row that never ends would otherwise be searched again each time that the file grows.
_MOST_UNREAD = 2 * PIECE_BYTES


def begin_reading(
    path: Path, sizes: Iterable[int], expected_size: int, max_bytes: int
) -> RegularRows | None:
    """`sizes` are how much is written, as time goes on. Faults are left for `read_file` to name."""
    with suppress(FitlineError, UnicodeError, MemoryError), path.open("rb") as file:
        with open_lines(path) as lines:
            _, _, plan = survey(lines, ReadOptions())
        rows = RegularRows(plan, max_bytes, expected_size)
        is_bare = plan.separator == "," and len(plan.numeric) == plan.width
        for size in sizes:
            content = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
            is_bare = is_bare and _read_bare_numbers(rows, content)
            if not (is_bare or rows.advance(content)) or size - rows.bytes_read > _MOST_UNREAD:
                return None
        return rows
    return None


def _read_bare_numbers(rows: RegularRows, content: Content) -> bool:
    """False once it meets anything else. It takes one core, and leaves the rest to the upload."""
    parser = NumberParser(rows.plan.width)
    start = rows.bytes_read or Body(content, rows.plan).start
    while stop := content.find(b"\n", start + BLOCK, start + PIECE_BYTES) + 1:
        if (numbers := parser.parse(content[start:stop])) is None:
            return False
        rows.add_numbers(numbers, stop)
        start = stop
    return True
