"""R's natural cubic spline, `ns(x, 4)`: cubic between its knots, and straight beyond them."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fitline.design.expression import Expression, spell_number
from fitline.design.formula.arithmetic import ArithmeticReader
from fitline.design.formula.syntax import Node
from fitline.design.terms.basis import VALUE, Basis, number, power
from fitline.design.terms.variable import Variable
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.limits import MAX_SPLINE_DF
from fitline.wording import quote

_USAGE = "ns(x, 4), or ns(x, knots = c(2, 5)) with an optional Boundary.knots = c(0, 10)"
# More knots than this in one place would break the curve there.
_MOST_TIED = 3
# Of the whole range. Across a narrower piece, the cubic's coefficients could overflow.
_NARROWEST = 1e-60


@dataclass(frozen=True)
class NaturalSpline(Variable):
    df: int = 1
    # As the formula gave them, if it did.
    given_knots: tuple[float, ...] = ()
    given_boundary: tuple[float, ...] = ()
    knots: tuple[float, ...] = ()  # ascending, with a boundary knot at each end

    functions = ("ns",)
    learns = True

    @classmethod
    def parse(cls, call: Node, reader: ArithmeticReader) -> Self:
        given = reader.arguments(call, ("df", "knots", "Boundary.knots"), _USAGE, by_position=1)
        numbers = {key: tuple(sorted(reader.numbers(node))) for key, node in given.items()}
        knots, boundary = numbers.get("knots", ()), numbers.get("Boundary.knots", ())
        by_df = list(numbers) == ["df"] and len(numbers["df"]) == 1
        by_knots = knots and "df" not in numbers and len(boundary) in (0, 2)
        if not (by_df or by_knots) or not all(map(math.isfinite, knots + boundary)):
            raise reader.refusal(call, f"write {_USAGE}.")
        df = numbers["df"][0] if by_df else len(knots) + 1.0
        if not df.is_integer() or not 1 <= df <= MAX_SPLINE_DF:
            problem = f"a spline's df is a whole number, from 1 to {MAX_SPLINE_DF}."
            raise reader.refusal(call, problem)
        return cls(reader.expression(call.children[1]), int(df), knots, boundary)

    @property
    def quantile_shares(self) -> Sequence[float]:
        return (0.0, 1.0) if self.given_knots else np.linspace(0, 1, self.df + 1).tolist()

    def learn(self, gathered: Sequence[float]) -> Self:
        low, high = self.given_boundary or (gathered[0], gathered[-1])
        inner = self.given_knots or _off_the_boundary(gathered[1:-1], low, high)
        learnt = replace(self, knots=(low, *inner, high))
        if learnt.is_valid():
            return learnt
        problem = (
            f"Its knots must lie apart, and strictly between {low:g} and {high:g}."
            if self.given_knots
            else f"Too many rows share a value of {quote(self.expression.spelt())}. Ask for a "
            "lower df, or place the knots yourself with knots = c(…)."
        )
        raise InvalidError("invalid_knots", f"{quote(self.label)} cannot be built. {problem}")

    def is_valid(self) -> bool:
        if not 1 <= self.df == len(self.knots) - 1 <= MAX_SPLINE_DF:
            return False
        ties, span = Counter(self.knots), self.knots[-1] - self.knots[0]
        if not 0 < span < math.inf or list(self.knots) != sorted(self.knots):
            return False
        ends_alone = ties[self.knots[0]] == ties[self.knots[-1]] == 1
        apart = np.diff((np.array(list(ties)) - self.knots[0]) / span).min() > _NARROWEST
        return ends_alone and max(ties.values()) <= _MOST_TIED and bool(apart)

    @cached_property
    def edges(self) -> list[float]:
        """Piece 0 lies below the first, and piece k starts at edge k − 1."""
        return sorted(set(self.knots))

    @cached_property
    def pieces(self) -> NDArray[np.float64]:
        """By column, power and piece: the coefficients of (x − origin) / span, where the origin
        is the piece's start, or for piece 0 its end, and the span is the boundary's."""
        from scipy.interpolate import BSpline  # Slow to import, and most models never need it.

        low, span = self.knots[0], self.knots[-1] - self.knots[0]
        knots, edges = ((np.array(places) - low) / span for places in (self.knots, self.edges))
        # The cubic B-splines but the first, which the intercept stands in for.
        basis = BSpline(np.pad(knots, 3, "edge"), np.eye(self.df + 3)[:, 1:], 3)
        # As in R, the combinations with no curvature at either boundary come from a QR.
        natural = np.linalg.qr(basis([0.0, 1.0], 2).T + 0.0, "complete").Q[:, 2:]
        origins = [0.0, *edges]
        taylor = np.array([basis(origins, k) @ natural / math.factorial(k) for k in range(4)])
        taylor[2:, [0, -1]] = 0.0
        return np.ascontiguousarray(taylor.transpose(2, 0, 1))

    def choices(self, with_baseline: bool) -> Sequence[int]:
        return range(1, self.df + 1)

    def column(self, values: Vector, choice: int) -> Vector:
        return next(self.columns(values, [choice]))

    def columns(self, values: Vector, choices: Sequence[int]) -> Iterator[Vector]:
        piece, t = self._located(values)
        for choice in choices:
            a, b, c, d = self.pieces[choice - 1].take(piece, axis=1)
            yield a + t * (b + t * (c + t * d))

    def slopes(self, values: Vector, choices: Sequence[int]) -> Iterator[Vector]:
        piece, t = self._located(values)
        for choice in choices:
            _, b, c, d = self.pieces[choice - 1].take(piece, axis=1)
            yield (b + t * (2 * c + 3 * t * d)) / (self.edges[-1] - self.edges[0])

    def basis(self, choices: Sequence[int]) -> Basis:
        edges = self.edges
        t = Expression("/", (VALUE, number(edges[-1] - edges[0])))
        weights = self.pieces[np.subtract(choices, 1)].transpose(0, 2, 1)
        return Basis(tuple(power(t, k) for k in range(4)), weights, (*edges,), (edges[0], *edges))

    def _located(self, values: Vector) -> tuple[Indices, Vector]:
        edges = np.array(self.edges)
        piece = np.searchsorted(edges, values, "right")
        return piece, (values - edges[np.maximum(piece - 1, 0)]) / (edges[-1] - edges[0])

    def cell(self, value: float, choice: int) -> float:
        edges = self.edges
        piece = bisect_right(edges, value)
        t = (value - edges[max(piece - 1, 0)]) / (edges[-1] - edges[0])
        a, b, c, d = self.pieces[choice - 1, :, piece].tolist()
        return float(a + t * (b + t * (c + t * d)))

    def spelt(self, spell: Callable[[str], str]) -> str:
        places = {"knots": self.given_knots, "Boundary.knots": self.given_boundary}
        given = [
            f"{key} = c({', '.join(map(spell_number, at))})" for key, at in places.items() if at
        ]
        return f"ns({self.expression.spelt(spell)}, {', '.join(given) or self.df})"

    def column_name(self, choice: int) -> str:
        return f"{self.label}[{choice}]"


def _off_the_boundary(knots: Sequence[float], low: float, high: float) -> list[float]:
    """As R does from 4.3 on, moves a knot on the boundary an eighth of the way to the next."""
    inside = [knot for knot in knots if low < knot < high]
    if not inside:
        return list(knots)
    moved = {low: low + (inside[0] - low) / 8, high: high - (high - inside[-1]) / 8}
    return [moved.get(knot, knot) for knot in knots]
