"""The decimal mark and the order of dates: what the caller says, and what a table shows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fitline.contract.options import ReadOptions
from fitline.tables.cells import Cell, interpret, missing_markers
from fitline.tables.spelling import Meaning
from fitline.tables.table import ColumnRequest

# A column that does not show its own notation takes it from this many rows of the others.
SAMPLE_ROWS = 200
_RIVALS = {"number": {".", ","}, "date": {"dmy", "mdy"}}


def shown_by(meanings: Iterable[Meaning]) -> set[str]:
    """The notations that some cell can only be in: 1,5 shows a decimal comma, 1,234 nothing."""
    return {key for meaning in meanings if len(meaning.values) == 1 for key in meaning.values} - {
        ""
    }


@dataclass(slots=True)
class Notation:
    options: ReadOptions
    # The first rows of every column. It is called once at most, and for most tables never.
    sample: Callable[[], Iterable[Iterable[Cell]]]
    # Semicolons separate the cells where 1.234 is usually over a thousand.
    semicolons: bool = False
    _shown: set[str] | None = None

    def given(self, kind: str) -> str | None:
        return self.options.date_order if kind == "date" else self.options.decimal

    def of_table(self, kind: str) -> set[str]:
        """The notations that the table's columns of this kind show."""
        if self._shown is None:
            self._shown = set().union(*map(_shown_by_column, self.sample()))
        return self._shown & _RIVALS[kind]

    def takes_point(self) -> bool:
        """Whether 1.234 is a little over one, in a column that says nothing more."""
        if self.options.decimal:
            return self.options.decimal == "."
        shown = self.of_table("number")
        return shown == {"."} or not (self.semicolons or shown == {","})

    def takes_comma(self) -> bool:
        """The same for 1,234."""
        if self.options.decimal:
            return self.options.decimal == ","
        return self.of_table("number") == {","}


def _shown_by_column(cells: Iterable[Cell]) -> set[str]:
    markers = missing_markers(ColumnRequest(""))
    meanings = []
    for text in {cell.strip() for cell in cells if isinstance(cell, str)} - markers:
        meaning = interpret(text)
        if meaning is None:  # Among words, 1,2 may be a list and 10.200.100.120 an address.
            return set()
        meanings.append(meaning)
    return shown_by(meanings)
