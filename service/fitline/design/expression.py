"""Arithmetic on columns: its stored form, its spelling and its value."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from fitline.engine.linalg import Vector
from fitline.limits import MAX_POWER

_Base = TypeVar("_Base", Vector, float)
Function = Literal["log", "log1p", "sqrt", "exp", "I"]
Operation = Literal["column", "number", "sum", "negate", "*", "/", "^"] | Function

FUNCTIONS: dict[str, Callable[[Vector], Vector]] = {
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "I": np.asarray,
}
# Not `np.power`, whose short cuts for a one-element exponent would round a lone row differently.
_OPERATORS: dict[str, np.ufunc] = {
    "sum": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": np.float_power,
}
_BINDING = {"sum": 1, "*": 2, "/": 2, "negate": 3, "^": 4}
_ARITY = {"column": 0, "number": 0, "*": 2, "/": 2, "^": 2}


@dataclass(frozen=True)
class Expression:
    operation: Operation
    operands: tuple["Expression", ...] = ()
    name: str = ""
    number: float = 0.0

    def __post_init__(self) -> None:
        count = len(self.operands)
        if count < 2 if self.operation == "sum" else count != _ARITY.get(self.operation, 1):
            raise ValueError(f"`{self.operation}` cannot have {count} operands")

    def columns(self) -> Iterator[str]:
        if self.operation == "column":
            yield self.name
        for operand in self.operands:
            yield from operand.columns()

    def spelt(self, spell_name: Callable[[str], str] = str, binding: int = 0) -> str:
        """In parentheses if it binds no tighter than `binding`."""
        operation, operands = self.operation, self.operands
        if operation == "column":
            return spell_name(self.name)
        if operation == "number":
            return repr(self.number).removesuffix(".0")
        if operation in FUNCTIONS:
            return f"{operation}({operands[0].spelt(spell_name)})"
        own = _BINDING[operation]
        if operation == "negate":
            text = "-" + operands[0].spelt(spell_name, own)
        elif operation == "sum":
            text = operands[0].spelt(spell_name, own) + "".join(
                f" - {operand.operands[0].spelt(spell_name, own)}"
                if operand.operation == "negate"
                else f" + {operand.spelt(spell_name, own)}"
                for operand in operands[1:]
            )
        else:
            left = operands[0].spelt(spell_name, own if operation == "^" else own - 1)
            text = left + (" * " if operation == "*" else operation)
            text += operands[1].spelt(spell_name, own)
        return f"({text})" if own <= binding else text

    def as_power(self) -> tuple["Expression", int] | None:
        """The base and the exponent, if this is a small whole power."""
        if self.operation != "^" or self.operands[1].operation != "number":
            return None
        exponent = self.operands[1].number
        whole = exponent.is_integer() and 2 <= exponent <= MAX_POWER
        return (self.operands[0], int(exponent)) if whole else None

    def as_line(self) -> tuple[float, float] | None:
        """(a, b), if this is a·column + b for a single column."""
        if len(set(self.columns())) > 1:
            return None
        if self.operation in ("column", "number"):
            return float(self.operation == "column"), self.number
        lines = [line for operand in self.operands if (line := operand.as_line())]
        if len(lines) < len(self.operands):
            return None
        (a, b), (c, d) = lines[0], lines[-1]
        match self.operation:
            case "I" | "sum":
                return sum(line[0] for line in lines), sum(line[1] for line in lines)
            case "negate":
                return -a, -b
            case "*" if a == 0 or c == 0:
                return a * d + b * c, b * d
            case "/" if c == 0 and d != 0:
                return a / d, b / d
        return None


def column(name: str) -> Expression:
    return Expression("column", name=name)


class UndefinedError(ArithmeticError):
    """`part` has no finite value at `position`."""

    def __init__(self, part: Expression, position: int) -> None:
        super().__init__(part, position)
        self.part, self.position = part, position


def evaluate(expression: Expression, columns: Mapping[str, Vector], n: int) -> Vector:
    operation = expression.operation
    if operation == "column":
        return columns[expression.name]
    if operation == "number":
        return np.full(n, expression.number)
    # numpy's vectorised functions may round a strided array differently from a contiguous one.
    operands = (np.ascontiguousarray(evaluate(part, columns, n)) for part in expression.operands)
    values = next(operands)
    with np.errstate(all="ignore"):
        if operation in FUNCTIONS:
            values = FUNCTIONS[operation](values)
        elif operation == "negate":
            values = -values
        elif power := expression.as_power():
            values = whole_power(values, power[1])
        else:
            for operand in operands:
                values = _OPERATORS[operation](values, operand)
    finite = np.isfinite(values)
    if not finite.all():
        raise UndefinedError(expression, int(np.argmin(finite)))
    return values


def whole_power(base: _Base, exponent: int) -> _Base:
    result = base
    for _ in range(exponent - 1):
        result = result * base
    return result
