"""Estimators that bias the coefficients, by a strength that is given or cross-validated."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.solution import Shrinkage, Solution
from fitline.engine.solvers.components import PartialLeastSquares, PrincipalComponents
from fitline.engine.solvers.elastic_net import ElasticNet
from fitline.engine.solvers.ridge import Ridge
from fitline.engine.solvers.shrinking import Shrinker, Standardised
from fitline.engine.summary import Summary
from fitline.engine.validation import tune
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimators.estimator import Estimator


class ShrinkageEstimator(Estimator):
    inference = frozenset({"residual_checks"})
    shrinks = True
    needs_rows = False
    shrinker: ClassVar[type[Shrinker]]
    l1_ratio: ClassVar[float | None] = None  # unless the options give one

    @property
    def strength(self) -> float | None:
        return self.options.n_components or self.options.alpha

    @property
    def tunes(self) -> bool:
        return self.strength is None

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        return self.refit(factor.summary, factor.intercept, folds)

    def refit(self, summary: Summary, intercept: bool, folds: Sequence[Summary] = ()) -> Solution:
        options = self.options
        ratio = self.l1_ratio if options.l1_ratio is None else options.l1_ratio

        def fits(part: Summary) -> Shrinker:
            data = Standardised(part, intercept, options.standardize is not False)
            return self.shrinker(data, ratio)

        whole = fits(summary)
        if self.strength is not None:
            return whole.solve(self.strength)
        curve = tune(whole, folds, fits, forward=options.order_by is not None)
        solution = whole.solve(curve.best)
        assert solution.shrinkage is not None
        return replace(solution, shrinkage=replace(solution.shrinkage, tuning=curve))

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        yield caveat("no_classical_inference", solver=self.options.solver)
        asked, shrinkage = self.options.n_components, solution.shrinkage
        if asked and shrinkage and shrinkage.strength < asked:
            yield caveat("fewer_components", asked=asked, used=int(shrinkage.strength))

    def for_append(self, earlier: Shrinkage | None) -> Estimator:
        if earlier is None:
            raise InvalidError("invalid_model", "The model lacks its `shrinkage`. Fit it again.")
        strength = earlier.strength if earlier.parameter == "alpha" else int(earlier.strength) or 1
        return replace(self, options=self.options.model_copy(update={earlier.parameter: strength}))


class RidgeRegression(ShrinkageEstimator):
    shrinker, l1_ratio = Ridge, 0.0


class LassoRegression(ShrinkageEstimator):
    shrinker, l1_ratio = ElasticNet, 1.0


class ElasticNetRegression(ShrinkageEstimator):
    shrinker, l1_ratio = ElasticNet, 0.5


class PrincipalComponentRegression(ShrinkageEstimator):
    shrinker = PrincipalComponents


class PartialLeastSquaresRegression(ShrinkageEstimator):
    shrinker = PartialLeastSquares
