"""Reads the caller's columns as /predict reads cells, whatever their types in the database."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property

from fitline.design.spec import Input
from fitline.operations.rows import column_request
from fitline.operations.sql.arithmetic import Arithmetic, sized
from fitline.operations.sql.dates import read_date
from fitline.operations.sql.values import Value
from fitline.tables.table import Convention
from fitline.tables.types.markers import missing_markers, placeholders
from fitline.tables.types.parsing import CLOCK
from fitline.tables.types.units import allows_bare

# Words that a database's loader takes for booleans.
_TRUTHS = {"true": ("true", "t", "yes", "y"), "false": ("false", "f", "no", "n")}
_DECIMAL = re.compile(r"-?[0-9.]+")


class Cells:
    """One column. Its `value` is NULL both at a gap and at a cell that /predict would refuse."""

    def __init__(self, sql: Arithmetic, known: Input, name: str, words: Collection[str]) -> None:
        """`words` are the levels that the model knows in it."""
        self.sql, self.known, self.words = sql, known, words
        self.request = column_request(known, name)
        self.cell = sql.of_parts([f"t.{sql.dialect.identifier(name)}"])
        self.cell.is_cheap, self.cell.hint = True, known.name
        self.spelt = sql.cheap(sql.dialect.as_text, self.cell)

    @cached_property
    def value(self) -> Value:
        """Text, or a number within any `clip`."""
        sql, known = self.sql, self.known
        if known.kind == "text":
            text = sql(sql.dialect.trimmed, self._as_words())
            listed = sql("$0 NOT IN $1", text, self._markers)
            return sql.case((listed, text)).named(f"{known.name} text")
        value = self._read
        if self._marked_numbers:
            value = sql.case((sql("$0 NOT IN $1", value, sql.listed(self._marked_numbers)), value))
        if known.kind == "date" and known.na_values:
            value = sql.case((sql("NOT $0", self.is_gap), value))
        if known.clip:
            value, ends = sql.bounded(value), zip("<>", known.clip, strict=True)
            limits = [
                (sql(f"$0 {s} $1", value, end), float(end)) for s, end in ends if end is not None
            ]
            value = sql.case(*limits, (None, value)) if limits else value
        return value

    @cached_property
    def is_gap(self) -> Value:
        sql = self.sql
        if self.known.kind == "text":
            return sql.cheap("$0 IS NULL", self.value)
        text = sql.cheap(sql.dialect.trimmed, self.spelt)
        tests = [sql.cheap("coalesce($0, '') IN $1", text, self._markers)]
        if self._marked_numbers:
            marked = sql.listed(self._marked_numbers)
            tests.append(sql.cheap("coalesce($0 IN $1, false)", self._read, marked))
        # Written out where it is used, since only a row with no number gets that far.
        return sql.cheap(f"({' OR '.join(f'${at}' for at in range(len(tests)))})", *tests)

    @cached_property
    def filled(self) -> Value:
        sql, fill = self.sql, self.known.fill
        if fill is None:
            return self.value
        value = sql.bounded(self.value)
        return sql.case((sql("$0 IS NOT NULL", value), value), (self.is_gap, float(fill)))

    def clock(self, days: Value) -> Value:
        """Its `days` as they were written, to the millisecond."""
        sql = self.sql
        offset = sql.case((sql("$0 IS NULL", self._read), 0.0), (None, self._date[1]))
        moment = sql.milliseconds(sql("($0 + $1)", days, offset))
        return sized(sql("($0 / 86400000)", moment), 7, -8).named(f"{self.known.name} clock")

    @cached_property
    def _markers(self) -> Value:
        markers = set(missing_markers(self.request))
        if self.known.kind in ("number", "date"):
            markers |= placeholders(self.request) | {"NaN", "nan"}
        if self.known.kind == "text":
            markers |= {
                s for n in self._marked_numbers for s in (repr(n), repr(n).removesuffix(".0"))
            }
        return self.sql.listed(sorted(filter(self.sql.dialect.holds, markers)))

    @cached_property
    def _marked_numbers(self) -> list[float]:
        numbers = []
        for marker in self.known.na_values or () if self.known.kind != "date" else ():
            with suppress(ValueError):
                numbers.append(float(marker))
        return [number for number in numbers if abs(number) < 1e300]

    def _as_words(self) -> Value:
        """A loader may have made booleans of `yes` and `no`, or 12.0 of the level 12."""
        sql, dialect, text = self.sql, self.sql.dialect, self.spelt
        branches: list[tuple[Value, Value | str]] = []
        for truth, spellings in _TRUTHS.items() if dialect.is_boolean else ():
            meant = sorted(word for word in self.words if word.lower() in spellings)
            if len({*map(str.lower, meant)}) == 1 and meant[0].lower() != truth:
                is_boolean = sql.cheap(dialect.is_boolean, self.cell)
                branches.append((sql("$0 AND $1 = $2", is_boolean, text, truth), meant[0]))
        if any(map(_DECIMAL.fullmatch, self.words)):
            padded, scientific = (sql(dialect.glob(one), text) for one in ("*[.]*0", "*e*"))
            test = sql("$0 AND $1 AND NOT $2", sql(dialect.is_float, self.cell), padded, scientific)
            branches.append((test, sql("rtrim(rtrim($0, '0'), '.')", text)))
        return sql.case(*branches, (None, text)) if branches else text

    @cached_property
    def _date(self) -> tuple[Value, Value]:
        return read_date(self.sql, self.cell, self.known)

    @cached_property
    def _read(self) -> Value:
        sql, known = self.sql, self.known
        if known.kind == "date":
            return self._date[0]
        if known.kind == "number" and not self.request.takes_booleans:
            return self._written_as_trained(sql(sql.dialect.number, self.cell))
        text, one = sql("trim($0)", self.spelt), sql.double(sql.number(1))
        letters = known.kind == "boolean"
        other = self._written_as_trained(sql(sql.dialect.parsed, text))
        test = "$0 IN $1 OR lower($0) = $2"
        number = sql.case(
            (sql(test, text, sql.listed(["1", *"t" * letters]), "true"), one),
            (sql(test, text, sql.listed(["0", *"f" * letters]), "false"), 0.0),
            (None, other),
        )
        return sized(sql.case((sql("$0 IN (0, 1)", number), number)), 0, 0) if letters else number

    def _written_as_trained(self, plain: Value) -> Value:
        """Text may have training's unit, decimal mark and thousands."""
        sql, convention = self.sql, self.known.convention or Convention()
        unit = convention.unit
        if not (unit or convention.decimal_comma or self.known.reading):
            return plain
        # Case tells milli from mega.
        spelt = sql.cheap("lower($0)", self.spelt) if unit.islower() and unit != "m" else self.spelt
        text = with_unit = sql("replace(replace($0, ' ', ''), $1, '')", spelt, "\xa0")
        units = [unit.replace(" ", "") + end for end in ("s", "") if len(unit) > len(end)]
        for written in units:
            text = sql("replace($0, $1, '')", text, written)
        point, group = (",", ".") if convention.decimal_comma else (".", ",")
        # Three digits follow each mark of the thousands, and the decimal mark comes after them.
        wrong = [f"*[{group}]{'[0-9]' * digits}[^0-9]*" for digits in range(3)]
        wrong += [f"*[{group}]{'[0-9]' * 4}*", f"*[{point}]*[{group}]*", f"[0{group}]*[{group}]*"]
        ended = sql.cheap("($0 || ' ')", text)
        misfits = [sql(sql.dialect.glob(pattern), ended) for pattern in wrong]
        if unit:  # It comes once, so that 3 mm is not 3 m.
            lengths = [0] * allows_bare(unit, stored=False) + [*map(len, units)]
            removed = sql("length($0) - length($1)", with_unit, text)
            misfits.append(sql("$0 NOT IN $1", removed, sql.listed(lengths)))
        digits = sql("replace(replace($0, $1, ''), $2, '.')", text, group, point)
        digits = sql("($0 || 'e-2')", digits) if unit == "%" else digits
        digits = sql.case((sql("NOT $0", sql.chain(" OR ", misfits)), digits))
        return sql.case(
            (
                sql(sql.dialect.is_text, self.cell),
                None if unit == CLOCK else sql(sql.dialect.parsed, digits),
            ),
            (
                None,
                plain if allows_bare(unit, stored=True) else sql.double(sql("NULL + $0", plain)),
            ),
        )
