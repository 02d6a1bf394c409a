"""The decimal mark and the order of dates: what the caller says, and what a table shows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from fitline.contract.options import ReadOptions
from fitline.tables.cells import MARKERS, Cell
from fitline.tables.dates import parse_date
from fitline.tables.spelling import Meaning, parse_number

# A column that does not show its own notation takes it from this many rows of the others.
SAMPLE_ROWS = 200
# A number's notation shows in its shape alone, and a column has far fewer shapes than numbers.
_SHAPE = str.maketrans("23456789", "11111111")
_LONG_RUN = re.compile("(?<=[01])[01]{4,}")


def shown_by(meanings: Iterable[Meaning]) -> set[str]:
    """The notations that some cell can only be in: 1,5 shows a decimal comma, 1,234 nothing."""
    return {
        key for meaning in meanings if len(meaning.values) == 1 for key in meaning.values if key
    }


@dataclass(slots=True)
class Notation:
    options: ReadOptions
    # The first rows of every column. Most JSON tables never call it.
    sample: Callable[[], Iterable[Iterable[Cell]]]
    # Semicolons separate the cells in countries where 1.234 is over a thousand.
    semicolons: bool = False
    _shown: dict[str, set[str]] = field(default_factory=dict)

    def given(self, kind: str) -> str | None:
        return self.options.date_order if kind == "date" else self.options.decimal

    def of_table(self, kind: str) -> set[str]:
        """The notations that the table's columns of this kind show."""
        if kind not in self._shown:
            self._shown[kind] = set().union(*(_of_column(cells, kind) for cells in self.sample()))
        return self._shown[kind]

    def decimal(self) -> str | None:
        """The mark that is a decimal mark in a column that says nothing more, as in 1.234."""
        if self.options.decimal:
            return self.options.decimal
        shown = self.of_table("number")
        if len(shown) == 1:
            return next(iter(shown))
        return None if self.semicolons else "."


def _of_column(cells: Iterable[Cell], kind: str) -> set[str]:
    texts = {cell.strip() for cell in cells if isinstance(cell, str)} - MARKERS
    if kind == "number" and texts:
        texts = set(_LONG_RUN.sub("1111", "\n".join(texts).translate(_SHAPE)).split("\n"))
    meanings = []
    for text in texts:
        meaning = parse_number(text) if kind == "number" else parse_date(text)
        if meaning is None:  # Among words, 1,2 may be a list and 10.200.100.120 an address.
            return set()
        meanings.append(meaning)
    return shown_by(meanings)
