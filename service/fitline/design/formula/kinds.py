"""Settles what an expression's quoted values mean, once its columns' kinds are known."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fitline.design.dates import LEVELS, rounded, value_named
from fitline.design.expression import COMPARISONS, Expression
from fitline.errors import InvalidError
from fitline.tables.table import Kind
from fitline.tables.types.parsing import parse_boolean, parse_date, parse_number
from fitline.wording import quote, quoted

_ISO_DATE = 'a date such as "2025-03-31" or "2025-03-31 14:00"'


def with_kinds(kinds: Mapping[str, Kind], part: Expression) -> Expression:
    """One step of `Expression.rewritten`."""
    if part.operation == "clock" and kinds[name := part.operands[0].name] != "date":
        holds = {"number": "numbers", "boolean": "booleans", "text": "text"}[kinds[name]]
        raise InvalidError(
            "not_a_date",
            f"The formula takes a part of a date from {quote(name)}, which holds {holds}. "
            f"Write each of its cells as {_ISO_DATE}.",
        )
    if part.operation not in COMPARISONS:
        return part
    left, right = part.operands
    if "text" in (_kind(left, kinds), _kind(right, kinds)):
        return _text_test(part, *((left, right) if _kind(left, kinds) == "text" else (right, left)))
    if right.operation == "text":
        left, right = _with_value(part, left, right, kinds)
    elif left.operation == "text":
        right, left = _with_value(part, right, left, kinds)
    return replace(part, operands=(left, right))


def quoted_against(expression: Expression) -> Iterator[str]:
    """The columns that are compared with a quoted value."""
    for part in expression.parts():
        if any(operand.operation == "text" for operand in part.operands):
            yield from (operand.name for operand in part.operands if operand.operation == "column")


def used_as_numbers(expression: Expression) -> Iterator[str]:
    if expression.operation == "column":
        yield expression.name
    elif not expression.tests_text:
        for operand in expression.operands:
            yield from used_as_numbers(operand)


def _kind(side: Expression, kinds: Mapping[str, Kind]) -> Kind:
    return kinds[side.name] if side.operation == "column" else "number"


def _text_test(test: Expression, subject: Expression, value: Expression) -> Expression:
    if test.operation not in ("==", "!=") or value.operation not in ("text", "number", "constant"):
        hint = f"{quote(subject.name)} holds text, so compare it by == or != with a quoted level"
        raise _refusal(test, hint)
    name = value.name if value.operation == "text" else value.spelt()
    return replace(test, operands=(subject, Expression("level", name=name)))


def _with_value(
    test: Expression, subject: Expression, text: Expression, kinds: Mapping[str, Kind]
) -> tuple[Expression, Expression]:
    if subject.operation == "text":
        raise _refusal(test, "compare a quoted value with a column")
    if subject.operation in LEVELS:
        if (value := value_named(subject.operation, text.name)) is None:
            known = quoted(LEVELS[subject.operation].values(), 12)
            raise _refusal(test, f"{quote(subject.spelt())} has the levels {known}")
        return subject, replace(text, number=float(value))
    is_date, spelt = _kind(subject, kinds) == "date", text.name.strip()
    meaning = parse_date(spelt) if is_date else parse_number(spelt) or parse_boolean(spelt)
    number = meaning.values.get("" if is_date else ".", meaning.values.get("")) if meaning else None
    if meaning is None or number is None or not math.isfinite(number) or meaning.lacks_century:
        wanted = _ISO_DATE if is_date else "a number, TRUE or FALSE"
        raise _refusal(test, f"compare {quote(subject.spelt())} with {wanted}")
    # A time with an offset names an instant. One without is read off the rows' own clocks.
    if is_date and meaning.unit != "UTC":
        subject, number = Expression("clock", (subject,)), float(rounded(np.array([number]))[0])
    return subject, replace(text, number=number)


def _refusal(test: Expression, hint: str) -> InvalidError:
    return InvalidError(
        "invalid_formula", f"The formula cannot test `{quote(test.spelt())[1:-1]}`: {hint}."
    )
