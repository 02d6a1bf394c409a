"""A column's cells before it has a type. Every format is read into this form."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.tables.labels import label
from fitline.tables.types.parsing import (
    CLOCK,
    Meaning,
    parse_boolean,
    parse_clock,
    parse_date,
    parse_number,
)


@dataclass(frozen=True, slots=True)
class Day:
    """A cell that its format stores as a date."""

    since_1970: float
    offset: float | None = None  # from UTC, in days, if it has a time zone


@dataclass(frozen=True, slots=True)
class Span:
    """A cell that its format stores as a time of day or a duration."""

    days: float


Cell = str | bool | int | float | Day | Span | None

# Stored models that have no convention know only these.
FIRST_MARKERS = frozenset(["", "NA", "NaN", "nan", "NAN", "null", "Null", "NULL", "#N/A", "?"])
ANYWHERE = FIRST_MARKERS | {"N/A", "N/a", "n/a", "N.A.", "n.a.", "#NA", "<NA>", "NaT", "\\N"}
# Gaps among numbers or dates. Among words they may be levels.
PLACEHOLDERS = frozenset(
    [".", "..", "...", "…", "-", "--", "---", "–", "—", ":", "na", "(NA)", "-nan"]
)
MARKERS = ANYWHERE | PLACEHOLDERS


@dataclass(frozen=True, slots=True)
class Cells:
    """Row i holds `distinct[codes[i]]`, so each spelling is parsed once."""

    distinct: list[Cell]
    codes: NDArray[np.int32]
    # How many rows each stands for, where `codes` holds only a sample of them.
    rows: list[int] | None = None

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "Cells":
        # The type is in the key where it matters, because True == 1.
        is_mixed = len({bool, int, float}.intersection(map(type, cells))) > 1
        keys = list(zip(map(type, cells), cells, strict=True)) if is_mixed else cells
        seen: defaultdict[Any, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(seen.__getitem__, keys), np.int32, len(cells))
        return cls([cell for _, cell in seen] if is_mixed else list(seen), codes)

    def counts(self) -> list[int]:
        if self.rows is not None:
            return self.rows
        counts: list[int] = np.bincount(self.codes, minlength=len(self.distinct)).tolist()
        return counts

    def first_rows(self) -> NDArray[np.intp]:
        """Where each distinct cell is first met."""
        rows = np.full(len(self.distinct), len(self.codes))
        np.minimum.at(rows, self.codes, np.arange(len(self.codes)))
        return rows

    def first_of(self, positions: list[int]) -> tuple[int, int]:
        """The first row that holds any of these distinct cells, and which one it holds."""
        row = int(np.isin(self.codes, positions).argmax())
        return row, int(self.codes[row])


def spell(cell: Cell) -> str:
    """The cell as a CSV file would hold it."""
    if isinstance(cell, str):
        return cell
    if cell is None:
        return ""
    if isinstance(cell, Day):
        return label(cell.since_1970, "date")
    if isinstance(cell, Span):
        return label(cell.days, "number")
    if isinstance(cell, bool):
        return label(cell, "boolean")
    if isinstance(cell, int):
        return str(cell)
    return "NaN" if cell != cell else label(cell, "number")


def interpret(cell: Cell) -> Meaning | None:
    """What the cell means as a number, boolean or date; None for a word."""
    if isinstance(cell, str):
        text = cell.strip()
        return parse_number(text) or parse_date(text) or parse_boolean(text) or parse_clock(text)
    if cell is None:
        return None
    if isinstance(cell, Day):
        unit = "UTC" if cell.offset is not None else "local" if cell.since_1970 % 1 else ""
        return Meaning("date", {"": cell.since_1970}, unit, offset=cell.offset or 0.0)
    if isinstance(cell, Span):
        return Meaning("number", {"": cell.days}, CLOCK)
    return Meaning("boolean" if isinstance(cell, bool) else "number", {"": float(cell)})
