"""The estimators of a `family`: by maximum likelihood, shrunk, or with `s()` terms."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.design.response import never_varies
from fitline.design.spec import DesignSpec
from fitline.engine.blocks import RowSource
from fitline.engine.factor import Factor
from fitline.engine.families import irls, tuning
from fitline.engine.families.family import FAMILIES, Family
from fitline.engine.families.irls import Iterate, NoOptimumError, Problem, Step
from fitline.engine.families.sample import HeldRows, draw_rows, stride_for
from fitline.engine.families.steps import PlainStep, ShrunkStep, SmoothStep
from fitline.engine.families.working import Working
from fitline.engine.solution import Line, Shrinkage, Solution
from fitline.engine.summary import Summary, summarise
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimators.estimator import Estimator, Theory
from fitline.fitting.estimators.least_squares import OrdinaryLeastSquares
from fitline.fitting.estimators.penalised import PenalisedLeastSquares
from fitline.fitting.estimators.shrinkage import ShrinkageEstimator
from fitline.fitting.separation import no_optimum

# Up to this many cells, another pass costs too little to stop short of the last digits.
_SMALL_CELLS = 250_000
# The last step is taken, and squares the error of the coefficients. Standard errors rest on the
# weights before it, so the coarse tolerance leaves them about six digits.
_FINE, _COARSE, _ROUGH = 1e-11, 1e-5, 1e-2
# A start from a sample pays once the rows are this many times as many.
_WORTH_A_SAMPLE = 4
_SAMPLE_STEPS = 12


@dataclass(frozen=True)
class MaximumLikelihood(Estimator):
    """Stands in for `base`, the estimator that the same request has without a family."""

    base: Estimator = field(kw_only=True)
    spec: DesignSpec = field(kw_only=True)

    @property
    def family(self) -> Family:
        return FAMILIES[self.spec.family]

    def rows_needed(self, width: int) -> int:
        return self.base.rows_needed(width)

    def factorise(self, summary: Summary, intercept: bool) -> Factor:
        return self.base.factorise(summary, intercept)

    def inference_for(self, solution: Solution) -> frozenset[Theory]:
        own = self.base.inference - {"residual_checks", "least_squares"}
        return own | {"likelihood"} if isinstance(self.base, OrdinaryLeastSquares) else own

    def caveats(self, solution: Solution) -> Iterator[Caveat]:
        return self.base.caveats(solution)

    def for_append(self, earlier: Shrinkage | None) -> Estimator:
        raise InvalidError(
            "not_appendable",
            f"`family: {self.family.name}` weighs every row afresh by the coefficients, and a "
            "model does not keep its rows. Fit the earlier rows and these together.",
        )

    def step(self, plain: Summary) -> Step:
        return PlainStep(plain, self.spec.intercept)

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        assert isinstance(rows, DesignRows)
        problem = self.problem(factor, rows)
        is_small = factor.summary.n * factor.size <= _SMALL_CELLS
        start, step = self._start(problem, rows.spec), self.step(problem.plain)
        try:
            optimum = irls.maximise(problem, step, _FINE if is_small else _COARSE, start)
        except NoOptimumError as error:
            raise no_optimum(error, problem, rows.spec, self.options) from None
        solution = optimum.solution
        if self.family.has_dispersion:  # The steps used Newton's weights, and errors use Fisher's.
            expected = replace(problem.at(solution.line, expected=True), settled=True)
            solution = replace(step(expected) or solution, line=solution.line)
        rounding = (
            1e-27 * optimum.working.summary.sizes[-1] ** 2 + 1e-27 * factor.summary.weight_sum
        )
        rss = solution.rss if solution.rss > rounding else 0.0
        return replace(solution, rss=rss, reweighting=Working(self.family, solution.line))

    def problem(self, factor: Factor, rows: RowSource) -> Problem:
        plain = factor.summary
        problem = Problem(
            self.family, rows, plain, np.append(plain.shift[:-1], 0.0), factor.intercept
        )
        mean = round(float(plain.means[-1]), 13) if factor.tss == 0 else float(plain.means[-1])
        if not self.family.has_dispersion and not tuning.has_optimum(problem, mean):
            outcome = f'"{self.spec.outcomes[int(mean)]}"' if self.spec.outcomes else f"{mean:g}"
            raise never_varies(self.spec.target, outcome)
        if factor.intercept:
            problem.shift[-1] = np.rint(self.family.link(plain.means[-1:]))[0]
        return problem

    def _start(self, problem: Problem, spec: DesignSpec) -> tuple[Line, Iterate] | None:
        """The fit to a sample, unless the other rows lie far from it."""
        stride = stride_for(problem.plain.n, len(spec.dense_recipes))
        if stride < _WORTH_A_SAMPLE:
            return None
        rows = HeldRows(draw_rows(problem.rows, stride))
        if len(rows.block.y) < 10 * problem.plain.n_columns:
            return None
        part = replace(problem, rows=rows, plain=summarise(rows))
        with suppress(NoOptimumError):
            found = irls.maximise(part, self.step(part.plain), _ROUGH, most_steps=_SAMPLE_STEPS)
            first = problem.at(found.solution.line)
            expected = found.working.deviance * problem.plain.weight_sum / part.plain.weight_sum
            if first.deviance <= 2 * expected:
                return found.solution.line, first
        return None


@dataclass(frozen=True)
class SmoothLikelihood(MaximumLikelihood):
    shrinks = True

    def step(self, plain: Summary) -> Step:
        ridge, alpha = self.options.solver == "ridge", self.options.alpha
        return SmoothStep(plain, self.spec.penalties, self.family, ridge, alpha)


@dataclass(frozen=True)
class ShrunkLikelihood(MaximumLikelihood):
    base: ShrinkageEstimator = field(kw_only=True)

    shrinks = True

    @property
    def tunes(self) -> bool:
        return self.options.alpha is None

    def step(self, plain: Summary, alpha: float | None = None) -> ShrunkStep:
        options, base = self.options, self.base
        ratio = base.l1_ratio if options.l1_ratio is None else options.l1_ratio
        alpha = (options.alpha or 0.0) if alpha is None else alpha
        standardize = options.standardize is not False
        return ShrunkStep(plain, self.spec.intercept, standardize, base.shrinker, ratio, alpha)

    def solve(self, factor: Factor, rows: RowSource | None, folds: Sequence[Summary]) -> Solution:
        if not self.tunes:
            return super().solve(factor, rows, folds)
        assert rows is not None
        whole = self.problem(factor, rows)
        sample = draw_rows(rows, stride_for(whole.plain.n, len(self.spec.dense_recipes)))
        curve = tuning.tune(whole, sample, self.step, self.options.order_by is not None)
        if curve is None:
            raise InvalidError(
                "too_few_rows",
                "`alpha` cannot be chosen by cross-validation, since no fold leaves rows that "
                "can be fitted. Give `alpha`, or send more rows.",
            )
        options = self.options.model_copy(update={"alpha": curve.best})
        solution = replace(self, options=options).solve(factor, rows, folds)
        assert solution.shrinkage is not None
        return replace(solution, shrinkage=replace(solution.shrinkage, tuning=curve))


def under_family(base: Estimator, spec: DesignSpec) -> Estimator:
    options, progress = base.options, base.progress
    if isinstance(base, ShrinkageEstimator):
        return ShrunkLikelihood(options, progress, base=base, spec=spec)
    kind = SmoothLikelihood if isinstance(base, PenalisedLeastSquares) else MaximumLikelihood
    return kind(options, progress, base=base, spec=spec)
