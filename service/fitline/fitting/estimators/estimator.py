"""What an estimator does, and declares. Nothing holds for one until it says so."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from fitline.contract.options import FitOptions
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor, factorise
from fitline.engine.solution import Progress, Shrinkage, Solution
from fitline.engine.summary import Summary
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat

# least_squares: standard errors, t and F tests, intervals, ANOVA, RESET, the likelihood and AIC.
# degrees_of_freedom: a whole one for each coefficient, so RSE, adjusted R² and `multicollinearity`.
# residual_checks: leverage and influence by `Solution.hat`, and tests and findings of the errors.
# posterior: the Bayesian covariance of a penalised fit, by `Solution.hat`, and so intervals.
# likelihood: standard errors, Wald tests, intervals and AIC of a family's maximum likelihood.
Theory = Literal[
    "least_squares", "likelihood", "posterior", "degrees_of_freedom", "residual_checks"
]


@dataclass(frozen=True)
class Estimator(ABC):
    options: FitOptions
    progress: Progress | None = None

    inference: ClassVar[frozenset[Theory]] = frozenset()
    # It shares a coefficient among collinear columns, and so takes more terms than rows.
    shrinks: ClassVar[bool] = False
    # False if the summary is enough. Then folds are refitted without the rows, and it appends.
    needs_rows: ClassVar[bool] = True
    # It holds every row in memory at once, and so cannot stream.
    holds_rows: ClassVar[bool] = False

    @property
    def tunes(self) -> bool:
        """Whether `solve` needs `folds`."""
        return False

    def rows_needed(self, width: int) -> int:
        """For a model of so many coefficients."""
        return 0 if self.shrinks else width

    def factorise(self, summary: Summary, intercept: bool) -> Factor:
        return factorise(summary, intercept)

    @abstractmethod
    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        """`rows` may be None, unless it `needs_rows`."""

    def refit(self, summary: Summary, intercept: bool, folds: Sequence[Summary] = ()) -> Solution:
        """The solution alone, for one that does not need the rows."""
        return self.solve(self.factorise(summary, intercept), None, folds)

    def inference_for(self, solution: Solution) -> frozenset[Theory]:
        return self.inference

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        if "least_squares" not in self.inference:
            yield caveat("no_inference", solver=self.options.solver)

    def for_folds(self, solution: Solution) -> "Estimator | None":
        """What fits each fold of `cv`; None if nothing would stand for this solution."""
        return self

    def for_append(self, earlier: Shrinkage | None) -> "Estimator":
        """What continues a model from its summary alone."""
        if self.needs_rows:
            raise InvalidError(
                "not_appendable",
                f"`solver: {self.options.solver}` needs all the rows, and a model does not keep "
                "them. Fit the earlier rows and these together.",
            )
        return self
