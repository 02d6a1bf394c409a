"""The values of an expression, and the cells of a category, on the rows of a frame."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from fitline.design.dates import MINUTES_A_DAY, rounded
from fitline.design.expression import Expression, UndefinedError, evaluate
from fitline.design.formula.kinds import used_as_numbers
from fitline.design.frame import Frame
from fitline.design.terms import Category, Derived
from fitline.design.terms.category import canonical, normalised
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.tables.table import Column, Kind, NumberColumn, TextColumn
from fitline.wording import listing, quote

_Spelling = Callable[[str], str]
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
        return evaluate(expression, inputs, len(frame), _CellReader(inputs, frame))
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


class _CellReader:
    def __init__(self, inputs: Mapping[str, Vector], frame: Frame) -> None:
        self.inputs, self.frame = inputs, frame
        # By column and way of spelling: a number for each spelling, and each row's number.
        self.spelt: dict[tuple[str, _Spelling], tuple[dict[str, int], Indices]] = {}

    def __call__(self, part: Expression) -> Vector:
        name = part.operands[0].name
        cells = self.frame.columns[name]
        if isinstance(cells, NumberColumn):
            return clock(cells, self.inputs[name])
        level, spelling = part.operands[1].name, _spelling(part)
        if (name, spelling) not in self.spelt:
            known: dict[str, int] = {}
            codes = [known.setdefault(spelling(one), len(known)) for one in cells.levels]
            self.spelt[name, spelling] = known, np.array([*codes, -1])[cells.codes]
        known, rows = self.spelt[name, spelling]
        equal = rows == known.get(spelling(level), len(known))
        return np.asarray(equal if part.operation == "==" else ~equal, dtype=np.float64)


def clock(cells: NumberColumn, days: Vector) -> Vector:
    """Dates as they were written: 08:30+09:00 is half past eight. `days` may have gaps filled."""
    return rounded(days if cells.offsets is None else days + cells.offsets)


def zones_of(frame: Frame, name: str) -> Vector:
    """Each row's offset from UTC, in minutes."""
    cells = frame.columns[name]
    offsets = cells.offsets if isinstance(cells, NumberColumn) else None
    return np.zeros(len(frame)) if offsets is None else np.rint(offsets * MINUTES_A_DAY)


def passes(test: Expression, cell: str) -> bool:
    """Whether a cell of text meets `column == "level"`, or `!=`."""
    spelling = _spelling(test)
    return (spelling(cell) == spelling(test.operands[1].name)) == (test.operation == "==")


def _spelling(test: Expression) -> _Spelling:
    return canonical if test.operands[1].rivals else normalised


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
