"""Type II tests: each term, given every term that does not contain it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.engine.factor import Factor
from fitline.engine.inference.covariance import Covariance, FTest, classical
from fitline.engine.solution import Solution
from fitline.engine.terms import Term


@dataclass(frozen=True)
class TermTest:
    df: int
    sum_of_squares: float | None
    test: FTest | None


def type_two(
    factor: Factor, solution: Solution, covariance: Covariance, terms: Sequence[Term]
) -> list[TermTest]:
    kept = set(factor.kept.tolist())
    positions = [[c + 1 for c in term.columns if c + 1 in kept] for term in terms]
    interactions = [index for index, term in enumerate(terms) if len(term.factors) > 1]
    # At unit error variance, a Wald statistic is the sum of squares itself.
    unit = classical(solution.hat, 1.0, 1)
    theta = solution.line.theta
    tests = []
    for term, tested in zip(terms, positions, strict=True):
        given = [p for i in interactions if term.is_margin_of(terms[i]) for p in positions[i]]
        mean_square = unit.wald(theta, tested, given)
        squares = mean_square.statistic * len(tested) if mean_square else None
        tests.append(TermTest(len(tested), squares, covariance.wald(theta, tested, given)))
    return tests


def overall_test(factor: Factor, solution: Solution, covariance: Covariance) -> FTest | None:
    """That every slope is zero."""
    slopes = factor.kept[np.flatnonzero(factor.kept)]
    return covariance.wald(solution.line.theta, slopes.tolist())
