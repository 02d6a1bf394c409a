"""What solves the working rows: least squares, a shrinking solver, or the smooths' penalties."""

from collections.abc import Sequence

import numpy as np

from fitline.engine.factor import factorise
from fitline.engine.families.family import Family
from fitline.engine.families.irls import Iterate
from fitline.engine.penalties import Penalty
from fitline.engine.solution import Line, Solution
from fitline.engine.solvers import penalised
from fitline.engine.solvers.shrinking import Shrinker, Standardised
from fitline.engine.summary import Summary


class PlainStep:
    """Aliasing is judged once, on the rows as they are."""

    def __init__(self, plain: Summary, intercept: bool, columns: Sequence[int] | None = None):
        factor = factorise(plain, intercept, columns)
        whole = factor.rank == plain.n_columns + intercept
        self.columns = None if whole else (factor.kept[factor.kept > 0] - 1).tolist()
        self.intercept = intercept

    def __call__(self, here: Iterate) -> Solution | None:
        factor = factorise(here.summary, self.intercept, self.columns)
        if len(factor.aliased) or not np.isfinite(theta := factor.solve()).all():
            return None
        return Solution(Line.of(factor.summary.shift, theta), factor.least_rss, factor.inverse)


class ShrunkStep:
    """Minimises deviance / 2Σw + penalty, on columns standardised by the rows' own weights."""

    def __init__(
        self,
        plain: Summary,
        intercept: bool,
        standardize: bool,
        shrinker: type[Shrinker],
        l1_ratio: float | None,
        alpha: float,
    ) -> None:
        self.plain, self.intercept, self.standardize = plain, intercept, standardize
        self.shrinker, self.l1_ratio, self.alpha = shrinker, l1_ratio, alpha

    def fits(self, working: Summary) -> Shrinker:
        data = Standardised(working, self.intercept, self.standardize, self.plain)
        return self.shrinker(data, self.l1_ratio)

    def __call__(self, here: Iterate) -> Solution:
        return self.fits(here.summary).solve(self.alpha)


class SmoothStep:
    """REML chooses the strengths afresh for each step's working rows, as in mgcv's `bam`, until
    the steps have settled."""

    def __init__(
        self,
        plain: Summary,
        penalties: Sequence[Penalty],
        family: Family,
        ridge: bool,
        alpha: float | None,
    ) -> None:
        self.penalties, self.family = penalties, family
        self.ridge, self.alpha = ridge, alpha
        self.tuning = penalised.Tuning(plain, variance=1.0)
        self.df_resid, self.rank = float(plain.n), 0

    def __call__(self, here: Iterate) -> Solution | None:
        self.tuning.frozen = here.settled
        # A gamma's first working rows are the targets' logs, and have no deviance yet.
        unit = self.tuning.plain.weight_sum / here.summary.n
        mean = here.deviance / self.df_resid / unit if self.rank else 0.0
        if self.family.has_dispersion:
            self.tuning.variance = unit * self.family.likeliest_dispersion(mean) or None
        solution = penalised.solve(
            here.summary, self.penalties, ridge=self.ridge, alpha=self.alpha, tuning=self.tuning
        )
        if solution.hat.shape[1] < self.rank:
            return None
        self.rank = solution.hat.shape[1]
        self.df_resid = max(1.0, here.summary.n - (solution.effective_df or 0.0))
        return solution
