"""Gives a column of cells its type. Every format comes through here, so all of them agree."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from fitline.errors import InvalidError
from fitline.tables.labels import EXACT_INTEGERS, label
from fitline.tables.table import Column, ColumnRequest, Kind, NumberColumn, Reading, TextColumn
from fitline.tables.types.cells import Cell, Cells, interpret, missing_markers, spell
from fitline.tables.types.notation import DOTTED, Notation, shown_by
from fitline.tables.types.parsing import Meaning, parse_number
from fitline.wording import quote, quoted

_CODE = re.compile("[A-Z]{2,5}")
_MAYBE_YEAR_FIRST = re.compile(r"\d\d-\d\d-(?:[0-2]\d|3[01])\b")
_PADDED_CODE = re.compile("0[0-9]+")
# Short words in capitals that are not codes, so that NA beside them is plainly a gap.
_WORDS = re.compile("YES|NO|MALE|MAN|WOMAN|MEN|WOMEN|LOW|MID|MED|HIGH|ON|OFF|PASS|FAIL|TRUE|FALSE")
_EXPECTED = {"number": "a number", "boolean": "true or false", "date": "a date"}
_OPTIONS = {
    "number": '`decimal` to the decimal mark, "." or ","',
    "date": '`date_order` to "dmy" (day first) or "mdy" (month first)',
}
_MIXED_UNITS = "is not in the unit of the column's other cells. Write them all in one unit."
_MIXED_ZONES = "mixes times with and without an offset from UTC. Give every time one, or none."
_READINGS: dict[str, Reading] = {"dmy": "dmy", "mdy": "mdy"}


def type_column(
    cells: Cells, request: ColumnRequest, notation: Notation, place: Callable[[int, str], str]
) -> Column:
    typer = _ColumnTyper(cells, request, notation, place)
    if request.kind == "text":
        return typer.as_text()
    meanings = {position: interpret(cells.distinct[position]) for position in typer.present}
    kind = request.kind or typer.commonest_kind(meanings)
    if kind == "text":
        return typer.as_text()
    may_be_text = request.kind is None and (request.is_category or kind == "boolean")
    if may_be_text and any(_PADDED_CODE.fullmatch(typer.texts[at]) for at in typer.present):
        return typer.as_text()
    try:
        column = typer.as_numbers(meanings, kind)
    except InvalidError:
        if not may_be_text:
            raise
        return typer.as_text()
    # Long identifiers that differ in their last digits would merge as doubles.
    if may_be_text and (np.abs(column.values) >= EXACT_INTEGERS).any():
        return typer.as_text()
    return column


def plain_column(
    values: NDArray[np.float64], markers: dict[str, int], request: ColumnRequest
) -> NumberColumn | None:
    """Skips `type_column` for bare numbers; None if it is needed. `markers` counts the NaNs."""
    if np.count_nonzero(np.isfinite(values)) + sum(markers.values()) != len(values):
        return None
    for marker in request.na_values or ():
        meaning = parse_number(marker.strip())
        if meaning and np.isin(values, list(meaning.values.values())).any():
            return None
    if request.is_category and (np.abs(values) >= EXACT_INTEGERS).any():
        return None
    return NumberColumn(values, "number", markers)


def sorter(request: ColumnRequest) -> Callable[[Cell], Hashable]:
    """A key function: cells with equal keys differ, for `type_column`, only in their value.

    Streamed fits judge a column on one cell for each key, so the key must reflect every rule here.
    """
    is_missing = _missing_test(request)

    def sort_of(cell: Cell) -> Hashable:
        text = spell(cell).strip()
        if is_missing(cell, text):
            return "gap", text
        if (meaning := interpret(cell)) is None:
            return "word"
        size = max(map(abs, meaning.values.values()))
        sizes = (size >= EXACT_INTEGERS, math.isinf(size), _stands_in(meaning, "boolean"))
        matches = (
            _MAYBE_YEAR_FIRST.match(text),
            _PADDED_CODE.fullmatch(text),
            DOTTED.fullmatch(text),
        )
        looks = (*map(bool, matches), "," in text, "." in text)
        return meaning.kind, meaning.unit, meaning.lacks_century, *meaning.values, *sizes, *looks

    return sort_of


def _missing_test(request: ColumnRequest) -> Callable[[Cell, str], bool]:
    markers = missing_markers(request)
    # The marker -999 also stands for -999.0, which is all that a Parquet file could hold.
    sentinels = set(map(_plain, request.na_values or ())) - {None}
    return lambda cell, text: (
        text in markers or cell != cell or bool(sentinels and _plain(text) in sentinels)
    )


class _ColumnTyper:
    def __init__(
        self,
        cells: Cells,
        request: ColumnRequest,
        notation: Notation,
        place: Callable[[int, str], str],
    ) -> None:
        self.cells, self.request, self.notation, self.place = cells, request, notation, place
        self.texts = [spell(cell).strip() for cell in cells.distinct]
        self.counts = cells.counts()
        self.present: list[int] = []
        self.markers: dict[str, int] = {}
        is_missing = _missing_test(request)
        for position, (cell, text) in enumerate(zip(cells.distinct, self.texts, strict=True)):
            if is_missing(cell, text):
                self.markers[text] = self.markers.get(text, 0) + self.counts[position]
            else:
                self.present.append(position)

    def commonest_kind(self, meanings: dict[int, Meaning | None]) -> Kind:
        """A tie goes to numbers, where a mistake is refused and not quietly made a category."""
        rows: dict[Kind, int] = {"number": 0, "date": 0, "boolean": 0, "text": 0}
        for position, meaning in meanings.items():
            rows[meaning.kind if meaning else "text"] += self.counts[position]
        return max(rows, key=rows.__getitem__)

    def as_text(self) -> TextColumn:
        levels: dict[str, int] = {}
        codes = [-1] * len(self.texts)
        for position in self.present:
            codes[position] = levels.setdefault(self.texts[position], len(levels))
        if "NA" in self.markers and self.request.na_values is None and self.request.kind is None:
            _refuse_na_among_codes(self.request.name, list(levels))
        return TextColumn(np.array(codes, np.int32)[self.cells.codes], list(levels), self.markers)

    def as_numbers(self, meanings: dict[int, Meaning | None], kind: Kind) -> NumberColumn:
        assert kind != "text"
        valid = self._all_of_kind(meanings, kind)
        if self.request.kind is None:
            self._check_units(valid, kind)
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
        return NumberColumn(np.array(values)[self.cells.codes], kind, self.markers, reading)

    def _all_of_kind(self, meanings: dict[int, Meaning | None], kind: Kind) -> dict[int, Meaning]:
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
            why = f"unlike most of the column. {mend}, or list the column in `categorical`."
        strays = [position for position in meanings if position not in valid]
        raise self._fault(f"not_a_{kind}", strays, f"is not {_EXPECTED[kind]}, {why}")

    def _check_units(self, meanings: dict[int, Meaning], kind: Kind) -> None:
        """A currency sign or a date's time may be left off some cells. A percent sign may not."""
        rows: Counter[str] = Counter()
        for position, meaning in meanings.items():
            rows[meaning.unit] += self.counts[position]
        if "%" not in rows and "h:mm:ss" not in rows:
            del rows[""]
        if len(rows) > 1:
            odd = rows.most_common()[-1][0]
            raise self._fault(
                "mixed_units",
                [position for position, meaning in meanings.items() if meaning.unit == odd],
                _MIXED_ZONES if kind == "date" else _MIXED_UNITS,
            )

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
        if no_comma and self.notation.decimal == ".":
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


def _plain(text: str) -> float | None:
    """The number that the text spells, if it can spell only one."""
    meaning = parse_number(text.strip())
    return next(iter(meaning.values.values())) if meaning and len(meaning.values) == 1 else None


def _stands_in(meaning: Meaning, kind: Kind) -> bool:
    """0 and 1 do for a boolean. No number does for a date: Excel counts its days from 1900."""
    bare = meaning.kind == "number" and not meaning.unit
    return bare and kind == "boolean" and all(value in (0, 1) for value in meaning.values.values())


def _refuse_na_among_codes(name: str, levels: Sequence[str]) -> None:
    codes = [level for level in levels if _CODE.fullmatch(level) and not _WORDS.fullmatch(level)]
    if 2 * len(codes) > len(levels):
        raise InvalidError(
            "ambiguous_missing",
            f'Column {quote(name)} holds "NA" among codes such as {quoted(codes[:3])}, so it may '
            f"be a level or a gap. Set `na_values` to {{{quote(name)}: []}} to keep it as a "
            f'level, or to {{{quote(name)}: ["NA"]}} if it means missing.',
        )
