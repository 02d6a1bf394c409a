"""Finds the coefficients: selects terms, and runs the estimator."""

from collections.abc import Sequence
from dataclasses import dataclass

from fitline.design.spec import DesignSpec
from fitline.engine.factor import Factor, factorise
from fitline.engine.residuals import InfluenceScale
from fitline.engine.selection import Search, select
from fitline.engine.solution import Solution
from fitline.engine.summary import Summary
from fitline.engine.terms import columns_of
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimators.estimator import Estimator, Theory

DEFAULT_MAX_VIF = 5.0


@dataclass(frozen=True)
class Estimate:
    estimator: Estimator
    spec: DesignSpec  # with only the selected terms
    summary: Summary
    factor: Factor
    solution: Solution
    full_spec: DesignSpec
    search: Search | None

    def holds(self, theory: Theory) -> bool:
        return theory in self.estimator.inference_for(self.solution)

    @property
    def influence(self) -> InfluenceScale:
        """`df_resid` is 0 where residual checks do not hold, which makes all influence null."""
        shrinkage = self.solution.shrinkage
        parameters = shrinkage.effective_df if shrinkage else float(self.factor.rank)
        df_resid = self.summary.n - parameters if self.holds("residual_checks") else 0.0
        return InfluenceScale(self.solution.rss, parameters, df_resid)


def estimate(
    estimator: Estimator,
    spec: DesignSpec,
    summary: Summary,
    rows: DesignRows | None,
    folds: Sequence[Summary] = (),
) -> Estimate:
    full_spec, search, options = spec, None, estimator.options
    if options.select is not None:
        max_vif = options.max_vif or DEFAULT_MAX_VIF
        search = select(summary, spec.intercept, spec.engine_terms, options.select, max_vif)
        summary = summary.subset(columns_of([spec.engine_terms[index] for index in search.kept]))
        spec = spec.keeping(search.kept)
        summary = unshifted_where_wide(summary, spec)
    factor = factorise(summary, spec.intercept)
    solution = estimator.solve(factor, rows.under(spec) if rows else None, folds)
    return Estimate(estimator, spec, summary, factor, solution, full_spec, search)


def unshifted_where_wide(summary: Summary, spec: DesignSpec) -> Summary:
    """A wide category's columns must have no shift, but another spec may have given them one."""
    if spec.wide is None:
        return summary
    shift = summary.shift.copy()
    shift[spec.wide.start : spec.wide.start + spec.wide.width] = 0.0
    return summary.shifted_to(shift)
