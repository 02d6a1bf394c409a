"""Warnings about how a file was read. Stored models hold these kinds and their facts' names."""

from collections.abc import Callable, Sequence
from typing import Any

from fitline.wording import count, quote, quoted

FileWarning = tuple[str, dict[str, Any]]

ISO_DATES = 'Send dates as text, such as 2025-03-14. With pandas: to_json(date_format="iso").'


def _in(file: str | None = None, n_files: int = 1) -> str:
    """Only a streamed fit names its files: the first of all that have the same warning."""
    others = f" (and likewise {count(n_files - 1, 'other file')})" if n_files > 1 else ""
    return "" if file is None else f" of {quote(file)}{others}"


def _encoding(encoding: str, word: str, **files: Any) -> str:
    return (
        f"The text{_in(**files)} is not UTF-8, and was read as {encoding}, which gives "
        f"{quote(word)}. If that is misspelt, set `encoding`."
    )


def _units(place: str, cells: Sequence[str], **files: Any) -> str:
    return f"Skipped {place}{_in(**files)}, which holds units: {quoted(cells)}."


def _below(place: str, **files: Any) -> str:
    return (
        f"Read only the first table, and nothing from {place}{_in(**files)} on, where other column "
        "names or notes start. To read another table, set `header_row`."
    )


def _above(place: str, **files: Any) -> str:
    return (
        f"Took the column names from {place}{_in(**files)}, and left out the values above it. "
        "If those are the table, set `header_row`."
    )


def _milliseconds(column: str) -> str:
    return (
        f"Column {quote(column)} was fitted as plain numbers, but looks like dates in milliseconds "
        f"since 1970. If so, its coefficient is per millisecond. {ISO_DATES}"
    )


WORDINGS: dict[str, str | Callable[..., str]] = {
    "encoding_guessed": _encoding,
    "dates_as_numbers": _milliseconds,
    "units_row": _units,
    "several_tables/below": _below,
    "several_tables/above": _above,
}
