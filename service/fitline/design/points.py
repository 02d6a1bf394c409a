"""Values of the features that need not be any table's rows, and the design's columns there."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import mul
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fitline.design.derivatives import derivative, moves_with
from fitline.design.encoding import Encoded
from fitline.design.expression import Expression, UndefinedError, evaluate
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.design.terms import OF_A_COLUMN, Category, Derived
from fitline.design.values import filled, values_of
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.errors import InvalidError
from fitline.wording import listing, quote, quoted

# A column's numbers go by its name, a part that `reads_cells` by itself, and the values of a
# variable that are given outright, such as a category's codes, by the variable's number.
Key = str | Expression | int
Values = Mapping[Key, NDArray[Any]]


def computed(spec: DesignSpec) -> list[Expression]:
    """Those of its variables and offsets whose values are worked out as numbers."""
    variables = (v for v in spec.used_variables.values() if type(v) not in OF_A_COLUMN)
    return [*(variable.expression for variable in variables), *spec.offsets]


def cell_parts(spec: DesignSpec, name: str) -> list[Expression]:
    """The tests of a column's text, or its clock."""
    if spec.input[name].kind not in ("text", "date"):
        return []
    parts = (part for one in computed(spec) for part in one.parts() if part.reads_cells)
    return list(dict.fromkeys(part for part in parts if part.operands[0].name == name))


def column_values(spec: DesignSpec, frame: Frame, name: str) -> dict[Key, NDArray[Any]]:
    """All that the design takes from one column, but for the codes of its levels."""
    values: dict[Key, NDArray[Any]] = {}
    numbers = {}
    if name in spec.numeric_features or name in spec.derived_features:
        values[name] = filled(frame, name, spec.input[name].fill)
        numbers[name] = _clipped(spec, name, values[name])
    for part in cell_parts(spec, name):
        values[part] = values_of(part, numbers, frame)
    return values


def _clipped(spec: DesignSpec, name: str, values: Vector) -> Vector:
    return np.clip(values, *spec.clip[name]) if name in spec.clip else values


@dataclass(frozen=True)
class Points:
    spec: DesignSpec
    n: int
    values: Values

    @classmethod
    def of(cls, encoded: Encoded, frame: Frame) -> Self:
        """Of the rows of `frame` that were encoded."""
        spec = encoded.spec
        if len(encoded) < len(frame):
            frame = frame.where(np.isin(frame.rows, encoded.rows))
        values: dict[Key, NDArray[Any]] = dict(encoded.codes.items())
        for name in spec.features:
            values |= column_values(spec, frame, name)
        return cls(spec, len(encoded), values)

    def take(self, chosen: Indices | slice) -> Self:
        taken = {key: values[chosen] for key, values in self.values.items()}
        n = len(range(self.n)[chosen]) if isinstance(chosen, slice) else len(chosen)
        return replace(self, n=n, values=taken)

    def with_values(self, changes: Values) -> Self:
        """A category that is worked out from a changed column follows it, unless it is given."""
        derived = (n for n, one in self.spec.categories.items() if isinstance(one, Derived))
        stale = {n for n in derived if changes.keys() & self.spec.variables[n].expression.columns()}
        kept = {key: values for key, values in self.values.items() if key not in stale}
        return replace(self, values={**kept, **changes})

    @cached_property
    def inputs(self) -> dict[str, Vector]:
        names = (key for key in self.values if isinstance(key, str))
        return {name: _clipped(self.spec, name, self.values[name]) for name in names}

    def value(self, expression: Expression) -> Vector:
        try:
            return evaluate(expression, self.inputs, self.n, self.values.__getitem__)
        except UndefinedError as error:
            names = (name for name in dict.fromkeys(error.part.columns()) if name in self.inputs)
            values = listing(f"{quote(n)} is {self.inputs[n][error.position]:g}" for n in names)
            detail = f"{quote(error.part.spelt())} has no finite value where {values}."
            raise InvalidError("outside_domain", f"{detail} Choose another in `at`.") from None

    def of_variable(self, number: int) -> NDArray[Any]:
        if number in self.values:
            return self.values[number]
        variable = self.spec.variables[number]
        values = self.value(variable.expression)
        if not isinstance(variable, Derived):
            return values
        codes = variable.codes(variable.cells(values, lambda _: "the point asked about"))
        if (codes < 0).any():
            raise InvalidError(
                "unseen_level",
                f"The model never saw the level of {quote(variable.label)} at the point asked "
                f"about. It knows {quoted(variable.levels, 20)}. Choose another in `at`.",
            )
        return codes

    def columns(self, term: int) -> Iterator[Vector]:
        return self._products(term, {})

    def slopes(self, term: int, subject: Expression) -> Iterable[Vector]:
        """Of each of the term's columns, by the product rule. Empty if they are all flat."""
        spec, parts = self.spec, []
        for number, choices in self._choices(term):
            variable = spec.variables[number]
            if not isinstance(variable, Category) and moves_with(variable.expression, subject):
                inner = self.slope(variable.expression, subject)
                outer = variable.slopes(self.of_variable(number), choices)
                pieces = {choice: one * inner for choice, one in zip(choices, outer, strict=True)}
                parts.append(self._products(term, {number: pieces}))
        return (sum(rest, first) for first, *rest in zip(*parts, strict=True))

    def slope(self, expression: Expression, subject: Expression) -> Vector:
        moves: Mask = np.ones(self.n, dtype=bool)
        # The points of an offset need not hold the subject.
        for name in self.spec.clip.keys() & self.inputs.keys() & set(subject.columns()):
            moves &= self.inputs[name] == self.values[name]
        return np.where(moves, derivative(expression, subject, self.value), 0.0)

    def _choices(self, index: int) -> Iterator[tuple[int, Sequence[int]]]:
        term = self.spec.terms[index]
        return zip(term.variables, self.spec.choices(term), strict=True)

    def _products(self, term: int, given: Mapping[int, Mapping[int, Vector]]) -> Iterator[Vector]:
        spec, pieces, codes = self.spec, dict(given), {}
        for number, choices in self._choices(term):
            if number in spec.categories:  # Its indicators may be thousands, so none is kept.
                codes[number] = self.of_variable(number)
            elif number not in given:
                made = spec.variables[number].columns(self.of_variable(number), choices)
                pieces[number] = dict(zip(choices, made, strict=True))
        for recipe in spec.recipes[term]:
            factors = (
                spec.variables[n].column(codes[n], choice) if n in codes else pieces[n][choice]
                for n, choice in recipe
            )
            yield reduce(mul, factors)
