"""Encodes one unremarkable row in plain Python, where arrays would cost more than the arithmetic.

Whatever would bring a warning or an error, or needs reading, is declined and left to `replay`.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fitline.design.dates import MINUTES_A_DAY, rounded
from fitline.design.expression import Expression, UndefinedError, column, evaluate
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms import Category, Derived, Numeric
from fitline.design.terms.category import MISSING
from fitline.design.values import passes
from fitline.engine.blocks import Block
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_MAGNITUDE
from fitline.tables.labels import EXACT_INTEGERS, label
from fitline.tables.names import name_columns
from fitline.tables.types.cells import MARKERS
from fitline.tables.types.parsing import Meaning, parse_date
from fitline.tables.types.units import allows_bare

_SAFE_MAGNITUDE = MAX_MAGNITUDE / 2
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_FIRST_ROW, _NO_TARGET = np.zeros(1, dtype=np.intp), np.zeros(1)

# The values of the dense columns; and for each coding, the row's code and its value.
Row = tuple[list[float], Sequence[tuple[int, float]]]


class OneRowEncoder:
    def __init__(self, spec: DesignSpec) -> None:
        self.spec = spec
        inputs = [spec.input[name] for name in spec.features]
        self.possible = name_columns(spec.features)[0] == spec.features and all(
            one.kind == "text" or (one.kind != "boolean" and not one.na_values) for one in inputs
        )
        units = [one.convention.unit for one in inputs if one.convention and one.kind != "date"]
        self.possible &= all(allows_bare(unit, stored=True) for unit in units)
        self.tested = {test.operands[0].name for test in spec.text_tests}
        self.possible &= not any(spec.input[name].na_values for name in self.tested)
        self.dates = [one for one in inputs if one.kind == "date"]
        numeric = (spec.input[name] for name in spec.numeric_features)
        ranges = {one.name: (one.low, one.high) for one in numeric}
        for name in spec.derived_features:  # A category knows levels, and no range.
            ranges.setdefault(name, (-sys.float_info.max, sys.float_info.max))
        self.numeric, self.ranges = list(ranges), [(name, *ends) for name, ends in ranges.items()]
        # Only a value inside its range is taken, so `clip` matters only where it cuts that.
        self.possible &= all(_clear_of(spec.input[name]) for name in spec.clip)
        # Whether the design's columns are just the features themselves, in order.
        held = [[spec.variables[number] for number in term.variables] for term in spec.terms]
        self.bare = held == [[Numeric(column(name))] for name in spec.numeric_features]
        self.bare &= not spec.offsets

    def encode(self, cells: Mapping[str, object]) -> Row | None:
        if not self.possible:
            return None
        if self.dates:
            cells = self._with_dates(cells)
        numbers = []
        for name, low, high in self.ranges:
            cell = cells.get(name)
            if type(cell) is int and -EXACT_INTEGERS < cell < EXACT_INTEGERS:
                cell = float(cell)
            if type(cell) is not float or low is None or high is None or not low <= cell <= high:
                return None
            numbers.append(cell)
        if self.bare:
            return numbers, ()
        if not all(_is_plain_text(cells.get(name)) for name in self.tested):
            return None
        try:
            for offset in self.spec.offsets:
                self._value(offset, cells)
            values = self._variables(cells, dict(zip(self.numeric, numbers, strict=True)))
        except (UndefinedError, InvalidError):
            return None
        return None if values is None else self._columns(values)

    def absorbed(self, cells: Mapping[str, object]) -> list[int] | None:
        """The row's level in each absorbed factor, if all are known just as they are spelt."""
        levels = []
        for factor in self.spec.absorbed:
            parts = [level for n in factor.columns if (level := self._level(n, cells.get(n)))]
            if len(parts) < len(factor.columns) or MISSING in parts:
                return None
            if (code := factor.category.exact_codes.get(factor.level_of(parts))) is None:
                return None
            levels.append(code)
        return levels

    def offset(self, cells: Mapping[str, object]) -> float:
        """Of a row that `encode` took."""
        cells = self._with_dates(cells)
        return sum(float(self._value(one, cells)[0]) for one in self.spec.offsets)

    def _with_dates(self, cells: Mapping[Any, object]) -> Mapping[Any, object]:
        """Each date as its days or None, and under its `clock` as the days that were written."""
        read = dict(cells)
        for one in self.dates:
            read[one.name] = None
            if meaning := _plain_date(one, cells.get(one.name)):
                read[one.name] = meaning.values[""]
                read["clock", one.name] = meaning.values[""] + meaning.offset
        return read

    def _value(self, expression: Expression, cells: Mapping[str, object]) -> Vector:
        names = (name for name in expression.columns() if name not in self.tested)
        arrays = {name: np.array([cells[name]], dtype=np.float64) for name in names}
        return evaluate(expression, arrays, 1, partial(_from_cells, cells))

    def _variables(
        self, cells: Mapping[str, object], numbers: Mapping[str, float]
    ) -> dict[int, float] | None:
        """By variable: its value, or its level's position."""
        values: dict[int, float] = {}
        for number, variable in self.spec.used_variables.items():
            expression = variable.expression
            if isinstance(variable, Derived):
                values[number] = variable.codes(
                    variable.cells(self._value(expression, cells), str)
                )[0]
                if values[number] < 0:
                    return None
            elif isinstance(variable, Category):
                level = self._level(expression.name, cells.get(expression.name))
                if level not in variable.exact_codes:
                    return None
                values[number] = variable.code_of(level)
            elif expression.operation == "column":
                values[number] = numbers[expression.name]
            else:
                values[number] = float(self._value(expression, cells)[0])
        return values

    def _level(self, name: str, cell: object) -> str | None:
        if (kind := self.spec.input[name].kind) != "number":
            return cell if type(cell) is str and kind == "text" else None
        if type(cell) is int and abs(cell) < EXACT_INTEGERS:
            return label(float(cell), "number")
        return None

    def _columns(self, values: Mapping[int, float]) -> Row | None:
        spec, columns = self.spec, []
        for recipe in spec.row_recipes:
            product = size = 1.0
            for number, choice in recipe:
                piece = spec.variables[number].cell(values[number], choice)
                product, size = product * piece, size * max(1.0, abs(piece))
            if not size < _SAFE_MAGNITUDE:
                return None
            columns.append(product)
        if not spec.codings:
            return columns, ()
        codes = [int(values[one.category]) + 1 - one.first_level for one in spec.codings]
        return columns[len(codes) :], list(zip(codes, columns, strict=False))

    def block(self, row: Row, absorbed: Sequence[int] = ()) -> Block:
        values, levels = row
        coded = tuple(
            replace(one, codes=np.array([code]), values=np.array([value]))
            for one, (code, value) in zip(self.spec.layout, levels, strict=True)
        )
        columns, own = np.array(values)[:, None], tuple(np.array([level]) for level in absorbed)
        return Block(_FIRST_ROW, columns, _NO_TARGET, coded=coded, absorbed=own)


def _is_plain_text(cell: object) -> bool:
    return type(cell) is str and cell.isprintable() and cell == cell.strip() and cell not in MARKERS


def _plain_date(known: Input, cell: object) -> Meaning | None:
    """An ISO date, written as those of training were."""
    meaning = parse_date(cell) if type(cell) is str and _ISO_DATE.match(cell) else None
    if meaning is None or known.convention is None or meaning.unit != known.convention.unit:
        return None
    return meaning if known.knows_zone(round(meaning.offset * MINUTES_A_DAY)) else None


def _from_cells(cells: Mapping[Any, Any], part: Expression) -> Vector:
    name = part.operands[0].name
    if part.operation == "clock":
        return rounded(np.array([cells["clock", name]]))
    return np.array([float(passes(part, cells[name]))])


def _clear_of(one: Input) -> bool:
    low, high = one.clip or (None, None)
    if one.low is None or one.high is None:
        return False
    return (low is None or low <= one.low) and (high is None or one.high <= high)
