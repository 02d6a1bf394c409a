"""The estimator for a design with `s()` terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fitline.design.spec import DesignSpec
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor, factorise
from fitline.engine.penalties import unpenalised
from fitline.engine.solution import Solution
from fitline.engine.solvers import penalised
from fitline.engine.summary import Summary
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimators.estimator import Estimator


@dataclass(frozen=True)
class PenalisedLeastSquares(Estimator):
    spec: DesignSpec = field(kw_only=True)

    inference = frozenset({"posterior", "degrees_of_freedom", "residual_checks"})
    shrinks = True
    needs_rows = False

    def factorise(self, summary: Summary, intercept: bool) -> Factor:
        """Of the plain columns alone, since only a penalty tells the others apart."""
        plain = unpenalised(summary.n_columns, self.spec.penalties)
        return factorise(summary, intercept, plain.tolist(), rough=True)

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        ridge, alpha = self.options.solver == "ridge", self.options.alpha
        return penalised.solve(factor.summary, self.spec.penalties, ridge=ridge, alpha=alpha)

    def rows_needed(self, width: int) -> int:
        """One for each coefficient that no penalty holds, such as a curve's straight line."""
        if self.options.solver == "ridge":
            return 0
        return width - sum(len(one.columns) - int(one.is_free.sum()) for one in self.spec.penalties)

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        yield caveat("approximate_inference")


@dataclass(frozen=True)
class PenalisedRidge(PenalisedLeastSquares):
    """Its fitted values have intervals, but a shrunken coefficient has no test."""

    inference = frozenset({"posterior", "residual_checks"})

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        yield caveat("no_classical_inference/smooths")
