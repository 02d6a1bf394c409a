"""Type II tests by the likelihood ratio: each term is dropped, and the rest fitted again."""

from collections.abc import Sequence
from functools import cache

from fitline.engine.factor import Factor
from fitline.engine.families.irls import Problem, maximise
from fitline.engine.families.steps import PlainStep
from fitline.engine.terms import Term, columns_of


def deviance_gains(problem: Problem, factor: Factor, terms: Sequence[Term]) -> list[float]:
    """What each term takes off the deviance of all the terms that do not contain it."""
    kept = frozenset((factor.kept[factor.kept > 0] - 1).tolist())

    @cache
    def deviance(columns: frozenset[int]) -> float:
        step = PlainStep(problem.plain, factor.intercept, sorted(columns))
        return maximise(problem, step, 1e-7).working.deviance

    gains = []
    for term in terms:
        rest = kept.difference(columns_of([other for other in terms if term.is_margin_of(other)]))
        gains.append(max(0.0, deviance(rest.difference(term.columns)) - deviance(rest)))
    return gains
