"""Says why each value of a fit is null, or needs care."""

from collections.abc import Iterator

from fitline.contract.base import Notice
from fitline.contract.metrics import Metrics
from fitline.contract.options import COMPONENT_SOLVERS, FitOptions
from fitline.engine.inference.covariance import Covariance
from fitline.engine.inference.robust import Clustered
from fitline.operations.estimation import Estimate
from fitline.operations.examination import Evidence
from fitline.operations.statistics import unestimated
from fitline.wording import count, quoted, some_rows

_ENOUGH_CLUSTERS = 30
# The warnings that also explain nulls in `/metrics`.
METRIC_CODES = frozenset(
    {
        "constant_target",
        "exact_fit",
        "no_residual_df",
        "uncentred_r2",
        "not_converged",
        "loose_tolerance",
        "no_classical_inference",
        "post_selection_inference",
        "undefined_statistic",
        "needs_earlier_rows",
    }
)


def fit_warnings(
    found: Estimate,
    evidence: Evidence | None,
    covariance: Covariance | None,
    metrics: Metrics,
    options: FitOptions,
) -> list[Notice]:
    messages = [
        *_about_the_design(found),
        *_about_the_solver(found, options),
        *_about_the_errors(found, evidence, covariance, metrics),
    ]
    return [Notice(code=code, message=message) for code, message in messages]


def _about_the_design(found: Estimate) -> Iterator[tuple[str, str]]:
    factor, solution = found.factor, found.solution
    if aliased := [found.spec.column_names[column] for column in unestimated(found)]:
        yield (
            "aliased_terms",
            f"No coefficient can be estimated for {quoted(aliased, 20)}: on these rows, "
            f"{'it is' if len(aliased) == 1 else 'each is'} constant or follows from earlier "
            "terms, up to rounding. The other coefficients include that effect.",
        )
    if solution.shrinkage is None and factor.df_resid == 0:
        yield (
            "no_residual_df",
            "There are as many coefficients as rows, so the fit passes through every row whatever "
            "the truth is. Standard errors, tests, intervals and AIC are null. Send more rows.",
        )
    if factor.tss == 0:
        yield (
            "constant_target",
            "The target never varies, so nothing can be explained: R², F, t, p and AIC are null.",
        )
    elif solution.rss == 0 and (factor.df_resid > 0 or solution.shrinkage):
        yield (
            "exact_fit",
            "The terms give the target exactly, up to rounding. The errors are 0, so t, p, F and "
            "AIC are null. If that is a surprise, a feature may be computed from the target.",
        )
    if not factor.intercept:
        yield (
            "uncentred_r2",
            "Without an intercept, TSS and R² are uncentred: measured from zero, not from the "
            "mean. R² is then usually higher, and cannot be set beside one with an intercept.",
        )


def _about_the_solver(found: Estimate, options: FitOptions) -> Iterator[tuple[str, str]]:
    descent, shrinkage = found.solution.descent, found.solution.shrinkage
    if descent and not descent.at_optimum:
        tuned = options.learning_rate is None and options.standardize is not False
        cause = "omit `learning_rate` and `standardize` so that the solver tunes itself"
        if tuned:
            cause = "raise `max_epochs`" if options.max_epochs else "use less collinear terms"
            cause = "lower `tolerance`" if descent.converged else cause
        yield (
            "loose_tolerance" if descent.converged else "not_converged",
            f"After {count(descent.epochs, 'epoch')} the RSS is above the least possible by a "
            f"share of {descent.excess_loss:.3g}, so these are not the least squares coefficients. "
            f"Standard errors, tests and AIC are null. Use the solver `ols`, or {cause}.",
        )
    if shrinkage:
        yield (
            "no_classical_inference",
            f"`{options.solver}` biases the coefficients on purpose, so classical standard errors, "
            "tests, intervals, degrees of freedom and AIC do not hold, and are null. "
            "Judge the model by `cv` or `test_size`.",
        )
        asked = options.n_components
        if options.solver in COMPONENT_SOLVERS and asked and shrinkage.strength < asked:
            yield (
                "fewer_components",
                f"`n_components` asked for {asked}, but these rows hold only "
                f"{shrinkage.strength:.0f} that add anything. All of those were used.",
            )
    if found.search and (options.select != "vif" or len(found.search.steps) > 1):
        yield (
            "post_selection_inference",
            "The terms were chosen on these same rows, so p-values and intervals look surer than "
            "they are, and the coefficients take in the effects of correlated terms that were "
            "dropped. Confirm them on fresh rows.",
        )


def _about_the_errors(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None, metrics: Metrics
) -> Iterator[tuple[str, str]]:
    sandwich = evidence.sandwich if evidence else None
    if sandwich and sandwich.blind_rows:
        yield (
            "full_leverage",
            f"The fit passes exactly through {some_rows(sandwich.blind_rows)} (leverage 1), as it "
            "does when a level holds a single row. Robust errors cannot be estimated for what "
            "depends on such a row, and are null. Pool rare levels with `min_level_count`.",
        )
    if sandwich and sandwich.is_singular:
        yield (
            "singular_covariance",
            "The robust covariance is singular, as when there are no more clusters than "
            "coefficients, or clusters have coefficients of their own. Errors of terms that vary "
            "only between clusters, the intercept included, are then too small or null. Those of "
            "terms that vary within clusters still hold.",
        )
    if isinstance(sandwich, Clustered) and covariance and covariance.df + 1 < _ENOUGH_CLUSTERS:
        yield (
            "few_clusters",
            f"With only {covariance.df + 1} clusters, clustered errors tend to be too small. "
            f"They need about {_ENOUGH_CLUSTERS} or more.",
        )
    if covariance and found.solution.rss > 0 and metrics.f_statistic is None:
        reason = "the model has no slopes to test"
        if metrics.df_model:
            reason = "the robust covariance cannot judge all the slopes at once"
        yield "undefined_statistic", f"F is null, since {reason}."
    if metrics.aic is not None and metrics.aicc is None:
        yield "undefined_statistic", "AICc is null, since it needs 3 residual degrees of freedom."
