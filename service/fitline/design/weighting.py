"""Weights that are an expression. They join a frame as a column, under the expression's text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from fitline.design.expression import Expression
from fitline.design.formula.expansion import parse_expression
from fitline.design.formula.syntax import spell_name
from fitline.design.frame import Frame
from fitline.design.values import values_with_gaps
from fitline.errors import InvalidError
from fitline.limits import MAX_WEIGHT
from fitline.tables.names import resolve
from fitline.tables.table import NumberColumn
from fitline.wording import quote


def read_weights(text: str, names: Sequence[str]) -> tuple[str, Expression | None]:
    """The weights' name, and their expression unless a column has that name."""
    try:
        return resolve(text, names, "`weights`"), None
    except InvalidError as error:
        if error.code != "unknown_column" or spell_name(text) == text:
            raise
        no_column = error
    try:
        expression = parse_expression(text, lambda name: resolve(name, names, "It"))
    except InvalidError as error:
        detail = f"{no_column.detail} Nor can it be worked out. {error.detail}"
        raise InvalidError(no_column.code, detail) from None
    return (expression.name, None) if expression.operation == "column" else (text, expression)


def with_weights(
    frame: Frame, name: str, expression: Expression, needed: Iterable[str] | None = None
) -> Frame:
    """In training, a row that lacks a `needed` column is about to be dropped, and counts as 1."""
    weights = values_with_gaps(expression, frame, needed or ())
    wrong = (weights != 0) & ((weights < 1 / MAX_WEIGHT) | (weights > MAX_WEIGHT))
    if wrong.any():
        at = int(np.argmax(wrong))
        raise InvalidError(
            "invalid_weight",
            f"The weight {quote(name)} is {weights[at]:g} at "
            f"{frame.place(at, next(expression.columns()))}. "
            f"A weight is zero, or positive from {1 / MAX_WEIGHT:g} to {MAX_WEIGHT:g}.",
        )
    cells = NumberColumn(weights if needed is None else np.nan_to_num(weights, nan=1.0))
    return replace(frame, columns={**frame.columns, name: cells})
