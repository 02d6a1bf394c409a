"""Tells the header and data of a CSV file or a sheet from titles, notes and totals."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

import numpy as np

from fitline.errors import InvalidError
from fitline.tables.table import Column, NumberColumn
from fitline.tables.types.cells import MARKERS, Cell, interpret, spell
from fitline.wording import quote

Row = Sequence[Cell]

_TITLE_ROWS = 40
_YEAR = re.compile(r"(?:19|20)\d\d")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum(?:me|a)?:?|gesamt:?|totaa?le?:?", re.I)


def filled(row: Row) -> list[Cell]:
    return [
        cell for cell in row if cell is not None and (not isinstance(cell, str) or cell.strip())
    ]


def find_header(rows: Sequence[Row]) -> int:
    """The first row that is nearly as full as those below, and no title. Needs a filled row."""
    counts = {at: n for at, row in enumerate(rows[: 2 * _TITLE_ROWS]) if (n := len(filled(row)))}
    if not counts:
        return next(at for at, row in enumerate(rows) if filled(row))
    usual = median_high(list(counts.values())[len(counts) // 2 :])
    full = [at for at, n in counts.items() if 2 * n > usual or _is_index_header(rows[at], usual)]
    for at, below in pairwise(full):
        # A full row is still a title if the names below it are more, or follow a gap.
        may_be_title = counts[below] > counts[at] + (not filled(rows[at][:1])) or below > at + 1
        later = [rows[other] for other in full if other > below][:5]
        if (may_be_title or _is_comment(rows[at])) and _is_header(rows[below], later):
            continue
        if _has_values(rows[at]) and (names := _names_below(rows, full, counts, at)):
            return names
        return at
    return full[-1]


def _is_index_header(row: Row, usual: int) -> bool:
    """One name above an unnamed index and one column."""
    return usual == 2 and len(row) > 1 and not filled(row[:1])


def _is_comment(row: Row) -> bool:
    return spell(row[0]).startswith("#")


def _names_below(rows: Sequence[Row], full: list[int], counts: dict[int, int], at: int) -> int:
    """Where names follow a block of lines such as `Exported, 2025-03-04`; else 0."""
    for index, below in enumerate(full[:_TITLE_ROWS]):
        later = [rows[other] for other in full[index + 1 : index + 6]]
        if below > at and counts[below] >= counts[at] and _is_header(rows[below], later):
            return below
    return 0


def _has_values(row: Row) -> bool:
    return any(map(interpret, filled(row)))


def _is_header(row: Row, later: Sequence[Row]) -> bool:
    """Whether the row is all words, above rows that are not."""
    has_gaps = any(spell(cell).strip() in MARKERS for cell in filled(row))
    return bool(later) and not (has_gaps or _has_values(row)) and all(map(_has_values, later))


def refuse_headerless(header: Row, body: Sequence[Row]) -> None:
    """Without names, the first observation would be taken for them and lost."""
    values = [spell(cell).strip() for cell in filled(header) if interpret(cell)]
    if not values or _are_years_or_positions(values):
        return
    for at, cell in enumerate(header):
        kinds_below = {_kind(row[at]) for row in body[:5] if at < len(row)} - {None}
        if kinds_below and _kind(cell) not in (None, *kinds_below):
            return
    raise InvalidError(
        "no_header",
        f"The table's first row holds values such as {quote(values[0])}, like the rows below it. "
        "Add a row of column names above it or, if these are the names, set `header_row`.",
    )


def _kind(cell: Cell) -> str | None:
    if spell(cell).strip() in MARKERS:
        return None
    return meaning.kind if (meaning := interpret(cell)) else "text"


def _are_years_or_positions(texts: list[str]) -> bool:
    if all(map(_YEAR.fullmatch, texts)):
        return texts == sorted(set(texts))
    from_zero = [str(position) for position in range(len(texts) + 1)]
    return (len(texts) > 1 and texts == from_zero[:-1]) or (
        len(texts) > 2 and texts == from_zero[1:]
    )


def count_without_notes(rows: Sequence[Row], width: int) -> int:
    """How many rows are left without the empty ones at the end, and notes set apart by them."""
    end = len(rows)
    for at in reversed(range(len(rows))):
        cells = filled(rows[at])
        if not cells:
            end = at
        elif width == 1 or not is_note(rows[at]):
            break
    return end


def is_note(row: Row) -> bool:
    cells = filled(row)
    return len(cells) == 1 and not interpret(cells[0]) and spell(cells[0]).strip() not in MARKERS


def is_total(cell: Cell) -> bool:
    return isinstance(cell, str) and _TOTAL.fullmatch(cell.strip()) is not None


def refuse_total(last_row: Row, columns: Sequence[Column], where: str) -> None:
    """A row of totals would pass for one huge observation."""
    labels = list(filter(is_total, last_row))
    for column in columns if labels else ():
        if isinstance(column, NumberColumn) and len(column.values) > 2:
            above, last = np.nansum(column.values[:-1]), column.values[-1]
            if last and abs(above - last) <= 1e-3 * abs(last):
                raise InvalidError(
                    "total_row",
                    f"The last row, {where}, is marked {quote(labels[0])} and holds the sum of "
                    "the rows above it, so it is not an observation. Delete it.",
                )


def no_header() -> InvalidError:
    return InvalidError(
        "empty_table", "The file holds no table. It needs a row of column names, then the rows."
    )


def no_such_header(number: int) -> InvalidError:
    return InvalidError(
        "no_header",
        f"`header_row` is {number}, but no column names stand there. It counts from 1, "
        "and empty rows count too.",
    )
