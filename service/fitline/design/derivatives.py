"""The exact derivative of an expression, by the chain rule."""

import math
from collections.abc import Callable

import numpy as np

from fitline.design.expression import Expression
from fitline.engine.linalg import Vector

_OF_FUNCTIONS: dict[str, Callable[[Vector], Vector | float]] = {
    "I": lambda x: 1.0,
    "negate": lambda x: -1.0,
    "log": lambda x: 1 / x,
    "log1p": lambda x: 1 / (1 + x),
    "log2": lambda x: 1 / (x * math.log(2)),
    "log10": lambda x: 1 / (x * math.log(10)),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "exp": np.exp,
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
}
_CONTINUOUS = {*_OF_FUNCTIONS, "sum", "*", "/", "^", "scale", "centre"}


def moves_with(expression: Expression, subject: Expression) -> bool:
    """Whether it changes gradually with the subject, which a condition or a month does not."""
    if expression == subject:
        return True
    is_continuous = expression.operation in _CONTINUOUS
    return is_continuous and any(moves_with(part, subject) for part in expression.operands)


def jumps_with(expression: Expression, subject: Expression) -> bool:
    if expression == subject:
        return False
    if expression.operation in _CONTINUOUS:
        return any(jumps_with(part, subject) for part in expression.operands)
    return subject in expression.parts()


def derivative(
    expression: Expression, subject: Expression, value: Callable[[Expression], Vector]
) -> Vector | float:
    """`value` gives that of any part. Between their jumps, conditions are flat."""
    if expression == subject:
        return 1.0
    operation, operands = expression.operation, expression.operands
    total: Vector | float = 0.0
    for at, operand in enumerate(operands if operation in _CONTINUOUS else ()):
        if moves_with(operand, subject):
            total = total + _partial(expression, at, value) * derivative(operand, subject, value)
    return total


def _partial(whole: Expression, at: int, value: Callable[[Expression], Vector]) -> Vector | float:
    """With respect to one of its operands."""
    first, last = whole.operands[0], whole.operands[-1]
    match whole.operation:
        case "sum":
            return 1.0
        case "*":
            return value(first if at else last)
        case "/":
            return (-value(whole) if at else 1.0) / value(last)
        case "^" if at:
            return value(whole) * np.log(value(first))
        case "^":
            return value(last) * np.float_power(value(first), value(last) - 1)
    if whole.moments:
        return 1 / whole.moments[1]
    return _OF_FUNCTIONS[whole.operation](value(first))
