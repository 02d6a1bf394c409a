"""Which categories of each term keep a column for their baseline."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

from fitline.design.expression import column
from fitline.design.formula.expansion import Formula
from fitline.design.spec import TermSpec
from fitline.design.terms import Category, Numeric, Variable


def coded_terms(
    terms: Sequence[tuple[int, ...]], variables: Sequence[Variable], intercept: bool
) -> tuple[TermSpec, ...]:
    """R's rule: a category drops its baseline only if an earlier term covers the rest of its term.
    Without an intercept, the first category that would drop it keeps it."""
    users: defaultdict[int, set[int]] = defaultdict(set)
    coded = []
    for index, term in enumerate(terms):
        with_baseline = []
        for number in (n for n in term if _has_baseline(variables[n])):
            rest = [users[other] for other in term if other != number]
            covered = not rest or bool(set.intersection(*rest))
            if not covered or not intercept or variables[number].penalised:
                with_baseline.append(number)
            intercept = intercept or covered
        coded.append(TermSpec(term, tuple(sorted(with_baseline))))
        for number in term:
            users[number].add(index)
    return tuple(coded)


def _has_baseline(variable: Variable) -> bool:
    return variable.has_baseline or isinstance(variable, Category)


def with_boolean_levels(formula: Formula, booleans: Collection[str]) -> Formula:
    """A boolean is 0 and 1, unless false needs a column of its own: then it is a category."""
    as_levels: dict[Variable, Variable] = {Numeric(c): Category(c) for c in map(column, booleans)}
    levelled = [as_levels.get(variable, variable) for variable in formula.variables]
    terms = coded_terms(formula.terms, levelled, formula.intercept)
    needed = {number for term in terms for number in term.with_baseline}
    variables = (levelled[n] if n in needed else v for n, v in enumerate(formula.variables))
    return replace(formula, variables=tuple(variables))
