"""Tells the data of a CSV file or a sheet from names, notes, totals and further tables."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from fitline.errors import InvalidError
from fitline.tables.table import Column, NumberColumn
from fitline.tables.types.cells import MARKERS, Cell, interpret, spell
from fitline.wording import count, quote

Row = Sequence[Cell]

# Whatever `na_values` says, these are neither names nor units.
_GAP = re.compile(r"[-–—.*_=~\s]*|n[/.]a\.?", re.I)
# Such as 10.2k or <5: not a number, but no name either.
_NEAR_NUMBER = re.compile(r"[-+<>~≤≥]? ?\d[\d.,]* ?[kKMB*]?")
_REMARK = re.compile(r"#(?:[-#=\s]|$)")
_YEAR = re.compile(r"(?:19|20)\d\d")
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|sum(?:me|a)?:?|gesamt:?|totaa?le?:?", re.I)


def filled(row: Row) -> list[Cell]:
    return [
        cell for cell in row if cell is not None and (not isinstance(cell, str) or cell.strip())
    ]


def is_empty(row: Row) -> bool:
    for cell in row:  # A loop, since this is asked of every row and the first cell mostly tells.
        if cell is not None and (not isinstance(cell, str) or cell.strip()):
            return False
    return True


def is_gap(cell: Cell) -> bool:
    text = spell(cell).strip()
    return text in MARKERS or _GAP.fullmatch(text) is not None


def is_names(row: Row) -> bool:
    """Whether the filled cells are all words, but for years in order."""
    texts = [spell(cell).strip() for cell in filled(row)]
    values = [text for text in texts if interpret(text) or _NEAR_NUMBER.fullmatch(text)]
    return not any(map(is_gap, texts)) and (not values or (len(values) > 1 and are_years(values)))


def are_years(texts: Sequence[str]) -> bool:
    """In rising order, or falling by even steps."""
    if not all(map(_YEAR.fullmatch, texts)):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(texts)}
    return min(steps, default=1) > 0 or (len(texts) > 2 and len(steps) == 1 and 0 not in steps)


def starts_table(row: Row, last: Row, header: Row, *, is_titled: bool) -> bool:
    """Whether a row that a gap sets apart from the table's `last` holds names, and so ends it."""
    texts = [spell(cell).strip() for cell in row]
    names = filled(texts)
    if len(set(names)) < max(2, len(names)) or not is_names(row) or not any(map(interpret, last)):
        return False
    words = {at: text for at, text in enumerate(texts) if text and not interpret(text)}
    repeats = any(words.get(at) == spell(name).strip() for at, name in enumerate(header))
    for_values = sum(at in words for at, cell in enumerate(last) if interpret(cell))
    return repeats or for_values >= (1 if is_titled else 2)


def second_table(rows: Iterable[Row], header: Row) -> int | None:
    """Which of the rows below the header starts another table, if any does."""
    last: Row = ()
    is_apart = is_titled = False
    for at, row in enumerate(rows):
        if is_empty(row):
            is_apart = True
        elif is_apart and is_note(row):
            is_titled = True
        elif is_apart and starts_table(row, last, header, is_titled=is_titled):
            return at
        else:
            last, is_apart, is_titled = row, False, False
    return None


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


def is_remark(row: Row, width: int) -> bool:
    """A comment among the rows. One that has a cell for each column may be a row."""
    return width > 1 and len(row) not in (0, width) and bool(_REMARK.match(spell(row[0])))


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


def wrong_count(n_names: int, width: int) -> InvalidError:
    return InvalidError(
        "wrong_column_count",
        f"`column_names` has {count(n_names, 'name')}, but the table has "
        f"{count(width, 'column')}. Give one name for each, in order.",
    )


def no_such_header(number: int) -> InvalidError:
    return InvalidError(
        "no_header",
        f"`header_row` is {number}, but no column names stand there. It counts from 1, "
        "and empty rows count too.",
    )
