"""What every kind of variable provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fitline.design.expression import Expression
from fitline.design.formula.arithmetic import ArithmeticReader
from fitline.design.formula.syntax import Node, spell_name
from fitline.design.terms.basis import Basis
from fitline.engine.linalg import Vector
from fitline.engine.penalties import Margin
from fitline.errors import InvalidError
from fitline.wording import quote


@dataclass(frozen=True)
class Variable(ABC):
    """Turns the values of `expression` into design columns. Its fields are its stored state."""

    expression: Expression

    # The functions of a formula that `parse` reads.
    functions: ClassVar[tuple[str, ...]] = ()
    # Whether it has state to `learn` from the training rows.
    learns: ClassVar[bool] = False
    # Whether, like a category, it gains a column where no simpler term stands in for one.
    has_baseline: ClassVar[bool] = False
    # Whether its coefficients are shrunk, by the penalty that `margin` describes.
    penalised: ClassVar[bool] = False

    @classmethod
    def parse_term(cls, call: Node, reader: ArithmeticReader) -> tuple["Variable", ...]:
        """For a function that can make a term of several variables."""
        return (cls.parse(call, reader),)

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> "Variable":
        if len(call.children) != 2:
            raise reader.refusal(call.children[2], f"{call.text}() takes one argument.")
        return cls(reader.expression(call.children[1]))

    @property
    def quantile_shares(self) -> Sequence[float]:
        """With any, `learn` is given the training values' quantiles at them, and not `gather`'s."""
        return ()

    def gather(self, values: Vector) -> Any:
        """What one partition's values tell. Those of all partitions are added up with `+`."""
        raise NotImplementedError

    def learn(self, gathered: Any) -> Self:
        raise NotImplementedError

    def choices(self, with_baseline: bool) -> Sequence[int]:
        """A number for each of its columns, such as a power or a level's position."""
        return (1,)

    @abstractmethod
    def column(self, values: NDArray[Any], choice: int) -> Vector:
        """Finite, and each entry from its own row alone."""

    def columns(self, values: NDArray[Any], choices: Sequence[int]) -> Iterable[Vector]:
        """Several of its columns, for a variable that makes them quicker together."""
        return [self.column(values, choice) for choice in choices]

    def slopes(self, values: Vector, choices: Sequence[int]) -> Iterable[Vector]:
        """The derivatives of those columns, which /effects needs."""
        raise InvalidError("no_slope", f"{quote(self.label)} has no derivative.")

    def basis(self, choices: Sequence[int]) -> Basis:
        """Those columns as expressions, which SQL needs. A category has its levels instead."""
        raise InvalidError("no_sql", f"{quote(self.label)} cannot be written in SQL.")

    @property
    def margin(self) -> Margin:
        raise NotImplementedError

    def cell(self, value: float, choice: int) -> float:
        """`column` for one row."""
        return float(self.column(np.array([value]), choice)[0])

    def degree(self, choice: int) -> int:
        """The power of the values that bounds this column's size."""
        return 1

    def remainder(self, values: Vector, choice: int) -> Vector | None:
        """What rounding took from the column, if refinement should put it back."""
        return None

    def spelt(self, spell: Callable[[str], str]) -> str:
        return f"{self.functions[0]}({self.expression.spelt(spell)})"

    def column_name(self, choice: int) -> str:
        return self.label

    @property
    def label(self) -> str:
        return self.spelt(str)

    @property
    def formula(self) -> str:
        return self.spelt(spell_name)

    def is_valid(self) -> bool:
        """Whether learnt state that came from outside can be used."""
        return True


def columns_used(variables: Iterable[Variable]) -> list[str]:
    """Each once, in order of first use."""
    return list(dict.fromkeys(name for v in variables for name in v.expression.columns()))
