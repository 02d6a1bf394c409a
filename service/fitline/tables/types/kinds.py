"""Judges whether a training column is numbers, dates, booleans or text."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat

from fitline.tables.table import Kind
from fitline.tables.types.parsing import LETTER_BOOLEANS, Meaning
from fitline.tables.types.shapes import Sorted
from fitline.tables.types.units import are_abbreviated, is_multiplier, parse_measure

Meanings = Mapping[int, Meaning | None]

# With more different words after its numbers, a column is addresses or codes.
MOST_UNITS = 4
_MANY_VALUES = 10
# 2B, 4WD, 3a and 1980s are labels, unless many of them share one ending.
LABEL = re.compile(r"\d\d?[A-Z]|\d{1,3}[a-c]|\d[A-Z]+|\d+0s")
_LETTERED = re.compile(r"[A-Z]\D{0,20}\d")


def judge_kind(
    cells: Sorted,
    texts: Sequence[str],
    counts: Sequence[int],
    meanings: Meanings,
    *,
    is_category: bool,
) -> tuple[Kind, Meanings]:
    """The kind, and the cells' meanings under it. `meanings` has each cell that is no marker.

    Doubt goes to numbers, where a mistake is refused and not quietly made a category.
    """
    column = _Evidence(cells, texts, counts, meanings)
    kind = column.commonest_kind()
    if kind == "number" and not is_category:
        return "text" if column.are_codes() else kind, column.as_abbreviated() or meanings
    if kind != "text" or is_category:
        return kind, meanings
    if booleans := column.as_booleans():
        return "boolean", booleans
    if measures := column.as_measures():
        return "number", measures
    return column.outnumbered_kind() or "text", meanings


class _Evidence:
    def __init__(
        self, cells: Sorted, texts: Sequence[str], counts: Sequence[int], meanings: Meanings
    ) -> None:
        self.cells, self.texts, self.counts, self.meanings = cells, texts, counts, meanings
        self.of_kind: dict[Kind, list[int]] = {"number": [], "date": [], "boolean": [], "text": []}
        for at, meaning in meanings.items():
            self.of_kind[meaning.kind if meaning else "text"].append(at)
        self.words = self.of_kind["text"]

    def commonest_kind(self) -> Kind:
        return max(self.of_kind, key=lambda kind: self._rows(self.of_kind[kind]))

    def as_booleans(self) -> Meanings | None:
        """PostgreSQL's `t` and `f`. Either alone may be any code."""
        if not all(self.texts[at] in LETTER_BOOLEANS for at in self.words):
            return None
        if self.of_kind["number"] or self.of_kind["date"] or self._distinct(self.meanings) < 2:
            return None
        return {**self.meanings, **{at: LETTER_BOOLEANS[self.texts[at]] for at in self.words}}

    def are_codes(self) -> bool:
        """Tickets or postcodes, of which some have letters: 17599 beside many such as PC 17609."""
        lettered = self._distinct(at for at in self.words if _LETTERED.match(self.texts[at]))
        if lettered < 2 * _MANY_VALUES or 10 * lettered < self._distinct(self.meanings):
            return False
        return all(self.texts[at].isdecimal() for at in self.of_kind["number"])

    def as_abbreviated(self) -> Meanings | None:
        """Where only the larger numbers have a K or an M."""
        measures = {at: one for at in self.words if (one := parse_measure(self.texts[at]))}
        units = {measure.unit for measure in measures.values()}
        if len(units) <= MOST_UNITS and all(map(is_multiplier, units)) and are_abbreviated(units):
            return {**self.meanings, **measures}
        return None

    def as_measures(self) -> Meanings | None:
        """Numbers with a unit; also where a few cells spoil them, so that those get named."""
        measures: dict[int, Meaning] = {}
        units: set[str] = set()
        # `_are_many` allows no more.
        most_words = (len(self.meanings) + sum(self.cells.others.values())) / 3 + _MANY_VALUES
        for tried, at in enumerate(self.words):
            if measure := parse_measure(self.texts[at]):
                measures[at] = measure
                units.add(measure.unit)
            if len(units) > MOST_UNITS or tried - len(measures) > most_words:
                return None
        # Each class of `1 low`, `2 high` has a word of its own.
        if self._distinct(measures) <= len(units) and not are_abbreviated(units):
            return None
        meanings = {**self.meanings, **measures}
        numbers = [*self.of_kind["number"], *measures]
        are_labels = all(LABEL.fullmatch(self.texts[at]) for at in measures)
        if self._are_many(numbers) and (len(units) == 1 or not are_labels):
            return meanings
        if are_labels or len(numbers) < len(meanings):
            return None
        agree = len(units) == 1 or are_abbreviated(units)
        return meanings if agree or self._distinct(numbers) > 2 * len(units) else None

    def outnumbered_kind(self) -> Kind | None:
        """Of values that most rows replace with a word, as `none` or `pending`."""
        kinds: tuple[Kind, ...] = ("number", "date")
        return next((kind for kind in kinds if self._are_many(self.of_kind[kind])), None)

    def _are_many(self, chosen: Sequence[int]) -> bool:
        """Too many to be levels, and far more than the column's other values."""
        distinct, rows = self._distinct(chosen), self._rows(chosen)
        if distinct < _MANY_VALUES / 2 or 3 * distinct <= 2 * self._distinct(self.meanings):
            return False
        return distinct >= _MANY_VALUES or self._rows(self.meanings) / 10 <= rows < 2 * distinct

    def _distinct(self, chosen: Iterable[int]) -> int:
        chosen = list(chosen)
        others = self.cells.others if chosen else {}
        return len({self.texts[at] for at in chosen}) + sum(map(others.get, chosen, repeat(0)))

    def _rows(self, chosen: Iterable[int]) -> int:
        return sum(map(self.counts.__getitem__, chosen))
