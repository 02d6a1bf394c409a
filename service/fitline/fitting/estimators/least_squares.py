"""Ordinary and weighted least squares."""

from collections.abc import Sequence

from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.solution import Solution
from fitline.engine.solvers import ols
from fitline.engine.summary import Summary
from fitline.fitting.estimators.estimator import Estimator


class OrdinaryLeastSquares(Estimator):
    inference = frozenset({"least_squares", "degrees_of_freedom", "residual_checks"})
    needs_rows = False  # They only refine the last digits.

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        return ols.solve(factor, rows)
