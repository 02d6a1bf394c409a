"""`s()`: a curve of a number, or the shrunk levels of a category. Two of them make a surface."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from fitline.design.formula.arithmetic import ArithmeticReader, argument
from fitline.design.formula.syntax import Node
from fitline.design.terms.basis import VALUE, Basis, number
from fitline.design.terms.category import Category, Level
from fitline.design.terms.variable import Variable
from fitline.engine import penalties, splines
from fitline.engine.linalg import Matrix, Vector
from fitline.limits import MAX_KNOTS, MAX_MAGNITUDE
from fitline.tables.table import Kind

KNOTS = 20
KNOTS_A_SIDE = 6
NEW_LEVEL = "(unseen)"
_USAGE = "write s(x), s(x, z) or s(x, k=10), where k is the most knots."


@dataclass(frozen=True)
class Curve(Variable):
    """Straight between its knots and beyond them. Each coefficient is its height at a knot."""

    k: int = KNOTS
    knots: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()  # of the training rows at each knot, by which it is centred

    functions = ("s",)
    learns = True
    penalised = True

    @classmethod
    def parse_term(cls, call: Node, reader: ArithmeticReader) -> tuple[Variable, ...]:
        subjects, size = list(call.children[1:]), None
        if len(subjects) > 1 and subjects[-1].kind in ("keyword", "NUMBER"):
            size = subjects.pop()
        for place, node in enumerate(subjects):
            if place > 1 or node.kind == "keyword":
                raise reader.refusal(node, _USAGE)
        k = _most_knots(size, reader) if size else KNOTS if len(subjects) == 1 else KNOTS_A_SIDE
        sides = tuple(
            Shrunk.parse(node, reader)
            if node.kind == "call" and node.text in Category.functions
            else cls(reader.expression(node), k)
            for node in subjects
        )
        if len({side.expression for side in sides}) < len(sides):
            raise reader.refusal(subjects[1], "s(x, z) needs two different columns.")
        return sides

    def gather(self, values: Vector) -> splines.Histogram:
        # Larger values are refused when the rows are encoded, and must not overflow before that.
        return splines.Histogram.of(np.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE))

    def learn(self, gathered: splines.Histogram) -> Self:
        knots, shares = splines.place_knots(gathered, self.k)
        return replace(self, knots=tuple(knots.tolist()), shares=tuple(shares.tolist()))

    def choices(self, with_baseline: bool) -> Sequence[int]:
        return range(len(self.knots))

    def columns(self, values: Vector, choices: Sequence[int]) -> Matrix:
        return splines.hats(np.array(self.knots), values)

    def column(self, values: Vector, choice: int) -> Vector:
        return np.asarray(self.columns(values, ())[choice])

    def slopes(self, values: Vector, choices: Sequence[int]) -> Matrix:
        return splines.hat_slopes(np.array(self.knots), values)

    def basis(self, choices: Sequence[int]) -> Basis:
        heights = np.eye(len(self.knots))
        weights = np.stack([heights[:, :-1], np.diff(heights) / np.diff(self.knots)], axis=2)
        return Basis((number(1.0), VALUE), weights, self.knots[1:-1], self.knots[:-1])

    def cell(self, value: float, choice: int) -> float:
        knots = self.knots
        index = bisect_right(knots, value, 1, len(knots) - 1) - 1
        if not index <= choice <= index + 1:
            return 0.0
        along = (value - knots[index]) / (knots[index + 1] - knots[index])
        return 1 - along if choice == index else along

    @cached_property
    def margin(self) -> penalties.Margin:
        return penalties.curve(np.array(self.knots), np.array(self.shares))

    def spelt(self, spell: Callable[[str], str]) -> str:
        return spell_smooth([self], [self.expression.spelt(spell)])

    def column_name(self, choice: int) -> str:
        return f"{self.label}[{choice + 1}]"

    def is_valid(self) -> bool:
        knots, shares = self.knots, self.shares
        ordered = all(-MAX_MAGNITUDE <= a < b <= 2 * MAX_MAGNITUDE for a, b in pairwise(knots))
        whole = all(0 <= share <= 1 for share in shares) and abs(sum(shares) - 1) < 1e-9
        return ordered and whole and 2 <= len(shares) == len(knots) <= self.k <= MAX_KNOTS


@dataclass(frozen=True)
class Shrunk(Category):
    """Levels drawn towards their average. The last has no rows, so its effect is that average and
    its variance that of the levels: it stands for any level that training lacked."""

    functions: ClassVar[tuple[str, ...]] = ()  # type: ignore[assignment]
    penalised = True

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        """Of the C(g) inside s()."""
        category = Category.parse(call, reader)
        if category.baseline is not None or category.expression.operation != "column":
            raise reader.refusal(call, "write s(C(column)). Shrunk levels have no baseline.")
        return cls(category.expression)

    def with_levels(self, counts: Mapping[Level, int], kind: Kind, min_count: int) -> Self:
        learnt = super().with_levels(counts, kind, min_count)
        seen = (level for level in learnt.levels if level != NEW_LEVEL)
        return replace(learnt, levels=(*seen, NEW_LEVEL))

    def choices(self, with_baseline: bool) -> Sequence[int]:
        return range(len(self.levels))

    @property
    def margin(self) -> penalties.Margin:
        return penalties.levels(len(self.levels))

    def spelt(self, spell: Callable[[str], str]) -> str:
        return f"s({self.expression.spelt(spell)})"

    def is_valid(self) -> bool:
        return super().is_valid() and self.levels[-1] == NEW_LEVEL


def spell_smooth(sides: Sequence[Variable], names: Sequence[str]) -> str:
    """One or two penalised variables, whose subjects are spelt `names`."""
    sizes = {side.k for side in sides if isinstance(side, Curve)}
    if len(sizes) > 1:
        return ":".join(spell_smooth([s], [name]) for s, name in zip(sides, names, strict=True))
    unusual = sizes - {KNOTS if len(sides) == 1 else KNOTS_A_SIDE}
    return f"s({', '.join([*names, *(f'k={k}' for k in unusual)])})"


def _most_knots(node: Node, reader: ArithmeticReader) -> int:
    size = argument(node, ("k",))
    if size is None or size.kind != "NUMBER":
        raise reader.refusal(node, _USAGE)
    if not float(size.text).is_integer() or not 3 <= float(size.text) <= MAX_KNOTS:
        raise reader.refusal(size, f"k must be a whole number from 3 to {MAX_KNOTS}.")
    return int(float(size.text))
