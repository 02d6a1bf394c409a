"""Gives a column of cells its type. Every format comes through here, so all of them agree."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import compress, count, filterfalse

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError
from fitline.tables.labels import EXACT_INTEGERS, label
from fitline.tables.table import (
    Column,
    ColumnRequest,
    Convention,
    Kind,
    NumberColumn,
    Reading,
    TextColumn,
)
from fitline.tables.types.cells import Cell, Cells, interpret, spell
from fitline.tables.types.kinds import LABEL, MOST_UNITS, Meanings, judge_kind
from fitline.tables.types.markers import missing_test, placeholders, refuse_na_among_codes
from fitline.tables.types.notation import DOTTED, Notation, shown_by
from fitline.tables.types.parsing import LETTER_BOOLEANS, Meaning, parse_number
from fitline.tables.types.shapes import Run, Sorted, sort_cells
from fitline.tables.types.units import (
    SAME_CURRENCY,
    allows_bare,
    are_abbreviated,
    column_unit,
    describe_misfit,
    in_full,
    parse_measure,
)
from fitline.wording import quote

_MAYBE_YEAR_FIRST = re.compile(r"\d\d-\d\d-(?:[0-2]\d|3[01])\b")
_PADDED_CODE = re.compile("0[0-9]+")
_EXPECTED = {"number": "a number", "boolean": "true or false", "date": "a date"}
_OPTIONS = {
    "number": '`decimal` to the decimal mark, "." or ","',
    "date": '`date_order` to "dmy" (day first) or "mdy" (month first)',
}
_READINGS: dict[str, Reading] = {"dmy": "dmy", "mdy": "mdy"}


def type_column(
    cells: Cells, request: ColumnRequest, notation: Notation, place: Callable[[int, str], str]
) -> Column:
    if request.kind == "text":
        return as_text(cells, request)
    column = unless_text(sort_cells(cells, request), request, notation, place)
    return column or as_text(cells, request)


def unless_text(
    cells: Sorted, request: ColumnRequest, notation: Notation, place: Callable[[int, str], str]
) -> NumberColumn | None:
    typer = _ColumnTyper(cells, request, notation, place)
    kind, meanings = typer.kind_and_meanings()
    if kind == "text":
        return None
    may_be_text = request.kind is None and (request.is_category or kind == "boolean")
    if may_be_text and any(_PADDED_CODE.fullmatch(typer.texts[at]) for at in typer.present):
        return None
    try:
        column = typer.as_numbers(meanings, kind)
    except InvalidError:
        if not may_be_text:
            raise
        return None
    # Long identifiers that differ in their last digits would merge as doubles.
    if may_be_text and (np.abs(column.values) >= EXACT_INTEGERS).any():
        return None
    return column


def as_text(cells: Cells, request: ColumnRequest) -> TextColumn:
    texts, gaps = _texts_and_gaps(cells, request)
    markers: dict[str, int] = {}
    counts = cells.counts() if gaps else []
    for at in gaps:
        markers[texts[at]] = markers.get(texts[at], 0) + counts[at]
    present = np.ones(len(texts), bool)
    present[gaps] = False
    levels: dict[str, int] = {}
    codes = np.full(len(texts), -1, np.int32)
    codes[present] = [levels.setdefault(one, len(levels)) for one in compress(texts, present.data)]
    if "NA" in markers and request.na_values is None and request.kind is None:
        refuse_na_among_codes(request.name, list(levels))
    return TextColumn(codes[cells.codes], list(levels), markers, request.bare_convention)


def _texts_and_gaps(cells: Cells, request: ColumnRequest) -> tuple[list[str], list[int]]:
    texts = [(cell if type(cell) is str else spell(cell)).strip() for cell in cells.distinct]
    return texts, list(compress(count(), map(missing_test(request), cells.distinct, texts)))


def plain_column(
    values: NDArray[np.float64],
    markers: dict[str, int],
    request: ColumnRequest,
    *,
    stored: bool = False,
    mark: str | None = ".",
) -> NumberColumn | None:
    """Skips `type_column` for bare numbers; None if it is needed. `markers` counts the NaNs.

    The format `stored` them as numbers, or else they were parsed with the table's decimal `mark`.
    """
    convention = request.convention
    if request.kind is None:
        convention = Convention(decimal_comma=mark == ",")
    elif convention:
        may_be_thousands = convention.decimal_comma and mark == "." and not stored
        if may_be_thousands or not allows_bare(convention.unit, stored=stored):
            return None
    if np.count_nonzero(np.isfinite(values)) + sum(markers.values()) != len(values):
        return None
    for marker in request.na_values or ():
        meaning = parse_number(marker.strip())
        if meaning and np.isin(values, list(meaning.values.values())).any():
            return None
    if request.is_category and (np.abs(values) >= EXACT_INTEGERS).any():
        return None
    return NumberColumn(values, "number", markers, convention=convention)


def sorter(request: ColumnRequest) -> Callable[[Cell], Hashable]:
    """A key function: cells with equal keys differ, for `type_column`, only in their value.

    Streamed fits judge a column on one cell for each key, so the key must reflect every rule here.
    """
    is_missing, telling = missing_test(request), {*placeholders(request), *LETTER_BOOLEANS, "+"}
    units: set[str] = set()

    def sort_of(cell: Cell) -> Hashable:
        text = spell(cell).strip()
        if is_missing(cell, text) or text in telling:
            return type(cell) is str, text
        if (meaning := interpret(cell)) is None:
            # One unit too many settles that they are all words.
            if len(units) > MOST_UNITS or (meaning := parse_measure(text)) is None:
                return "word"
            units.add(meaning.unit)
        size = max(map(abs, meaning.values.values()))
        sizes = (size >= EXACT_INTEGERS, math.isinf(size), _stands_in(meaning, "boolean"))
        matches = (
            _MAYBE_YEAR_FIRST.match(text),
            _PADDED_CODE.fullmatch(text),
            DOTTED.fullmatch(text),
            LABEL.fullmatch(text),
        )
        looks = (*map(bool, matches), "," in text, "." in text)
        return meaning.kind, meaning.unit, meaning.lacks_century, *meaning.values, *sizes, *looks

    return sort_of


class _ColumnTyper:
    def __init__(
        self,
        cells: Sorted,
        request: ColumnRequest,
        notation: Notation,
        place: Callable[[int, str], str],
    ) -> None:
        self.sorted, self.cells = cells, cells.cells
        self.request, self.notation, self.place = request, notation, place
        self.texts, gaps = _texts_and_gaps(self.cells, request)
        self.counts = self.cells.counts()
        self.present = list(filterfalse(set(gaps).__contains__, range(len(self.texts))))
        self.markers: dict[str, int] = {}
        for position in gaps:
            self._count_gap(position)

    def kind_and_meanings(self) -> tuple[Kind, Meanings]:
        """The meanings leave out placeholders, which are gaps unless the column is text."""
        request, texts = self.request, self.texts
        gaps = placeholders(request) if request.kind != "boolean" else frozenset()
        if request.kind is None and "+" in texts:  # Then - is a sign.
            gaps -= {"-", "--", "---"}
        meanings = {
            at: interpret(self.cells.distinct[at]) for at in self.present if texts[at] not in gaps
        }
        if request.takes_booleans:
            flags = {at: one for at, one in meanings.items() if one and one.kind == "boolean"}
            meanings |= {at: replace(one, kind="number") for at, one in flags.items()}
        if request.kind:
            return request.kind, {at: one or self._as_trained(at) for at, one in meanings.items()}
        kind, judged = judge_kind(
            self.sorted, texts, self.counts, meanings, is_category=request.is_category
        )
        if len(meanings) < len(self.present) and (kind == "boolean" or not meanings):
            return "text", judged
        return kind, judged

    def _as_trained(self, position: int) -> Meaning | None:
        text, trained = self.texts[position], self.request.convention
        if self.request.kind == "boolean":
            return LETTER_BOOLEANS.get(text)
        return parse_measure(text) if trained and (trained.unit or trained.abbreviated) else None

    def as_numbers(self, meanings: Meanings, kind: Kind) -> NumberColumn:
        assert kind != "text"
        valid = self._all_of_kind(meanings, kind)
        convention = self.request.bare_convention
        if self.request.kind is None and are_abbreviated({one.unit for one in valid.values()}):
            convention = Convention(abbreviated=True)
        if convention:
            if convention.abbreviated:
                valid = {at: in_full(meaning) for at, meaning in valid.items()}
            convention = replace(convention, unit=self._one_unit(valid, kind))
        if unsure := [position for position, meaning in valid.items() if meaning.lacks_century]:
            raise self._fault(
                "ambiguous_date", unsure, "could lie in either century. Write years in four digits."
            )
        notation, reading = self._settle(valid, kind)
        values = [math.nan] * len(self.texts)
        for position, meaning in valid.items():
            values[position] = meaning.values["" if "" in meaning.values else notation]
        if infinite := [position for position in valid if math.isinf(values[position])]:
            raise self._fault(
                "not_finite",
                infinite,
                "is not a finite number. Correct it, or list it in `na_values` if it marks a gap.",
            )
        if convention and self.request.kind is None and kind == "number":
            has_comma = (notation or self.notation.decimal) == ","
            convention = replace(convention, decimal_comma=has_comma)
        for placeholder in (at for at in self.present if at not in valid):
            self._count_gap(placeholder)

        def of_run(run: Run) -> NDArray[np.float64]:
            read = run.values(bool(convention and convention.abbreviated))
            return read[notation] if notation in read else next(iter(read.values()))

        by_row = self.sorted.spread(values, of_run)
        offsets = self._offsets(valid) if kind == "date" else None
        return NumberColumn(by_row, kind, self.markers, reading, None, convention, offsets)

    def _count_gap(self, position: int) -> None:
        text = self.texts[position]
        self.markers[text] = self.markers.get(text, 0) + self.counts[position]

    def _offsets(self, dates: dict[int, Meaning]) -> NDArray[np.float64] | None:
        if not any(meaning.unit == "UTC" for meaning in dates.values()):
            return None
        of_witness = [dates[at].offset if at in dates else 0.0 for at in range(len(self.texts))]
        offsets = self.sorted.spread(of_witness, lambda run: run.offsets)
        return offsets if offsets.any() else None

    def _all_of_kind(self, meanings: Meanings, kind: Kind) -> dict[int, Meaning]:
        replayed = self.request.kind is not None
        valid = {
            position: meaning
            for position, meaning in meanings.items()
            if meaning and (meaning.kind == kind or _stands_in(meaning, kind))
        }
        if len(valid) == len(meanings):
            return valid
        mend = "Correct it, or list it in `na_values` if it marks a gap"
        if replayed:
            why = f"as the model needs there. {mend}."
        else:
            like = quote(self.texts[self.cells.first_of(list(valid))[1]])
            why = (
                f"unlike the column's {like}. {mend}. Otherwise list the column in `categorical`, "
                "or leave it out of the model."
            )
        strays = [position for position in meanings if position not in valid]
        raise self._fault(f"not_a_{kind}", strays, f"is not {_EXPECTED[kind]}, {why}")

    def _one_unit(self, meanings: dict[int, Meaning], kind: Kind) -> str:
        """The one check of units and offsets, for a fit and for every later use of its model."""
        trained = self.request.convention
        cells: defaultdict[str, list[int]] = defaultdict(list)
        for at, meaning in meanings.items():
            cells[SAME_CURRENCY.get(meaning.unit, meaning.unit)].append(at)
        rows = Counter({own: sum(map(self.counts.__getitem__, ats)) for own, ats in cells.items()})
        unit = column_unit(rows, trained)
        # By whether the cell is text. In training, a stored 7 beside "7%" is as doubtful as "7".
        bare = [allows_bare(unit, stored=bool(trained)), allows_bare(unit, stored=False)]
        misfits = [
            at
            for own in cells.keys() - {unit}
            for at in cells[own]
            if own or not bare[type(self.cells.distinct[at]) is str]
        ]
        if misfits:
            is_trained = trained is not None and trained.unit == unit
            raise self._fault(
                "mixed_units", misfits, describe_misfit(unit, kind, trained=is_trained)
            )
        return unit

    def _settle(self, meanings: dict[int, Meaning], kind: Kind) -> tuple[str, Reading | None]:
        """The notation that the column is in, and how that reads its ambiguous cells."""
        bound = {at: meaning for at, meaning in meanings.items() if "" not in meaning.values}
        if not bound:
            return "", None
        given = self.notation.given(kind)
        ambiguous = [at for at, meaning in bound.items() if len(meaning.values) == 2]
        notation = given or self._shown(bound, kind)
        if notation is None:
            raise self._ambiguous(ambiguous, bound, kind)
        if misfits := [at for at, meaning in bound.items() if notation not in meaning.values]:
            source = "that the request gives" if given else "of the column's other cells"
            raise self._fault(
                "mixed_notation",
                misfits,
                f"does not fit the {'order' if kind == 'date' else 'decimal mark'} {source}, "
                f"{quote(notation)}. Write the whole column one way.",
            )
        if not given and self.request.kind is None:
            self._check_guess(notation, list(bound))
        readings = {at: self._reading(at, notation) for at in ambiguous}
        if self.request.kind and not given:
            unlike = [at for at in ambiguous if readings[at] != self.request.reading]
            if unlike:
                raise self._ambiguous(unlike, bound, kind)
        return notation, _READINGS.get(notation) or next(filter(None, readings.values()), None)

    def _check_guess(self, notation: str, positions: list[int]) -> None:
        texts = [self.texts[at] for at in positions]
        if notation == "dmy" and all(map(_MAYBE_YEAR_FIRST.match, texts)):
            raise self._fault(
                "ambiguous_date",
                positions,
                'could start with the day or the year. Set `date_order` to "dmy" for the first, '
                "or write years in four digits.",
            )
        if notation == "," and self.notation.assumed_points() > any(map(DOTTED.fullmatch, texts)):
            raise self._fault(
                "ambiguous_number",
                positions,
                "shows a decimal comma, so a cell such as 1.234 in another column may be over a "
                f"thousand. Set {_OPTIONS['number']}.",
            )

    def _shown(self, bound: dict[int, Meaning], kind: Kind) -> str | None:
        """The notation that most of the column shows or, failing that, the rest of the table."""
        if shown := shown_by(bound.values()):
            return max(
                sorted(shown, reverse=True),
                key=lambda key: sum(self.counts[at] for at in bound if key in bound[at].values),
            )
        no_comma = kind == "number" and not any("," in self.texts[at] for at in bound)
        trained = self.request.convention
        if no_comma and self.notation.decimal == "." and not (trained and trained.decimal_comma):
            return "."
        shown = self.notation.of_table(kind)
        return next(iter(shown)) if len(shown) == 1 else None

    def _reading(self, position: int, notation: str) -> Reading | None:
        if notation in _READINGS:
            return _READINGS[notation]
        return None if notation in self.texts[position] else "grouped"

    def _ambiguous(
        self, positions: list[int], meanings: dict[int, Meaning], kind: Kind
    ) -> InvalidError:
        _, position = self.cells.first_of(positions)
        either = " or ".join(label(value, kind) for value in meanings[position].values.values())
        return self._fault(
            f"ambiguous_{kind}", positions, f"could mean {either}. Set {_OPTIONS[kind]}."
        )

    def _fault(self, code: str, positions: list[int], complaint: str) -> InvalidError:
        row, position = self.cells.first_of(positions)
        rows = sum(self.counts[at] for at in positions)
        others = f" The column has {rows:,} such cells." if rows > 1 else ""
        cell = f"{quote(self.texts[position])} at {self.place(row, self.request.name)}"
        return InvalidError(code, f"{cell} {complaint}{others}")


def _stands_in(meaning: Meaning, kind: Kind) -> bool:
    """0 and 1 do for a boolean. No number does for a date: Excel counts its days from 1900."""
    bare = meaning.kind == "number" and not meaning.unit
    return bare and kind == "boolean" and all(value in (0, 1) for value in meaning.values.values())
