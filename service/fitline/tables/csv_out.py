"""Writes answers as CSV that a spreadsheet will not mistake for formulas."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence

# A spreadsheet set to another separator starts a new cell at a semicolon, tab or line break.
_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[ "]*[-=+@\uff0d\uff1d\uff0b\uff20])|^(?=\s+[-=+@])')


def write_csv(columns: Mapping[str, Sequence[float | str | None]]) -> bytes:
    """UTF-8. Numbers take the fewest digits that read back exactly; None and NaN are empty."""
    out = io.StringIO(newline="")
    writer = csv.writer(out)
    writer.writerow(map(_cell, columns))
    writer.writerows(zip(*(map(_cell, cells) for cells in columns.values()), strict=True))
    return out.getvalue().encode(errors="replace")


def _cell(value: float | str | None) -> str:
    if isinstance(value, str):
        return _FORMULA.sub("'", value)
    return str(value) if value is not None and math.isfinite(value) else ""
