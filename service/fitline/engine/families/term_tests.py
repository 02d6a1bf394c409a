"""Type II tests by the likelihood ratio: each term is dropped, and the rest fitted again."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from fitline.engine.factor import Factor
from fitline.engine.families.irls import NoOptimumError, Optimum, Problem, maximise
from fitline.engine.families.steps import PlainStep
from fitline.engine.solution import Line
from fitline.engine.terms import Term, columns_of

# With the last step's gain taken off, the deviance errs by about the cube of this for each row.
_TOLERANCE = 3e-5
_WARM_STEPS = 8


@np.errstate(over="ignore", invalid="ignore")
def deviance_gains(
    problem: Problem, factor: Factor, fitted: Line, terms: Sequence[Term]
) -> list[float]:
    """What each term takes off the deviance of all the terms that do not contain it."""
    whole = problem.at(fitted)
    kept = frozenset((factor.kept[factor.kept > 0] - 1).tolist())

    def from_the_whole(step: PlainStep) -> Optimum | None:
        """One step from the whole fit is nearly there, unless the term matters very much."""
        if guess := step(whole):
            first = problem.at(guess.line)
            with suppress(NoOptimumError):
                if math.isfinite(first.deviance):
                    return maximise(problem, step, _TOLERANCE, (guess.line, first), _WARM_STEPS)
        return None

    @cache
    def deviance(columns: frozenset[int]) -> float:
        step = PlainStep(problem.plain, factor.intercept, sorted(columns))
        found = from_the_whole(step) or maximise(problem, step, _TOLERANCE)
        return found.working.deviance - found.gain

    gains = []
    for term in terms:
        rest = kept.difference(columns_of([other for other in terms if term.is_margin_of(other)]))
        gains.append(max(0.0, deviance(rest.difference(term.columns)) - deviance(rest)))
    return gains
