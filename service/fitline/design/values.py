"""The values of an expression, and the cells of a category, on the rows of a frame."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.design.dates import rounded
from fitline.design.expression import Expression, UndefinedError, evaluate
from fitline.design.formula.kinds import used_as_numbers
from fitline.design.frame import Frame
from fitline.design.terms import Category, Derived
from fitline.design.terms.category import canonical, normalised
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.tables.table import Column, Kind, NumberColumn, TextColumn
from fitline.wording import listing, quote

_NEEDS = dict.fromkeys(["log", "log2", "log10"], " It needs values above 0; log1p also takes 0.")
_NEEDS |= {"log1p": " It needs values above −1.", "sqrt": " It needs values from 0 up."}


def filled(frame: Frame, name: str, fill: float | None) -> Vector:
    values = frame.numbers(name)
    return values if fill is None else np.where(np.isnan(values), fill, values)


def numbers_for(
    expression: Expression, frame: Frame, fills: Mapping[str, float]
) -> dict[str, Vector]:
    return {name: filled(frame, name, fills.get(name)) for name in set(used_as_numbers(expression))}


def values_of(expression: Expression, inputs: Mapping[str, Vector], frame: Frame) -> Vector:
    try:
        return evaluate(expression, inputs, len(frame), partial(_from_cells, inputs, frame))
    except UndefinedError as error:
        names = list(dict.fromkeys(error.part.columns())) or list(expression.columns())[:1]
        values = listing(
            f"{quote(name)} is {inputs[name][error.position]:g}" for name in names if name in inputs
        )
        raise InvalidError(
            "outside_domain",
            f"{quote(error.part.spelt())} has no finite value at "
            f"{frame.place(error.position, names[0])}{values and f', where {values}'}."
            f"{_NEEDS.get(error.part.operation, '')} "
            "Mend or remove the row, or change the formula.",
        ) from None


def _from_cells(inputs: Mapping[str, Vector], frame: Frame, part: Expression) -> Vector:
    name = part.operands[0].name
    cells = frame.columns[name]
    if isinstance(cells, NumberColumn):
        return clock(cells, inputs[name])
    # A gap's code is −1.
    outcomes = [passes(part, level) for level in [*cells.levels, None]]
    return np.array(outcomes, dtype=np.float64)[cells.codes]


def clock(cells: NumberColumn, days: Vector) -> Vector:
    """Dates as they were written: 08:30+09:00 is half past eight. `days` may have gaps filled."""
    return rounded(days if cells.offsets is None else days + cells.offsets)


def passes(test: Expression, cell: str | None) -> bool:
    """Whether a cell of text meets `column == "level"`, or `!=`."""
    level = test.operands[1]
    spelling = canonical if level.rivals else normalised
    return (cell is not None and spelling(cell) == spelling(level.name)) == (test.operation == "==")


def values_with_gaps(expression: Expression, frame: Frame, needed: Iterable[str] = ()) -> Vector:
    """NaN where a row lacks one of the expression's columns, or one of `needed`."""
    complete = np.ones(len(frame), dtype=bool)
    for name in filter(frame.has_gaps, {*expression.columns(), *needed}):
        complete &= ~frame.gaps(name)
    own = {name: frame.columns[name] for name in expression.columns()}
    rows, values = replace(frame, columns=own).where(complete), np.full(len(frame), np.nan)
    values[complete] = values_of(expression, numbers_for(expression, rows, {}), rows)
    return values


def level_cells(category: Category, frame: Frame) -> Column:
    """The column that a category's levels are read from."""
    name = next(category.expression.columns())
    if not isinstance(category, Derived):
        return frame.columns[name]
    values = values_with_gaps(category.expression, frame)
    return category.cells(values, lambda position: frame.place(position, name))


def kind_of(cells: Column) -> Kind:
    return "text" if isinstance(cells, TextColumn) else cells.kind
