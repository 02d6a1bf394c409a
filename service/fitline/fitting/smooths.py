"""The figures of a fit's penalised terms: their effective degrees of freedom, and their tests."""

from collections.abc import Mapping

import numpy as np

from fitline.engine.inference.anova import TermTest
from fitline.engine.inference.covariance import FTest
from fitline.engine.inference.smooth_tests import smooth_test
from fitline.engine.linalg import Matrix, Vector
from fitline.fitting.estimation import Estimate


def term_tests(found: Estimate) -> dict[int, TermTest]:
    """By penalised term; none where tests do not hold."""
    smoothing, covariance, terms = (
        found.solution.smoothing,
        found.covariance,
        found.spec.engine_terms,
    )
    if smoothing is None or covariance is None or not found.holds("degrees_of_freedom"):
        return {}
    return {
        index: smooth_test(found.summary, found.solution, covariance, terms[index].columns, own)
        for index, own in _by_term(found, smoothing.flexibility).items()
    }


def overall_test(found: Estimate) -> FTest | None:
    """That every term is zero."""
    smoothing, covariance = found.solution.smoothing, found.covariance
    if smoothing is None or covariance is None or not found.holds("degrees_of_freedom"):
        return None
    flexibility = found.factor.rank - 1 + float(smoothing.flexibility.sum())
    columns = range(found.summary.n_columns)
    return smooth_test(found.summary, found.solution, covariance, columns, flexibility).test


def table(found: Estimate, tests: Mapping[int, TermTest]) -> Matrix | None:
    """`Statistics.smooths`."""
    if found.solution.smoothing is None:
        return None
    rows = []
    for index, edf in _by_term(found, found.solution.smoothing.edf).items():
        test = tests[index].test if index in tests else None
        rows.append([edf, *((test.df, test.statistic, test.p_value) if test else [np.nan] * 3)])
    return np.array(rows, dtype=float)


def _by_term(found: Estimate, by_penalty: Vector) -> dict[int, float]:
    values = iter(by_penalty.tolist())
    return {i: sum(next(values) for _ in own) for i, own in found.spec.penalties_by_term.items()}
