"""What the engine knows of a formula: which columns belong together, and how terms relate."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Term:
    columns: tuple[int, ...]
    factors: frozenset[str]  # `a:log(b)` has two
    variables: frozenset[str]  # the input columns behind them
    # What the term is a polynomial in, and its degree: ("x", 2) for poly(x, 2) and for I(x^2).
    power: tuple[str, int] | None = None
    # Without an intercept, the first category stands in for it, and so cannot be dropped.
    required: bool = False

    def is_margin_of(self, other: "Term") -> bool:
        """`a` is a margin of `a:b`."""
        return self.factors < other.factors

    def is_contained_in(self, other: "Term") -> bool:
        """A margin, or a lower power of the same thing."""
        if self.power and other.power and self.power[0] == other.power[0]:
            return self.power[1] < other.power[1]
        return self.is_margin_of(other)


def columns_of(terms: Sequence[Term]) -> list[int]:
    return sorted(column for term in terms for column in term.columns)


def relatives(terms: Sequence[Term]) -> list[set[int]]:
    """For each term, the others that use one of its variables."""
    users: dict[str, set[int]] = {}
    for index, term in enumerate(terms):
        for variable in term.variables:
            users.setdefault(variable, set()).add(index)
    return [
        {other for variable in term.variables for other in users[variable]} - {index}
        for index, term in enumerate(terms)
    ]
