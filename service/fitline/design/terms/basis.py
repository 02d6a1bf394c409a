"""A variable's columns as expressions, from which a query can be written."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitline.design.expression import Expression, column

# Stands for the variable's value, or in a basis of pieces for its distance from the piece's origin.
VALUE = column("")


@dataclass(frozen=True)
class Basis:
    """Each of the `functions` of VALUE is a column, unless there are `weights`."""

    functions: tuple[Expression, ...]
    # By column, piece and function: what the function is multiplied by in that column's sum.
    weights: NDArray[np.float64] | None = None
    edges: tuple[float, ...] = ()  # where each piece but the first starts
    origins: tuple[float, ...] = ()  # of each piece


def number(value: float) -> Expression:
    return Expression("number", number=value)


def power(base: Expression, exponent: int) -> Expression:
    if exponent < 2:
        return base if exponent else number(1.0)
    return Expression("^", (base, number(float(exponent))))
