"""Arithmetic on columns: its stored form, its spelling and its value."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from fitline.design.dates import DATE_PARTS
from fitline.design.formula.syntax import spell_string
from fitline.engine.linalg import Vector
from fitline.limits import MAX_POWER

_Base = TypeVar("_Base", Vector, float)
Operation = Literal[
    "column",
    "number",
    "constant",  # `pi`, `TRUE` or `FALSE`: a `name` for a `number`
    "text",  # a quoted `name` that stands for a `number`, such as a date or a month
    "level",  # a quoted `name` that a column of text is compared with
    "clock",  # a column's dates as they were written, before any offset took them to UTC
    "sum", "negate", "*", "/", "^",
    "==", "!=", "<", "<=", ">", ">=", "&", "!",
    "|",  # of equalities, with the `name` "%in%", if it was written so
    "I", "log", "log1p", "log2", "log10", "sqrt", "exp", "abs", "sin", "cos",
    "year", "quarter", "month", "weekday", "hour",
    "scale", "centre",
]  # fmt: skip

FUNCTIONS: dict[str, Callable[[Vector], Vector]] = {
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "I": np.asarray,
    **DATE_PARTS,
}
COMPARISONS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
CONSTANTS = {"pi": math.pi, "TRUE": 1.0, "FALSE": 0.0, "true": 1.0, "false": 0.0}
SCALINGS = ("scale", "centre")
# Not `np.power`, whose short cuts for a one-element exponent would round a lone row differently.
_OPERATORS: dict[str, np.ufunc] = {
    "sum": np.add,
    "*": np.multiply,
    "/": np.divide,
    "^": np.float_power,
    "&": np.logical_and,
    "|": np.logical_or,
    **COMPARISONS,
}
_BINDING = {"|": 1, "&": 2, "!": 3, **dict.fromkeys(COMPARISONS, 4)}
_BINDING |= {"sum": 5, "*": 6, "/": 6, "negate": 7, "^": 8}
POWER_BINDING = _BINDING["^"]
_NUMBERS = ("number", "constant", "text")
_CHAINS = ("sum", "&", "|")
_ARITY = dict.fromkeys(["column", "level", *_NUMBERS], 0) | dict.fromkeys(_OPERATORS, 2)


@dataclass(frozen=True)
class Expression:
    """A condition's value is 0 or 1, and any number but 0 counts as true."""

    operation: Operation
    operands: tuple["Expression", ...] = ()
    name: str = ""
    number: float = 0.0
    # Learnt by a scaling: what it subtracts, and what it then divides by.
    moments: tuple[float, float] | None = None
    # Learnt by a level: the training levels that differ from it only in case, spacing or a final
    # stop. With none, such differences are ignored.
    rivals: tuple[str, ...] = ()
    # Learnt by a level: whether training took a gap for a level of its own.
    gap_is_level: bool = False

    def __post_init__(self) -> None:
        operation, count = self.operation, len(self.operands)
        if count < 2 if operation in _CHAINS else count != _ARITY.get(operation, 1):
            raise ValueError(f"`{operation}` cannot have {count} operands")
        if self.reads_cells and self.operands[0].operation != "column":
            raise ValueError(f"`{operation}` needs a column")

    def parts(self) -> Iterator["Expression"]:
        """Itself and all that it is made of, from left to right."""
        yield self
        for operand in self.operands:
            yield from operand.parts()

    def columns(self) -> Iterator[str]:
        return (part.name for part in self.parts() if part.operation == "column")

    def rewritten(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """`change` is shown every part, the innermost first."""
        if not self.operands:
            return change(self)
        return change(replace(self, operands=tuple(o.rewritten(change) for o in self.operands)))

    @property
    def is_condition(self) -> bool:
        if self.operation == "I":
            return self.operands[0].is_condition
        return self.operation in ("&", "|", "!", *COMPARISONS)

    @property
    def tests_text(self) -> bool:
        """Whether this is `column == "level"` or `column != "level"`."""
        return self.operation in ("==", "!=") and self.operands[1].operation == "level"

    @property
    def reads_cells(self) -> bool:
        """Whether its value comes from more than its column's numbers."""
        return self.operation == "clock" or self.tests_text

    @property
    def learns(self) -> bool:
        return any(part.operation in ("level", *SCALINGS) for part in self.parts())

    def spelt(self, spell_name: Callable[[str], str] = str, binding: int = 0) -> str:
        """In parentheses if it binds no tighter than `binding`."""
        operation, operands = self.operation, self.operands
        match operation:
            case "column":
                return spell_name(self.name)
            case "number":
                return spell_number(self.number)
            case "constant":
                return self.name
            case "text" | "level":
                return spell_string(self.name)
            case "clock":
                return operands[0].spelt(spell_name)
            case "centre":
                return f"scale({operands[0].spelt(spell_name)}, scale = FALSE)"
        if operation not in _BINDING:
            return f"{operation}({operands[0].spelt(spell_name)})"
        text = self._with_operator(spell_name)
        own = _BINDING["==" if self.name == "%in%" else operation]
        return f"({text})" if own <= binding else text

    def _with_operator(self, spell_name: Callable[[str], str]) -> str:
        operation, operands, own = self.operation, self.operands, _BINDING[self.operation]
        if operation == "negate":
            return "-" + operands[0].spelt(spell_name, own)
        if operation == "!":
            return "!" + operands[0].spelt(spell_name, POWER_BINDING)
        if self.name == "%in%":
            values = ", ".join(test.operands[1].spelt(spell_name) for test in operands)
            return f"{operands[0].operands[0].spelt(spell_name)} %in% c({values})"
        if operation == "sum":
            return operands[0].spelt(spell_name, own) + "".join(
                f" - {operand.operands[0].spelt(spell_name, own)}"
                if operand.operation == "negate"
                else f" + {operand.spelt(spell_name, own)}"
                for operand in operands[1:]
            )
        first = operands[0].spelt(spell_name, own - (operation in ("*", "/")))
        sign = operation if operation in ("/", "^") else f" {operation} "
        return sign.join([first, *(operand.spelt(spell_name, own) for operand in operands[1:])])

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
        if self.operation in ("column", *_NUMBERS):
            return float(self.operation == "column"), self.number
        lines = [line for operand in self.operands if (line := operand.as_line())]
        if not lines or len(lines) < len(self.operands):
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
            case "scale" | "centre" if self.moments:
                return a / self.moments[1], (b - self.moments[0]) / self.moments[1]
        return None


def column(name: str) -> Expression:
    return Expression("column", name=name)


def spell_number(number: float) -> str:
    return repr(number).removesuffix(".0").replace("inf", "Inf")


class UndefinedError(ArithmeticError):
    """`part` has no finite value at `position`."""

    def __init__(self, part: Expression, position: int) -> None:
        super().__init__(part, position)
        self.part, self.position = part, position


def evaluate(
    expression: Expression,
    columns: Mapping[str, Vector],
    n: int,
    from_cells: Callable[[Expression], Vector],
    *,
    strict: bool = True,
) -> Vector:
    """`from_cells` gives the value of each part that `reads_cells`. Unless `strict`, a value that
    is undefined is NaN."""
    operation = expression.operation
    if operation == "column":
        return columns[expression.name]
    if operation in _NUMBERS:
        return np.full(n, expression.number)
    if expression.reads_cells:
        return from_cells(expression)
    # numpy's vectorised functions may round a strided array differently from a contiguous one.
    operands = (
        np.ascontiguousarray(evaluate(part, columns, n, from_cells, strict=strict))
        for part in expression.operands
    )
    values = next(operands)
    with np.errstate(all="ignore"):
        if operation in FUNCTIONS:
            values = FUNCTIONS[operation](values)
        elif operation == "negate":
            values = -values
        elif operation == "!":
            values = values == 0
        elif expression.moments:
            values = (values - expression.moments[0]) / expression.moments[1]
        elif power := expression.as_power():
            values = whole_power(values, power[1])
        else:
            for operand in operands:
                values = _OPERATORS[operation](values, operand)
    finite = np.isfinite(values)
    if not finite.all():
        if not strict:
            return np.where(finite, values, np.nan)
        raise UndefinedError(expression, int(np.argmin(finite)))
    return values.astype(np.float64, copy=False)


def whole_power(base: _Base, exponent: int) -> _Base:
    result = base
    for _ in range(exponent - 1):
        result = result * base
    return result
