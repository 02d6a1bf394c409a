"""Refuses values whose squares a double cannot hold, rather than answer with overflow in it."""

import math
from collections.abc import Mapping

import numpy as np

from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.variable import Variable
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_MAGNITUDE
from fitline.wording import quote

_TARGET = -1
_MOST_DIGITS = math.log10(MAX_MAGNITUDE)


def check_magnitudes(
    spec: DesignSpec, numbers: Mapping[int, Vector], y: Vector, frame: Frame, training: bool
) -> None:
    series = {**numbers, _TARGET: y}
    variables = {**dict(enumerate(spec.variables)), _TARGET: Variable(spec.target)}
    largest = {n: _largest(values, variables[n], spec, training) for n, values in series.items()}
    for recipe in [((_TARGET, 1),), *spec.dense_recipes]:
        pieces = [(number, power) for number, power in recipe if number in series]
        if not pieces or not all(largest[number] for number, _ in pieces):
            continue
        digits = [power * math.log10(largest[number]) for number, power in pieces]
        too_large = sum(d for d in digits if d > 0) > _MOST_DIGITS
        if too_large or (training and sum(digits) < -_MOST_DIGITS):
            culprit = pieces[int(np.argmax(np.abs(digits)))][0]
            position = int(np.argmax(np.abs(series[culprit])))
            place = frame.place(position, next(variables[culprit].expression.columns()))
            name = ":".join(variables[number].power_name(power) for number, power in pieces)
            raise InvalidError(
                "value_out_of_range",
                f"{quote(name)} is too {'large' if too_large else 'small'} to compute with. Its "
                f"largest value, at {place}, must be from {1 / MAX_MAGNITUDE:g} to "
                f"{MAX_MAGNITUDE:g} in size. Mend the cell, or change the column's units.",
            )


def _largest(values: Vector, variable: Variable, spec: DesignSpec, training: bool) -> float:
    if training and variable.expression.operation == "column":
        known = spec.input[variable.expression.name]
        return max(-(known.low or 0.0), known.high or 0.0)
    return max(-float(values.min()), float(values.max()))
