"""Approximate tests that a penalised term is zero, after Wood (2013)."""

import math
from collections.abc import Sequence

import numpy as np

from fitline.engine.inference.anova import TermTest
from fitline.engine.inference.covariance import Covariance
from fitline.engine.linalg import sum_of_squares, triangularise
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary

# Flexibility this far past a whole number does not earn another degree of freedom.
_SLACK = 0.05


def smooth_test(
    summary: Summary,
    solution: Solution,
    covariance: Covariance,
    columns: Sequence[int],
    flexibility: float,
) -> TermTest:
    """A Wald test of the term's values on the rows, along only the directions that its penalty
    leaves most free. The others are held near zero, and would dilute the test."""
    positions, theta = np.add(columns, 1), solution.line.theta
    values = triangularise(summary.r[1:, positions])
    spread = values @ solution.hat[positions]
    variances, directions = np.linalg.eigh(spread @ spread.T)
    real = int((variances > 1e-12 * variances.max(initial=0.0)).sum())
    rank = min(real, max(1, math.ceil(flexibility - _SLACK)))
    if rank == 0:
        return TermTest(0, None, None)
    combinations = np.zeros((rank, len(theta)))
    combinations[:, positions] = (directions[:, -rank:] / np.sqrt(variances[-rank:])).T @ values
    effects = combinations @ theta
    test = covariance.of(combinations).wald(effects, range(rank))
    return TermTest(rank, sum_of_squares(effects), test)
