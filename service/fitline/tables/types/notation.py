"""The decimal mark and the order of dates: what the caller says, and what a table shows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from fitline.contract.options import ReadOptions
from fitline.tables.types.cells import MARKERS, Cell
from fitline.tables.types.parsing import Meaning, parse_date, parse_number

# A column that does not show its own notation takes it from this many rows of the others.
SAMPLE_ROWS = 200
# Notation does not depend on which digits are used, so merging them leaves fewer texts to parse.
_SHAPE = str.maketrans("23456789", "11111111")
DOTTED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_MAY_GROUP = re.compile(r"\.\d\d(?:\d\.|0\b)")
_LONG_RUN = re.compile("(?<=[01])[01]{4,}")


def shown_by(meanings: Iterable[Meaning]) -> set[str]:
    """The notations that unambiguous cells prove: 1,5 proves a decimal comma, 1,234 nothing."""
    return {
        key for meaning in meanings if len(meaning.values) == 1 for key in meaning.values if key
    }


@dataclass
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

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark to assume for ambiguous cells such as 1.234; None if it is in doubt."""
        if self.options.decimal:
            return self.options.decimal
        text = " ".join([cell for cells in self.sample() for cell in cells if type(cell) is str])
        if not (self.semicolons or "," in text or "\uff0c" in text or _MAY_GROUP.search(text)):
            return "."  # Spares most tables a closer look.
        shown = self.of_table("number")
        if len(shown) == 1:
            return next(iter(shown))
        is_doubtful = self.semicolons or (not shown and any(map(_looks_grouped, self.sample())))
        return None if is_doubtful else "."

    def assumed_points(self) -> int:
        """How many columns have a cell such as 1.234 whose decimal point is only assumed."""
        if self.options.decimal or self.decimal != "." or self.of_table("number"):
            return 0
        return sum(any(map(DOTTED.fullmatch, _texts(cells))) for cells in self.sample())


def _texts(cells: Iterable[Cell]) -> set[str]:
    return {cell.strip() for cell in cells if isinstance(cell, str)} - MARKERS


def _looks_grouped(cells: Iterable[Cell]) -> bool:
    """Whoever writes 1.200 for 1.2 writes 12.000 for 12, so a bare 12 hints at thousands."""
    texts = _texts(cells)
    has_padding = any(text.endswith("0") and DOTTED.fullmatch(text) for text in texts)
    return has_padding and any(text.isdecimal() and text != "0" for text in texts)


def _of_column(cells: Iterable[Cell], kind: str) -> set[str]:
    texts = _texts(cells)
    if kind == "number" and texts:
        texts = set(_LONG_RUN.sub("1111", "\n".join(texts).translate(_SHAPE)).split("\n"))
    meanings = []
    for text in texts:
        meaning = parse_number(text) if kind == "number" else parse_date(text)
        if meaning is None:  # Among words, 1,2 may be a list and 10.200.100.120 an address.
            return set()
        meanings.append(meaning)
    return shown_by(meanings)
