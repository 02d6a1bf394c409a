"""The rows on which a model's expressions have no value, for callers that must not refuse them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.design.clipping import clipped
from fitline.design.expression import Expression, evaluate
from fitline.design.formula.kinds import used_as_numbers
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.terms import OF_A_COLUMN
from fitline.design.terms.category import normalised
from fitline.design.terms.derived import Cut
from fitline.design.values import filled
from fitline.engine.families.family import FAMILIES
from fitline.engine.linalg import Mask, Vector
from fitline.limits import MAX_MAGNITUDE
from fitline.tables.table import TextColumn

_PARTIAL = ("log", "log1p", "log2", "log10", "sqrt", "exp", "/", "^")


@dataclass(frozen=True)
class Undefined:
    label: str
    columns: tuple[str, ...]
    rows: Mask


def undefined_features(spec: DesignSpec, frame: Frame) -> Iterator[Undefined]:
    frame = clipped(frame, spec.clip)[0]
    for number, variable in spec.used_variables.items():
        expression = variable.expression
        if type(variable) in OF_A_COLUMN:
            continue
        degree = (
            1 if number in spec.categories else max(map(variable.degree, variable.choices(False)))
        )
        values, lacking = _evaluated(expression, spec, frame, MAX_MAGNITUDE ** (1 / max(degree, 1)))
        if isinstance(variable, Cut):
            lacking |= _outside(variable, values)
        if lacking.any():
            yield Undefined(variable.label, tuple(dict.fromkeys(expression.columns())), lacking)
    for offset, label in zip(spec.offsets, spec.offset_terms(), strict=True):
        if (lacking := _evaluated(offset, spec, frame)[1]).any():
            yield Undefined(label, tuple(dict.fromkeys(offset.columns())), lacking)


def undefined_targets(spec: DesignSpec, frame: Frame) -> Mask:
    cells = frame.columns[next(spec.target.columns())]
    if spec.outcomes and isinstance(cells, TextColumn):
        known = set(map(normalised, spec.outcomes))
        return np.array([*(normalised(one) not in known for one in cells.levels), False])[
            cells.codes
        ]
    values, lacking = _evaluated(spec.target, spec, frame)
    family = FAMILIES.get(spec.family)
    return lacking | family.outside(values) if family else lacking


def _evaluated(
    expression: Expression, spec: DesignSpec, frame: Frame, largest: float = MAX_MAGNITUDE
) -> tuple[Vector, Mask]:
    """Its values, and where it has none although the row has no gap."""
    inputs = {n: filled(frame, n, spec.input[n].fill) for n in set(used_as_numbers(expression))}

    def of(part: Expression) -> Vector:
        return evaluate(part, inputs, len(frame), stand_in, strict=False)

    def stand_in(part: Expression) -> Vector:
        """A date's clock and a test of text always have a value."""
        return inputs.get(part.operands[0].name, np.ones(len(frame)))

    values = of(expression)
    lacking = ~(np.abs(values) <= largest)
    for part in expression.parts():  # A condition would hide that its operand has no value.
        if part.operation in _PARTIAL and part is not expression:
            lacking |= np.isnan(of(part))
    for own in inputs.values() if lacking.any() else ():
        lacking &= ~np.isnan(own)
    return values, lacking


def _outside(cut: Cut, values: Vector) -> Mask:
    first, last = cut.edges[0], cut.edges[-1]
    beyond: Mask = (values < first) | (values > last)
    return beyond if cut.include_lowest else beyond | (values == (first if cut.right else last))
