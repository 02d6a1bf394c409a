"""Categories that are worked out from numbers or dates: `month(d)`, `cut(x, …)`, `C(year(d))`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from fitline.design.dates import LEVELS
from fitline.design.expression import SCALINGS, Expression, spell_number
from fitline.design.formula.arithmetic import ArithmeticReader, truth
from fitline.design.formula.syntax import Node, spell_name, spell_string
from fitline.design.terms.category import Category, Level
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_COEFFICIENTS
from fitline.tables.table import Column, Kind, NumberColumn, TextColumn
from fitline.wording import quote

# Where the row at a position is, in the caller's terms.
Place = Callable[[int], str]


@dataclass(frozen=True)
class Derived(Category):
    """A level for each value of its expression."""

    functions: ClassVar[tuple[str, ...]] = (*Category.functions, "relevel")  # type: ignore[assignment]

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Category:  # type: ignore[override]
        name, subject, *rest = call.children
        if call.text == "relevel" and not rest:
            raise reader.refusal(call, 'write relevel(column, ref = "baseline level").')
        if subject.kind == "NAME":
            category = Category.parse(call, reader)
            if category.expression.operation != "column":
                raise reader.refusal(subject, "this uses no column.")
            return category
        kinds: tuple[type[Derived], ...] = (Derived, DatePart, Cut)
        inner = [
            kind for kind in kinds if subject.kind == "call" and subject.text in kind.functions
        ]
        found = inner[0].parse(subject, reader) if inner else cls(_unlearnt(subject, reader))
        if not rest:
            return found
        # The baseline is written as for a column, so the first of its own stands in for it.
        column = replace(subject, kind="NAME", text=next(found.expression.columns()), children=())
        plain = Category.parse(replace(call, children=(name, column, *rest)), reader)
        return replace(found, baseline=plain.baseline)

    @property
    def names(self) -> tuple[str, ...]:
        """Every level that it could have, in order, if they are known beforehand."""
        return ()

    @property
    def bounds(self) -> tuple[tuple[float, bool], ...]:
        """If its levels are intervals: where each starts, and then where the last ends. Each place
        comes with whether a value just there lies above it."""
        return ()

    @property
    def names_by_value(self) -> Mapping[int, str]:
        """If its levels are no intervals, and do not spell their values."""
        return {}

    @property
    def cell_kind(self) -> Kind:
        return "text" if self.names else "boolean" if self.expression.is_condition else "number"

    def cells(self, values: Vector, place: Place) -> Column:
        """The column that its levels are read from. A gap among `values` is NaN."""
        return NumberColumn(values + 0.0, "boolean" if self.expression.is_condition else "number")

    def _named(self, positions: Vector) -> TextColumn:
        return TextColumn(np.nan_to_num(positions, nan=-1).astype(np.int32), self.names)

    def with_levels(self, counts: Mapping[Level, int], kind: Kind, min_count: int) -> Self:
        return super().with_levels(counts, kind, min_count).in_order()

    def in_order(self) -> Self:
        """With its levels in the order of `names`, after a baseline that the formula chose."""
        ranks, fixed = {name: at for at, name in enumerate(self.names)}, self.baseline is not None
        rest = sorted(self.levels[fixed:], key=lambda level: ranks.get(level, len(ranks)))
        return replace(self, levels=(*self.levels[:fixed], *rest))

    def spelt(self, spell: Callable[[str], str]) -> str:
        return self.expression.spelt(spell)

    @property
    def formula(self) -> str:
        if self.baseline is not None:
            return f"C({self.spelt(spell_name)}, {spell_string(self.baseline)})"
        return self.spelt(spell_name) if self.names else f"C({self.spelt(spell_name)})"

    def is_valid(self) -> bool:
        return super().is_valid() and not self.expression.learns


@dataclass(frozen=True)
class DatePart(Derived):
    functions = tuple(LEVELS)

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        return cls(reader.expression(call))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(LEVELS[self.expression.operation].values())

    @property
    def names_by_value(self) -> Mapping[int, str]:
        return LEVELS[self.expression.operation]

    def cells(self, values: Vector, place: Place) -> Column:
        return self._named(values - min(LEVELS[self.expression.operation]))

    def is_valid(self) -> bool:
        return self.expression.operation in LEVELS and super().is_valid()


@dataclass(frozen=True)
class Cut(Derived):
    breaks: tuple[float | None, ...] = ()  # ascending; None at either end is infinite
    right: bool = True  # whether a break belongs to the interval below it
    include_lowest: bool = False  # whether the one open outer end is closed too

    functions = ("cut",)

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        usage = "cut(x, c(0, 5, 10)), with any of right = FALSE and include.lowest = TRUE"
        given = reader.arguments(call, ("breaks", "right", "include.lowest"), usage, by_position=1)
        breaks = sorted(reader.numbers(given.pop("breaks"))) if "breaks" in given else []
        flags = {key.replace(".", "_"): truth(node) for key, node in given.items()}
        if len(breaks) < 2 or None in flags.values():
            raise reader.refusal(call, f"write {usage}.")
        if len(set(breaks)) < len(breaks) or len(breaks) > MAX_COEFFICIENTS:
            problem = f"its breaks must all differ, and be at most {MAX_COEFFICIENTS:,}."
            raise reader.refusal(call, problem)
        return cls(
            _unlearnt(call.children[1], reader),
            breaks=tuple(one if math.isfinite(one) else None for one in breaks),
            right=bool(flags.get("right", True)),
            include_lowest=bool(flags.get("include_lowest")),
        )

    @cached_property
    def edges(self) -> list[float]:
        ends = [-math.inf, *[math.inf] * (len(self.breaks) - 1)]
        return [end if one is None else one for one, end in zip(self.breaks, ends, strict=True)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        shape = "({},{}]" if self.right else "[{},{})"
        names = [shape.format(*pair) for pair in pairwise(map(spell_number, self.edges))]
        if self.include_lowest:
            outer = 0 if self.right else -1
            names[outer] = f"[{names[outer][1:-1]}]"
        return tuple(names)

    @property
    def bounds(self) -> tuple[tuple[float, bool], ...]:
        above = [not self.right] * len(self.edges)
        if self.include_lowest:
            above[0], above[-1] = True, False
        return tuple(zip(self.edges, above, strict=True))

    def cells(self, values: Vector, place: Place) -> Column:
        edges, last = self.edges, len(self.edges) - 2
        positions = (
            np.searchsorted(edges, values, "left" if self.right else "right").astype(float) - 1
        )
        if self.include_lowest:
            positions[values == edges[0]], positions[values == edges[-1]] = 0, last
        positions[np.isnan(values)] = np.nan
        if (outside := (positions < 0) | (positions > last)).any():
            at = int(np.argmax(outside))
            on_edge = values[at] in (edges[0], edges[-1])
            mend = "Add include.lowest = TRUE" if on_edge else "Add a break, such as -Inf or Inf"
            raise InvalidError(
                "outside_domain",
                f"{quote(self.label)} has no interval for {values[at]:g}, at {place(at)}. "
                f"{mend}, or mend or remove the row.",
            )
        return self._named(positions)

    def spelt(self, spell: Callable[[str], str]) -> str:
        breaks = ", ".join(map(spell_number, self.edges))
        flags = ", right = FALSE" * (not self.right)
        flags += ", include.lowest = TRUE" * self.include_lowest
        return f"cut({self.expression.spelt(spell)}, c({breaks}){flags})"

    def is_valid(self) -> bool:
        ascending = len(self.breaks) > 1 and all(a < b for a, b in pairwise(self.edges))
        return ascending and super().is_valid()


def _unlearnt(node: Node, reader: ArithmeticReader) -> Expression:
    """Levels are counted in the first pass over the rows, before anything else is learnt."""
    expression = reader.expression(node)
    if any(part.operation in SCALINGS for part in expression.parts()):
        raise reader.refusal(node, "a category cannot be made from scale(). Use the column itself.")
    return expression
