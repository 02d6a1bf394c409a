"""A fit's warnings. A model stores each as a kind and some facts, and words it when asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from fitline.contract.base import Notice
from fitline.design.gaps import describe_gaps
from fitline.design.plan import describe_left_out
from fitline.design.sentinels import describe_spikes
from fitline.fitting.groups.caveats import WORDINGS as GROUP_WORDINGS
from fitline.tables.warnings import WORDINGS as FILE_WORDINGS
from fitline.wording import count, first_of, listing, quote, quoted, some_rows

ENOUGH_CLUSTERS = 30
FROM_A_LATER_RELEASE = "A later release of Fitline recorded this, and can say what it means."


@dataclass(frozen=True)
class Caveat:
    kind: str  # the warning's code, then "/variant" where a code has several meanings
    facts: dict[str, Any] = field(default_factory=dict)
    wording: str | None = None  # only from format 1, which kept the words and not the facts

    @property
    def code(self) -> str:
        return self.kind.partition("/")[0]

    def notice(self) -> Notice:
        words = WORDINGS.get(self.kind, FROM_A_LATER_RELEASE)
        message = self.wording or (words if isinstance(words, str) else words(**self.facts))
        return Notice(code=self.code, message=message)


def caveat(kind: str, /, **facts: Any) -> Caveat:
    assert kind in WORDINGS, kind
    return Caveat(kind, facts)


def _pooled(columns: Sequence[tuple[str, int]]) -> str:
    entries = (f"{count(total, 'rare level')} of {quote(name)}" for name, total in columns)
    return f"Pooled {listing(entries)} into `(other)`, which also takes any new level."


def _similar(groups: Sequence[tuple[str, list[str]]], total: int) -> str:
    entries = [f"{quoted(levels, 3)} in {quote(name)}" for name, levels in groups]
    return (
        "Levels that differ only in case, spacing or a final stop were kept apart: "
        f"{first_of(entries, total)}. If they mean the same, spell them alike and fit again."
    )


def _stopped_short(epochs: int, excess: float, cure: str) -> str:
    advice = {
        "learning_rate": "omit `learning_rate` and `standardize` so that the solver tunes itself",
        "max_epochs": "raise `max_epochs`",
        "terms": "use less collinear terms",
        "tolerance": "lower `tolerance`",
    }
    return (
        f"After {count(epochs, 'epoch')} the RSS is above the least possible by a share of "
        f"{excess:.3g}, so these are not the least squares coefficients. Standard errors, tests "
        f"and AIC are null. Use the solver `ols`, or {advice[cure]}."
    )


def _needs_earlier_rows(covariance: str | None, metrics: Sequence[str]) -> str:
    lost = [f"`{covariance}` standard errors with their tests and intervals"] if covariance else []
    lost += ["`mae`", "residual tests", "influence", "findings about the errors", "plots of points"]
    lost += [f"`{name}`" for name in metrics]
    return (
        "A model does not keep its rows, so after an append these are null or absent: "
        f"{listing(lost)}. Fit all the rows together to get them."
    )


def _frozen(settings: Sequence[str]) -> str:
    names = {
        "select": "the selected terms",
        "fills": "the medians that fill gaps",
        "pooled": "the pooled levels",
        "terms": "what the terms learnt from the rows",
        "test_size": "the rows held out",
    }
    return f"Kept as the first fit chose them: {listing(names.get(s, f'`{s}`') for s in settings)}."


def _sums_left_out(cause: str, spare: int) -> str:
    could = "since rows could be worked out from them"
    why = {
        "few_rows": f"{could}: there are under {spare} more rows than coefficients",
        "lone_row": f"{could}: a row has a leverage of about 1, as the only row of a level does",
        "small_append": "since the last append's rows could be worked out from them and those of "
        "an earlier export. An earlier export with its sums gives those rows away even now, "
        "through the change in the coefficients",
        "asked": "as was asked",
        "small_group": f"{could}: a group, or what an append added to it, has under {spare} more "
        "rows than coefficients, or a row with a leverage of about 1",
    }.get(cause, "since it is not known whether rows could be worked out from them")
    return (
        f"The export leaves out the sums of the training rows, {why}. It predicts the same. It has "
        "no standard errors, tests, classical intervals, leverage, collinearity or check of "
        "aliased terms, and cannot be appended to or compared. To keep all that, export with "
        "`sums=true`, or save with --sums."
    )


_SCORED = {"test": "the held-out rows", "cv": "the rows in `cv`", "sent": "these rows"}

# Stored models hold these kinds and the names of their facts, so neither may change.
WORDINGS: dict[str, str | Callable[..., str]] = {
    # The rows
    **FILE_WORDINGS,
    "encoding_guessed/unquoted": lambda encoding: (
        f"The text is not UTF-8, and was read as {encoding}. If that is wrong, set `encoding`."
    ),
    "columns_left_out": describe_left_out,
    "rows_dropped": lambda rows, worst, n_columns: (
        f"Dropped {count(rows, 'row')} for missing values in {describe_gaps(worst, n_columns)}."
    ),
    "values_filled": lambda worst, n_columns: (
        f"Filled gaps in {describe_gaps(worst, n_columns)}: numbers with the median, categories "
        "with `(missing)`. Standard errors take filled values as real."
    ),
    "possible_missing_code": describe_spikes,
    "rows_excluded": lambda rows: f"Left out {count(rows, 'row')} named in `exclude_rows`.",
    "zero_weights": lambda rows: f"Removed {count(rows, 'row')} of weight zero.",
    "levels_pooled/counted": _pooled,
    "similar_levels": _similar,
    "rows_ordered": lambda column: (
        f"The rows are not in the order of {quote(column)}, the model's only date, so statistics "
        "that compare neighbours took them in that order. `order_by` names another, and makes "
        "hold-outs and folds follow it too."
    ),
    "rows_out_of_order": lambda column: (
        f"The rows are not in the order of {quote(column)}, and are too many to sort in a streamed "
        "fit. They were checked for serial correlation as they came, which misses any over time."
    ),
    "repeated_times": lambda column: (
        f"The rows look like several series, which share their values of {quote(column)}. In that "
        "order a row's neighbours belong to other series, so serial statistics miss what carries "
        "on within each. For standard errors, name the series in `cluster`."
    ),
    **GROUP_WORDINGS,
    # Scores
    "held_out_levels_averaged": lambda scored, rows: (
        f"The score of {_SCORED[scored]} includes {count(rows, 'row')} with a level that the "
        "training part lacked, predicted as the average level. `min_level_count` pools rare levels."
    ),
    "undefined_metrics/no_rows": lambda scored: (
        f"None of {_SCORED[scored]} could be scored, so their metrics are null."
    ),
    "undefined_metrics/overflow": lambda scored: (
        f"The errors on {_SCORED[scored]} are too large to add up, so some metrics are null."
    ),
    "undefined_metrics/constant": lambda scored: (
        f"The target is the same on all of {_SCORED[scored]}, so their R² is null."
    ),
    "undefined_metrics/no_refit": (
        "`cv_metrics` is null, since the descent stopped short of the optimum."
    ),
    "held_out_rows_skipped": lambda scored, rows: (
        f"The score of {_SCORED[scored]} leaves out {count(rows, 'row')} with a level that the "
        "training part lacked. `min_level_count` pools rare levels."
    ),
    # The design
    "aliased_terms": lambda terms, total: (
        f"No coefficient can be estimated for {first_of([*map(quote, terms)], total)}: on these "
        f"rows, {'it is' if total == 1 else 'each is'} constant or follows from earlier terms, "
        "up to rounding. The other coefficients include that effect."
    ),
    "aliased_terms/absorbed": lambda terms, total: (
        f"No coefficient can be estimated for {first_of([*map(quote, terms)], total)}: on these "
        f"rows, {'it' if total == 1 else 'each'} follows from the absorbed effects or from earlier "
        "terms, as what never changes within a level does. Those include its effect."
    ),
    "singletons_dropped": lambda rows: (
        f"Dropped {count(rows, 'singleton')}: a row that is the only one of its level says nothing "
        "about the slopes. Its level still gets the effect that fits it exactly."
    ),
    "disconnected_sets": lambda factors: (
        f"The levels of {listing(f'{quote(name)} ({n:,} sets)' for name, n in factors)} fall into "
        "sets that no row connects. The slopes hold, but effects compare only within a set, and a "
        "row that mixes sets cannot be predicted."
    ),
    "constant_target/absorbed": (
        "The absorbed effects give the target exactly, and leave the terms nothing to explain: "
        "`within_r2`, F, t, p and AIC are null."
    ),
    "no_residual_df": (
        "There are as many coefficients as rows, so the fit passes through every row whatever "
        "the truth is. Standard errors, tests, intervals and AIC are null. Send more rows."
    ),
    "constant_target": (
        "The target never varies, so nothing can be explained: R², F, t, p and AIC are null."
    ),
    "exact_fit": (
        "The terms give the target exactly, up to rounding. The errors are 0, so t, p, F and "
        "AIC are null. If that is a surprise, a feature may be computed from the target."
    ),
    "uncentred_r2": (
        "Without an intercept, TSS and R² are uncentred: measured from zero, not from the "
        "mean. R² is then usually higher, and cannot be set beside one with an intercept."
    ),
    "post_selection_inference": (
        "The terms were chosen on these same rows, so p-values and intervals look surer than "
        "they are, and the coefficients take in the effects of correlated terms that were "
        "dropped. Confirm them on fresh rows."
    ),
    "selection_costs_accuracy": lambda terms, total, r2, rmse: (
        f"`select: vif` dropped {first_of([*map(quote, terms)], total)} without looking at the "
        f"target. That took R² from {r2[0]:.3f} to {r2[1]:.3f}, and the RMSE to expect on new rows "
        f"from {rmse[0]:.4g} to {rmse[1]:.4g}. To predict, remove `select`."
    ),
    "post_selection_inference/auto": (
        "`auto` chose the terms on these same rows, so p-values and confidence intervals look "
        "surer than they are, and `metrics` better. `auto.chosen` is the error to expect."
    ),
    "undefined_metrics/auto": (
        "Errors in `auto` are null: there are too few rows, clusters or times to hold any out."
    ),
    "too_few_rows_to_search": lambda least: (
        f"`auto` kept the plain model. To judge a change it needs {least} rows, and with "
        "`cluster` or `order_by` at least two groups or times."
    ),
    "search_did_not_help/undone": lambda rmse=None, deviance=None: (
        "`auto` kept the plain model. The search found changes, but on rows that it never saw its "
        f"models did worse{'' if rmse is None else f', with an RMSE of {rmse:.4g}'}"
        f"{'' if deviance is None else f', with a mean deviance of {deviance:.4g}'}."
    ),
    "separation_shrunk": (
        "On some rows the features tell the outcome without error (separation), so `auto` used a "
        "ridge penalty to keep the coefficients finite. If a feature gives the outcome away, "
        "leave it out."
    ),
    "search_did_not_help/kept": (
        "`auto.chosen` is above `auto.baseline`, because of a few large errors. The changes were "
        "kept since the mean absolute error is lower. Look for outliers."
    ),
    "cv_on_sample": lambda rows: (
        f"`cv_metrics` repeats the search in each fold, on a sample of {count(rows, 'row')}."
    ),
    # The estimator
    "not_converged": _stopped_short,
    "loose_tolerance": _stopped_short,
    "no_inference": lambda solver: (
        f"Least squares theory does not hold for `{solver}`, so standard errors, tests, confidence "
        "intervals and AIC are null. Judge the model by `cv` or `test_size`."
    ),
    "no_classical_inference": lambda solver: (
        f"`{solver}` biases the coefficients on purpose, so classical standard errors, tests, "
        "confidence intervals, degrees of freedom and AIC do not hold, and are null. "
        "Judge the model by `cv` or `test_size`."
    ),
    "no_classical_inference/smooths": (
        "`ridge` biases the coefficients on purpose, so their standard errors, all tests and AIC "
        "are null. Judge the model by `cv` or `test_size`."
    ),
    "approximate_inference": (
        "With s() terms, errors, tests, intervals and AIC are approximate: they take the amount "
        "of smoothing as known, though these rows chose it."
    ),
    "fewer_components": lambda asked, used: (
        f"`n_components` asked for {asked}, but these rows hold only {used} that add anything. "
        "All of those were used."
    ),
    # A family
    "not_counts/binomial": (
        "The target holds shares, but `weights` does not give their trials. The errors take each "
        "share for a single trial, and AIC is null. Send the trials, or use `covariance: hc1`."
    ),
    "not_counts/poisson": (
        "The target holds fractions, so AIC is null, and classical errors hold only if it is a "
        "count divided by its `weights`. Otherwise use `covariance: hc1`."
    ),
    "no_residual_df/known_variance": (
        "There are as many coefficients as rows, so the fit passes through every row whatever "
        "the truth is. Its errors are classical, and rest on the family's variance alone."
    ),
    "constant_target/known_variance": "The target never varies, so R² is null.",
    "undefined_metrics/one_outcome": lambda scored: (
        f"AUC is null, since {_SCORED[scored]} all have the same outcome."
    ),
    "undefined_metrics/fold_failed": lambda why: (
        f"`cv_metrics` is null, since a fold could not be fitted. {why}"
    ),
    "no_residual_checks/family": lambda family: (
        f"The tests of normal, even and independent errors do not hold for `family: {family}`, "
        "and are null. Residuals are Pearson's."
    ),
    "rows_set_aside": lambda rows, total, n: (
        f"Set aside {total:,} of {count(n, 'row')} as outliers: row{'s' * (total > 1)} "
        f"{first_of(rows, total)}. The checks and the plots of points leave them out. Metrics "
        "count every row, held out or not, so outliers dominate RMSE and R²."
    ),
    "exact_majority": lambda rows, n: (
        f"{rows:,} of {count(n, 'row')} lie exactly on the fit, so every other row counts as an "
        "outlier, however near. Standard errors, tests and intervals are null. If the target is a "
        "count, a score or mostly zero, use `ols` or a `family`."
    ),
    "robust_not_converged": (
        "The robust fit did not settle on one best answer, so standard errors and tests are null. "
        "Use fewer terms, pool rare levels with `min_level_count`, or try another `seed`."
    ),
    "unsupported_coefficients": (
        "Some coefficients rest on rows that the fit passes through exactly, as when one row of a "
        "level is left. Their standard errors are null. Pool rare levels with `min_level_count`."
    ),
    "few_rows_for_robust": lambda wanted: (
        f"With under {wanted} rows for each coefficient, `solver: robust` may set sound rows "
        "aside, and its standard errors tend to be too small."
    ),
    "undefined_statistic/robust_rows": (
        "`studentized_residual` and `cooks_distance` measure a row's pull on least squares, and "
        "are null. `robustness_weight` says what this fit makes of each row."
    ),
    # The covariance
    "full_leverage": lambda rows: (
        f"The fit passes exactly through {some_rows(rows)} (leverage 1), as it does when a level "
        "holds a single row. Robust errors cannot be estimated for what depends on such a row, "
        "and are null. Pool rare levels with `min_level_count`."
    ),
    "singular_covariance": (
        "The robust covariance is singular, as when there are no more clusters than "
        "coefficients, or clusters have coefficients of their own. Errors of terms that vary "
        "only between clusters, the intercept included, are then too small or null. Those of "
        "terms that vary within clusters still hold."
    ),
    "covariance_repaired": (
        "Clustering two ways gave some mix of the terms a negative variance, as it can with few "
        "clusters or with terms for them. That variance was set to zero, as in fixest, so the "
        "errors are rough. Compare them with those clustered one way."
    ),
    "few_clusters": lambda clusters: (
        f"With only {clusters} clusters, clustered errors tend to be too small. "
        f"They need about {ENOUGH_CLUSTERS} or more."
    ),
    "undefined_statistic/no_slopes": "F is null, since the model has no slopes to test.",
    "undefined_statistic/robust_f": (
        "F is null, since the robust covariance cannot judge all the slopes at once."
    ),
    "undefined_statistic/aicc": "AICc is null, since it needs 3 residual degrees of freedom.",
    # An append
    "needs_earlier_rows": _needs_earlier_rows,
    "settings_frozen": _frozen,
    "approximate_mean": (
        "`scale: original_mean` needs every residual. The earlier rows' were estimated from "
        "their mean and variance, so it is near what one fit of all the rows gives, but not equal."
    ),
    "intervals_carried_over": (
        "Calibrated intervals keep the shape that the earlier rows gave them. The new rows' "
        "errors count towards their width, by their share of the rows."
    ),
    "intervals_recalibrated": (
        "Prediction intervals were calibrated again on the new rows, which are most of the rows."
    ),
    "solver_changed": "Descent needs all the rows, so `ols` found the exact optimum.",
    "reduced_precision": lambda digits: (
        "The terms are ill-conditioned, and refinement needs the earlier rows. Expect about "
        f"{digits} correct digits in the coefficients, or a few more. "
        "One fit on all the rows has about 13."
    ),
    # The diagnostics
    "too_few_rows_to_check": lambda df: (
        "The residuals were not checked for curvature, uneven spread, serial correlation or "
        f"shape. That takes 8 rows for up to three coefficients, and {df} more rows than "
        "coefficients for a large model."
    ),
    "no_residual_checks": lambda solver: (
        f"Leverage, influence and the tests of the residuals do not hold for `{solver}`, "
        "and are null or empty."
    ),
    "undefined_statistic/vif": (
        "A VIF or the condition number is null where it has no finite value: for an aliased "
        "term, with no terms, or with more terms than rows."
    ),
    "undefined_statistic/tests": lambda tests: (
        f"{listing(f'`{name}`' for name in tests)} cannot be computed here. Each needs spare rows "
        "and residuals and fitted values that vary, and `reset` needs a least squares fit."
    ),
    "undefined_statistic/studentized": (
        "A studentized residual is null where the other rows fit exactly."
    ),
    "approximate_quantiles": lambda rows: (
        f"The residuals' quartiles come from an even sample of {rows:,}."
    ),
    "sums_left_out": _sums_left_out,
    "rows_not_kept": (
        "This model keeps no row-level values, so `influence` is empty. "
        "Send the rows to POST /diagnostics for theirs."
    ),
}
