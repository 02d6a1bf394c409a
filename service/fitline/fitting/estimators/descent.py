"""Least squares by gradient descent. Its theory holds only once the optimum is reached."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from typing import ClassVar

from fitline.contract.options import SOLVERS
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.solution import DescentOptions, Shrinkage, Solution
from fitline.engine.solvers import batch, minibatch, sgd
from fitline.engine.solvers.descent import Schedule, descend
from fitline.engine.solvers.working_rows import WorkingRows
from fitline.engine.summary import Summary
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimators.estimator import Estimator, Theory
from fitline.fitting.estimators.least_squares import OrdinaryLeastSquares


class GradientDescent(Estimator):
    inference = OrdinaryLeastSquares.inference
    holds_rows = True
    schedule: ClassVar[Callable[[WorkingRows, DescentOptions], Schedule]]

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        assert rows is not None
        names = {field.name for field in fields(DescentOptions)}
        given = self.options.model_dump(include=names, exclude_none=True)
        options = DescentOptions(**given, progress=self.progress)
        return descend(factor, rows, options, type(self).schedule)

    def inference_for(self, solution: Solution) -> frozenset[Theory]:
        at_optimum = solution.descent and solution.descent.at_optimum
        return self.inference if at_optimum else self.inference - {"least_squares"}

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        descent, options = solution.descent, self.options
        if descent and not descent.at_optimum:
            cure = "max_epochs" if options.max_epochs else "terms"
            cure = "tolerance" if descent.converged else cure
            tunes_itself = options.learning_rate is None and options.standardize is not False
            yield caveat(
                "loose_tolerance" if descent.converged else "not_converged",
                epochs=descent.epochs,
                excess=descent.excess_loss,
                cure=cure if tunes_itself else "learning_rate",
            )

    def for_folds(self, solution: Solution) -> Estimator | None:
        return self._exact() if "least_squares" in self.inference_for(solution) else None

    def for_append(self, earlier: Shrinkage | None) -> Estimator:
        return self._exact()

    def _exact(self) -> Estimator:
        unused = dict.fromkeys({*SOLVERS[self.options.solver]} - {*SOLVERS["ols"]})
        return OrdinaryLeastSquares(self.options.model_copy(update=unused | {"solver": "ols"}))


class BatchDescent(GradientDescent):
    schedule = batch.schedule


class StochasticDescent(GradientDescent):
    schedule = sgd.schedule


class MiniBatchDescent(GradientDescent):
    schedule = minibatch.schedule
