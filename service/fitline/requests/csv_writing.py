"""Columns as CSV, in which users' text cannot become a spreadsheet's formula."""

import io
import math
from collections.abc import Container, Mapping, Sequence
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

# Bare numbers, amounts, percentages and dashes, which a spreadsheet does not run.
_NUMBER = (
    r"^ *(?:-+|[-+]\p{Sc}?(?:[0-9]+(?:[.,][0-9]+|['’ \xa0\u202f][0-9]{3})*\.?|[.,][0-9]+)"
    r"(?:[eE][-+]?[0-9]+)?[ \xa0]?[%\p{Sc}]?) *$"
)
_SIGN = r"[-=+@\uff0d\uff1d\uff0b\uff20]"


def write(
    columns: Mapping[str, Sequence[Any] | pl.Series],
    separator: str,
    decimal: str,
    sent: Container[str],
) -> bytes:
    header = _guarded(_texts(list(columns)), separator, False)
    cells = [_column(values, separator, decimal, name in sent) for name, values in columns.items()]
    out = io.BytesIO()
    # By position, since polars takes a name such as "^a$" for a pattern.
    for part in ([header[at : at + 1] for at in range(len(header))], cells):
        pl.DataFrame({str(at): series for at, series in enumerate(part)}).write_csv(
            out,
            include_header=False,
            separator=separator,
            line_terminator="\r\n",
            decimal_comma=decimal == ",",
            null_value='""' if len(cells) == 1 else "",  # An empty line would be no row.
        )
    return out.getvalue()


def _column(values: Any, separator: str, decimal: str, is_sent: bool) -> pl.Series:
    if isinstance(values, pl.Series):
        return _guarded(values, separator, is_sent) if values.dtype == pl.String else values
    types = {float} if isinstance(values, np.ndarray) else set(map(type, values)) - {NoneType}
    if types <= {float}:
        numbers = np.asarray(values, np.float64)
        return pl.Series(np.where(np.isfinite(numbers), numbers, np.nan), nan_to_null=True)
    if types == {str}:
        return _guarded(_texts(values), separator, is_sent)
    texts = _texts([_spelt(value, decimal) for value in values])
    is_text = pl.Series([isinstance(value, str) for value in values])
    return _guarded(texts, separator, is_sent).zip_with(is_text, texts)


def _spelt(value: Any, decimal: str) -> str | None:
    if isinstance(value, float):
        return str(value).replace(".", decimal) if math.isfinite(value) else None
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if value is None else str(value)


def _texts(values: Sequence[str | None]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeError:  # Half a surrogate pair, as in a flag that was not UTF-8.
        return _texts([text and text.encode(errors="replace").decode() for text in values])


def _guarded(texts: pl.Series, separator: str, spare_numbers: bool) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run as a formula."""
    # One that is set to another separator starts a new cell there, or at a line break.
    starts = rf'(^|[;\t\r\n{"," * (separator != ",")}])([ "]*{_SIGN})'
    padded = rf"^\s+{_SIGN}"
    texts = texts.alias("").replace("", None)
    risky = texts.str.contains(f"{starts}|{padded}")
    if spare_numbers and risky.any():
        risky &= ~texts.str.contains(_NUMBER)
    if not risky.any():
        return texts
    safe = texts.str.replace_all(starts, "${1}'${2}").str.replace(padded, "'${0}")
    return safe.zip_with(risky.fill_null(False), texts)
