"""Refuses values whose squares a double cannot hold, rather than answer with overflow in it."""

import math
from collections.abc import Mapping

import numpy as np

from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.terms import Numeric, Variable
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_MAGNITUDE
from fitline.wording import quote

_TARGET = -1
_MOST_DIGITS = math.log10(MAX_MAGNITUDE)

# By column: the refusal, if it is too small in these rows, or None if it is zero. One partition can
# show that a column is too large, but only all of them that it is too small.
TooSmall = dict[int, InvalidError | None]


def check_magnitudes(
    spec: DesignSpec, numbers: Mapping[int, Vector], y: Vector, frame: Frame
) -> TooSmall:
    series = {**numbers, _TARGET: y}
    variables = {**dict(enumerate(spec.variables)), _TARGET: Numeric(spec.target)}
    largest = {n: _largest(values, variables[n], frame) for n, values in series.items()}
    too_small: TooSmall = {}
    for column, recipe in enumerate([((_TARGET, 1),), *spec.dense_recipes]):
        pieces = [(number, choice) for number, choice in recipe if number in series]
        if not all(largest[number] for number, _ in pieces):
            too_small[column] = None
            continue
        digits = [variables[n].degree(choice) * math.log10(largest[n]) for n, choice in pieces]
        too_large = sum(d for d in digits if d > 0) > _MOST_DIGITS
        if too_large or sum(digits) < -_MOST_DIGITS:
            culprit = pieces[int(np.argmax(np.abs(digits)))][0]
            position = int(np.argmax(np.abs(series[culprit])))
            place = frame.place(position, next(variables[culprit].expression.columns()))
            name = ":".join(variables[number].column_name(choice) for number, choice in pieces)
            too_small[column] = refusal = InvalidError(
                "value_out_of_range",
                f"{quote(name)} is too {'large' if too_large else 'small'} to compute with. Its "
                f"largest value, at {place}, must be from {1 / MAX_MAGNITUDE:g} to "
                f"{MAX_MAGNITUDE:g} in size. Mend the cell, or change the column's units.",
            )
            if too_large:
                raise refusal
    return too_small


def _largest(values: Vector, variable: Variable, frame: Frame) -> float:
    name = variable.expression.name
    if name in frame.extents and values is frame.numbers(name):
        low, high = frame.extents[name]
        return max(-low, high)
    return max(-float(values.min()), float(values.max()))
