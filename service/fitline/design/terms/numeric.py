"""Numbers, their whole powers, and conditions: `log(x)`, `poly(x, 3)` and `I(x > 5)`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

from fitline.design.expression import POWER_BINDING, Expression, whole_power
from fitline.design.formula.arithmetic import ArithmeticReader, argument, truth
from fitline.design.formula.syntax import Node
from fitline.design.terms.basis import VALUE, Basis, power
from fitline.design.terms.variable import Variable
from fitline.engine import compensated
from fitline.engine.linalg import Vector
from fitline.limits import MAX_POWER


@dataclass(frozen=True)
class Numeric(Variable):
    # Kept apart from the expression, so that they can be computed past double precision.
    powers: tuple[int, ...] = (1,)

    def choices(self, with_baseline: bool) -> Sequence[int]:
        return self.powers

    def column(self, values: Vector, choice: int) -> Vector:
        return whole_power(values, choice)

    def cell(self, value: float, choice: int) -> float:
        return whole_power(value, choice)

    def slopes(self, values: Vector, choices: Sequence[int]) -> list[Vector]:
        return [choice * values ** (choice - 1) for choice in choices]

    def basis(self, choices: Sequence[int]) -> Basis:
        return Basis(tuple(power(VALUE, choice) for choice in choices))

    def degree(self, choice: int) -> int:
        return choice

    def remainder(self, values: Vector, choice: int) -> Vector | None:
        if choice == 1:
            return None
        high, low = compensated.power(values, choice)
        return (high - self.column(values, choice)) + low

    def spelt(self, spell: Callable[[str], str]) -> str:
        return self.expression.spelt(spell)

    def is_valid(self) -> bool:
        return 0 < len(self.powers) <= MAX_POWER and all(1 <= p <= MAX_POWER for p in self.powers)


@dataclass(frozen=True)
class Power(Numeric):
    def spelt(self, spell: Callable[[str], str]) -> str:
        return f"I({self.expression.spelt(spell, POWER_BINDING)}^{self.powers[0]})"


@dataclass(frozen=True)
class Polynomial(Numeric):
    functions = ("poly",)

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        _, subject, *rest = call.children
        rest = [node for node in rest if not _says_raw(node)]
        degree = argument(rest[0], ("degree",)) if len(rest) == 1 else None
        if degree is None or degree.kind != "NUMBER" or not float(degree.text).is_integer():
            hint = "write poly(x, k) with a whole number k. It gives raw powers."
            raise reader.refusal(call, hint)
        if not 1 <= float(degree.text) <= MAX_POWER:
            raise reader.refusal(degree, f"the degree must be from 1 to {MAX_POWER}.")
        return cls(reader.expression(subject), tuple(range(1, int(float(degree.text)) + 1)))

    def spelt(self, spell: Callable[[str], str]) -> str:
        return f"poly({self.expression.spelt(spell)}, {self.powers[-1]})"

    def column_name(self, choice: int) -> str:
        if choice == 1:
            return self.expression.spelt()
        return f"{self.expression.spelt(str, POWER_BINDING)}^{choice}"


@dataclass(frozen=True)
class Condition(Variable):
    """As in R, a category of two levels whose baseline is false."""

    has_baseline = True

    def choices(self, with_baseline: bool) -> Sequence[int]:
        return (0, 1) if with_baseline else (1,)

    def column(self, values: Vector, choice: int) -> Vector:
        return values if choice else 1.0 - values

    def cell(self, value: float, choice: int) -> float:
        return float(value == choice)

    def basis(self, choices: Sequence[int]) -> Basis:
        return Basis(tuple(VALUE if choice else Expression("!", (VALUE,)) for choice in choices))

    def spelt(self, spell: Callable[[str], str]) -> str:
        return self.expression.spelt(spell)

    def column_name(self, choice: int) -> str:
        return self.label if choice else f"{self.label}[false]"

    def is_valid(self) -> bool:
        return self.expression.is_condition


def _says_raw(node: Node) -> bool:
    return node.kind == "keyword" and node.text == "raw" and truth(node.children[1]) is True
