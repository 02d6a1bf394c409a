"""Finds the names and the first row of a CSV file or a sheet, among titles, comments and units."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from statistics import median_high

from fitline.contract.options import ReadOptions
from fitline.errors import InvalidError
from fitline.tables import grid
from fitline.tables.grid import Row, filled, is_gap, is_names
from fitline.tables.types.cells import Cell, interpret, spell
from fitline.tables.warnings import FileWarning
from fitline.wording import count, quote, truncate

_TITLE_ROWS = 40
_COMMENT = re.compile(r"#(?!\d|N/A)")
_SYMBOL = (
    r"[kMGcdmnµμu]?(?:m|g|s|[lL]|Hz|Pa|Wh?|J|N|V|A|mol|bar|cal|eV)[23]?|[CFKht]|[kM]a|pp[mbt]|psi"
    r"|(?:sec|min|hr|yr|lb|deg|hour|day|week|month|year|unit|ton|tonne|count)s?|deg ?[CF]"
    r"|ft|in|mi|ha|oz|hp|mph|mpg|rpm|dB|mmHg|percent|EUR|USD|GBP"
)
# Statistical offices mark a withheld value as (D) or [x].
_WITHHELD = r"[(\[](?:[BDSXZcuxz]|(?i:null|none|blank|missing|low|n/?a))[)\]]"
_UNIT = re.compile(
    rf"(?!{_WITHHELD})(?:\(.+\)|\[.+\]|[%‰°$€£].{{0,8}}|(?:{_SYMBOL})(?:[/ ^²³·].{{0,12}})?)"
)


@dataclass(frozen=True, slots=True)
class Top:
    """Positions are those of the rows that were searched."""

    names: Row
    at: int | None  # None if the file has no header
    first: int  # where the rows of data may start
    units: int | None = None


def find_top(rows: Sequence[Row], options: ReadOptions) -> Top:
    """`rows` start at `header_row`, if that is set, and one of them is filled."""
    if options.header_row:
        top = Top(options.column_names or rows[0], 0, 1)
    elif options.column_names:
        return Top(options.column_names, None, _first_data(rows, len(options.column_names)))
    else:
        top = _search(rows)
    if top.first < len(rows) and _is_units(rows[top.first], _later(rows, top.first)):
        return Top(top.names, top.at, top.first + 1, top.first)
    return top


def check_top(top: Top, rows: Sequence[Row], options: ReadOptions) -> None:
    """Refuses to take an observation for the names, or the names for an observation."""
    body = _later(rows, top.first - 1)
    if options.header_row or not (body or filled(top.names)):
        return
    if options.column_names:
        if body and _is_header(body[0], body[1:]) and _is_unlike(body[0], body[1:]):
            raise InvalidError(
                "unexpected_header",
                f"`column_names` is set, but the file has names of its own, such as "
                f"{quote(spell(filled(body[0])[0]))}. To replace them, set `header_row` as well.",
            )
    elif _is_data(top.names, body):
        width = max(map(_used, [top.names, *body]))
        value = next(spell(cell).strip() for cell in top.names if interpret(cell))
        raise InvalidError(
            "no_header",
            f"The table's first row holds values such as {quote(value)}, like the rows below it. "
            f"Name its {count(width, 'column')} in `column_names` or, if these are the names, set "
            "`header_row`.",
        )


def top_warnings(
    top: Top, rows: Sequence[Row], place: Callable[[int], str]
) -> Iterator[FileWarning]:
    above = (row for row in rows[: top.at or 0] if not is_comment(row))
    if top.at and any(sum(1 for cell in row if interpret(cell)) > 1 for row in above):
        yield "several_tables/above", {"place": place(top.at)}
    if top.units is not None:
        cells = [truncate(spell(cell).strip(), 30) for cell in filled(rows[top.units])[:5]]
        yield "units_row", {"place": place(top.units), "cells": cells}


def is_comment(row: Row) -> bool:
    return bool(row) and _COMMENT.match(spell(row[0])) is not None


def _later(rows: Sequence[Row], at: int) -> list[Row]:
    return list(islice(filter(filled, islice(rows, at + 1, None)), 5))


def _used(row: Row) -> int:
    """The width without the empty cells at the end."""
    return max((at + 1 for at, cell in enumerate(row) if filled([cell])), default=0)


def _first_data(rows: Sequence[Row], width: int) -> int:
    candidates = [at for at, row in enumerate(rows) if filled(row) and not is_comment(row)]
    for at in candidates:
        is_apart = len(rows[at]) < width or (at + 1 < len(rows) and not filled(rows[at + 1]))
        if not (width > 1 and is_apart and grid.is_note(rows[at])):
            return at
    return min(candidates, default=len(rows))


def _search(rows: Sequence[Row]) -> Top:
    start = next((at for at, row in enumerate(rows) if filled(row) and not is_comment(row)), 0)
    at = start + _find_header(rows[start:])
    if start and not _is_header(rows[at], _later(rows, at)):
        comments = [above for above in range(start) if filled(rows[above])]
        for above in reversed(comments[-5:]):
            if names := _names_in_comment(rows[above], _later(rows, at - 1)):
                return Top(names, above, start)
    # One row under names of its own, as weather services write, describes the table below it.
    if at + 3 < len(rows) and filled(rows[at + 1]) and not filled(rows[at + 2]):
        below = at + 3
        is_table = grid.starts_table(rows[below], rows[at + 1], rows[at], is_titled=False)
        if is_table and _is_header(rows[below], _later(rows, below)):
            at = below
    # R writes one name above row names and one column. It is no title if values follow it.
    if at == 1 and len(rows[0]) == 1 and filled(rows[0]) and not start:
        cells = filled(rows[1])
        at = 0 if interpret(cells[0]) or interpret(cells[-1]) else 1
    return Top(rows[at], at, at + 1)


def _names_in_comment(comment: Row, body: Sequence[Row]) -> Row | None:
    """`# year level`, if it has a name for each column."""
    first = body[0]
    used = _used(first)
    spellings = [comment, comment[1:]] if spell(comment[0]).strip("# ") == "" else [comment]
    if _is_data(first, body[1:]):
        spellings.append(" ".join(map(spell, comment)).lstrip("#").split())
    for names in spellings:
        bare = [spell(name).lstrip("# ") for name in names]
        is_ruler_or_units = all(is_gap(name) or name.startswith(("(", "[")) for name in bare)
        fits = used <= len(names) <= len(first) and 2 * len(filled(names)) >= used
        is_prose = names is not comment and not (is_names(bare) or _are_positions(bare))
        if fits and not (is_ruler_or_units or is_prose or _is_data(bare, body)):
            return names
    return None


def _find_header(rows: Sequence[Row]) -> int:
    """The first row that is nearly as full as those below, and no title."""
    counts = {at: n for at, row in enumerate(rows[: 2 * _TITLE_ROWS]) if (n := len(filled(row)))}
    if not counts:
        return next(at for at, row in enumerate(rows) if filled(row))
    usual = median_high(list(counts.values())[len(counts) // 2 :])
    full = [at for at, n in counts.items() if 2 * n > usual or _is_index_header(rows[at], usual)]
    for at, below in pairwise(full):
        # A full row is still a title if the names below it are more, or follow a gap.
        may_be_title = counts[below] > counts[at] + (not filled(rows[at][:1])) or below > at + 1
        later = [rows[other] for other in full if other > below][:5]
        may_be_title = may_be_title or is_comment(rows[at])
        if may_be_title and _is_header(rows[below], later) and not _is_units(rows[below], later):
            continue
        is_fact = _has_values(rows[at]) and not is_names(rows[at])
        if is_fact and (names := _names_below(rows, full, counts, at)):
            return names
        return at
    return full[-1]


def _is_index_header(row: Row, usual: int) -> bool:
    """One name above an unnamed index and one column."""
    return usual == 2 and len(row) > 1 and not filled(row[:1])


def _names_below(rows: Sequence[Row], full: list[int], counts: dict[int, int], at: int) -> int:
    """Where names follow a block of lines such as `Exported, 2025-03-04`; else 0."""
    for index, below in enumerate(full[:_TITLE_ROWS]):
        later = [rows[other] for other in full[index + 1 : index + 6]]
        if below > at and counts[below] >= counts[at] and _is_header(rows[below], later):
            # Rows as wide as the table, and no gap below them, are part of it.
            is_apart = counts[below] > counts[at] or not filled(rows[below - 1])
            return below if is_apart or counts[at] <= 2 else 0
    return 0


def _has_values(row: Row) -> bool:
    return any(map(interpret, filled(row)))


def _is_header(row: Row, later: Sequence[Row]) -> bool:
    """Whether the row is all words, above rows that are not."""
    return bool(later) and is_names(row) and all(map(_has_values, later))


def _is_units(row: Row, later: Sequence[Row]) -> bool:
    """No values, and mostly such words as `(kg)` or `m/s` above the columns that have them."""
    if _has_values(row):
        return False
    valued = {at for other in later for at, cell in enumerate(other) if interpret(cell)}
    words = [
        spell(cell).strip() for at, cell in enumerate(row) if at in valued and not is_gap(cell)
    ]
    return 2 * sum(_UNIT.fullmatch(word) is not None for word in words) > len(words)


def _is_data(row: Row, body: Sequence[Row]) -> bool:
    values = [spell(cell).strip() for cell in row if interpret(cell)]
    if not values or grid.are_years(values) or _are_positions(values):
        return False
    return not _is_unlike(row, body)


def _is_unlike(row: Row, body: Sequence[Row]) -> bool:
    for at, cell in enumerate(row):
        kinds_below = {_kind(other[at]) for other in body if at < len(other)} - {None}
        if kinds_below and _kind(cell) not in (None, *kinds_below):
            return True
    return False


def _kind(cell: Cell) -> str | None:
    if is_gap(cell):
        return None
    return meaning.kind if (meaning := interpret(cell)) else "text"


def _are_positions(texts: list[str]) -> bool:
    from_zero = [str(position) for position in range(len(texts) + 1)]
    return (len(texts) > 1 and texts == from_zero[:-1]) or (
        len(texts) > 2 and texts == from_zero[1:]
    )
