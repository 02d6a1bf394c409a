"""The contract's answers about groups: of all together, and of each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from fitline.contract.base import Notice
from fitline.contract.diagnostics import Finding
from fitline.contract.fit import Coefficient, FitSummary
from fitline.contract.groups import Group
from fitline.contract.metrics import HeldOutMetrics, Metrics
from fitline.design.spec import INTERCEPT
from fitline.engine.groups.checks import FAULTS, FOUND
from fitline.engine.groups.lines import Cause
from fitline.engine.linalg import Indices, Matrix, Vector, finite, finite_list
from fitline.fitting.findings import CHECKS
from fitline.fitting.groups.state import Errors, Groups
from fitline.fitting.state import Fitted
from fitline.model.answers import Checks
from fitline.model.groups.verdict import Verdicts, f_test, findings
from fitline.wording import count, first_of, quote

Columns = dict[str, Vector]
_NAMED_GROUPS = 5
_TESTED = ("nonlinearity", *FAULTS[-4:])
# For each fault: what its size is called, and how it is told.
_SIZES = {
    "leakage": ("explained", "One feature alone explains {:.2%} of the target's variance."),
    "wrong_family": ("lowest_fitted", "It is a yes or a no, a share or a count."),
    "negative_predictions": ("lowest_fitted", "It goes as low as {:.3g}."),
    "multicollinearity": ("vif", "The greatest VIF is {:.3g}."),
    "nonlinearity": ("share", "A curve or product would explain {:.0%} of the errors' variance."),
    "heteroscedasticity": ("spread_ratio", "They are about {:.3g} times as large in some places."),
    "autocorrelation": ("lag_1_correlation", "Their correlation is {:.2f}."),
    "non_normal_residuals": ("skewness", "Their skewness is {:.2f}."),
    "influential_rows": ("max_cooks_distance", "The greatest Cook's distance is {:.3g}."),
}


def name_of(groups: Groups, group: int) -> str:
    return ", ".join(groups.keys.labels(group))


def key_of(model: Fitted, groups: Groups, group: int) -> dict[str, str]:
    return dict(zip(model.design.by, groups.keys.labels(group), strict=True))


def terms_of(model: Fitted) -> list[str]:
    return [INTERCEPT] * model.design.intercept + model.design.column_names


def with_groups(pooled: FitSummary, model: Fitted, groups: Groups) -> FitSummary:
    """The metrics become those of the groups' models, taken as one with all their coefficients."""
    n, used, tss = np.array([[model.state.n], [groups.parameters], [model.statistics.tss]])
    mae = np.nan if groups.mae is None else groups.mae
    errors, intercept = Errors(n, np.array([groups.rss]), tss, n * mae), model.design.intercept
    columns = error_columns(errors) | _degrees(
        errors, used.round(9), intercept, not model.shrinkage
    )
    changes = {
        "metrics": Metrics(**dict.fromkeys(Metrics.model_fields) | next(_rows(columns))),
        "pooled_metrics": pooled.metrics,
        "by": list(model.design.by),
        "n_groups": len(groups),
        "n_borrowed": int(np.count_nonzero(groups.lines.cause[:-1])),
        "group_verdicts": Verdicts(model, groups, np.arange(len(groups))).counts(),
        "findings": list(findings(groups)),
    }
    if shrunk := pooled.regularization:
        changes["regularization"] = shrunk.model_copy(update={"effective_df": groups.parameters})
    return pooled.model_copy(update=changes)


@np.errstate(all="ignore")
def coefficient_columns(model: Fitted, groups: Groups, chosen: Indices) -> dict[str, Matrix]:
    """By field of `Coefficient`: groups × terms. A borrowed one's error is its posterior's."""
    lines, level = groups.lines, model.statistics.level
    estimate, skip = estimates(model, groups, chosen), 1 - model.design.intercept
    df, own = lines.df[chosen, None], lines.cause[chosen] == 0
    errors = np.full(estimate.shape, np.nan)
    if groups.has_sums and not model.shrinkage:
        errors = np.where(np.isnan(estimate), np.nan, lines.std_errors(chosen)[:, skip:])
    t = np.where(own[:, None] & (errors > 0), estimate / errors, np.nan)
    margin = lines.quantiles(chosen, level)[:, None] * errors
    standardized = np.full(estimate.shape, np.nan)
    if groups.stack is not None:
        spreads = groups.stack.take(chosen).spreads
        standardized[:, 1 - skip :] = estimate[:, 1 - skip :] * spreads[:, :-1] / spreads[:, -1:]
    columns = {"estimate": estimate, "std_error": errors, "t": t, "standardized": standardized}
    columns |= {"p_value": 2 * special.stdtr(df, -np.abs(t))}
    return columns | {"ci_low": estimate - margin, "ci_high": estimate + margin}


def estimates(model: Fitted, groups: Groups, chosen: Indices) -> Matrix:
    estimate, own = groups.lines.coefficients[chosen], groups.lines.cause[chosen] == 0
    estimate[:, list(groups.aliased)] = np.nan
    estimate[np.ix_(own, np.array(groups.aliased_within, dtype=np.intp))] = np.nan
    return estimate[:, 1 - model.design.intercept :]


@np.errstate(all="ignore")
def metric_columns(model: Fitted, groups: Groups, chosen: Indices) -> Columns:
    """By field of `Metrics`. What rests on least squares is NaN for any other fit."""
    errors, used = groups.training.take(chosen), groups.lines.parameters[chosen]
    n, is_plain = errors.n, (groups.lines.cause[chosen] == 0) & (not model.shrinkage)
    f, p_value = f_test(groups, chosen, model.design.intercept)
    log_l = (groups.log_weight_sum[chosen] - n * (np.log(2 * np.pi * errors.rss / n) + 1)) / 2
    k = used + 1  # the error variance is a parameter too
    aic = 2 * k - 2 * log_l
    tests = {"f_statistic": f, "f_p_value": p_value, "log_likelihood": log_l, "aic": aic}
    tests |= {
        "aicc": aic + 2 * k * (k + 1) / np.maximum(n - k - 1, 0),
        "bic": k * np.log(n) - 2 * log_l,
    }
    tests = {name: np.where(is_plain, values, np.nan) for name, values in tests.items()}
    return error_columns(errors) | _degrees(errors, used, model.design.intercept, is_plain) | tests


def held_out_columns(groups: Groups, chosen: Indices) -> dict[str, Columns]:
    parts = {"test": groups.test, "cv": groups.cv}
    return {name: error_columns(one.take(chosen)) for name, one in parts.items() if one}


@np.errstate(all="ignore")
def error_columns(errors: Errors) -> Columns:
    rss, mse = np.where(errors.n > 0, errors.rss, np.nan), errors.rss / errors.n
    columns = {"n_obs": errors.n, "rss": rss, "tss": errors.tss, "mse": mse, "rmse": np.sqrt(mse)}
    return columns | {"mae": errors.absolute / errors.n, "r2": 1 - rss / errors.tss}


@np.errstate(all="ignore")
def _degrees(errors: Errors, used: Vector, intercept: bool, counted: Any) -> Columns:
    n, rss, tss, used = errors.n, errors.rss, errors.tss, np.where(counted, used, np.nan)
    columns = {"ess": tss - rss, "df_model": used - intercept, "df_resid": n - used}
    variance = rss / (n - used)
    return columns | {"rse": np.sqrt(variance), "adj_r2": 1 - variance / tss * (n - intercept)}


def _rows(columns: Columns) -> Iterator[dict[str, Any]]:
    for values in zip(*map(finite_list, columns.values()), strict=True):
        row: dict[str, Any] = dict(zip(columns, values, strict=True))
        counts = (name for name in ("n_obs", "df_model", "df_resid") if row.get(name) is not None)
        yield row | {name: int(row[name]) for name in counts if row[name].is_integer()}


def describe(model: Fitted, groups: Groups, chosen: Indices) -> list[Group]:
    table, verdicts = coefficient_columns(model, groups, chosen), Verdicts(model, groups, chosen)
    scale = model.equation.scale if model.design.target.operation != "column" else "model"
    held_out = {
        name: [HeldOutMetrics(**row, rows_skipped=0, scale=scale) for row in _rows(columns)]
        for name, columns in held_out_columns(groups, chosen).items()
    }
    described, terms = [], terms_of(model)
    for place, metrics in enumerate(_rows(metric_columns(model, groups, chosen))):
        group, ruling = int(chosen[place]), verdicts.ruling(place)
        rows = _rows({name: values[place] for name, values in table.items()})
        cause: Any = Cause(int(groups.lines.cause[group]))
        described.append(
            Group(
                key=key_of(model, groups, group),
                n_obs=metrics["n_obs"],
                borrowed=cause.name if cause else None,
                coefficients=[
                    Coefficient(term=t, **row) for t, row in zip(terms, rows, strict=True)
                ],
                metrics=Metrics(**metrics),
                test_metrics=held_out["test"][place] if "test" in held_out else None,
                cv_metrics=held_out["cv"][place] if "cv" in held_out else None,
                findings=faults_of(groups, group),
                verdict=ruling.verdict,
                verdict_reasons=ruling.reasons,
            )
        )
    return described


def faults_of(groups: Groups, group: int) -> list[str]:
    states = groups.outcomes.state[group].tolist()
    return [code for code, state in zip(FAULTS, states, strict=True) if state == FOUND]


def findings_in(groups: Groups, group: int) -> list[Finding]:
    found = []
    for code in faults_of(groups, group):
        (name, sentence), column = _SIZES[code], FAULTS.index(code)
        size, p_value = groups.outcomes.size[group, column], groups.outcomes.p_value[group, column]
        evidence = {name: finite(size)} | ({"p_value": finite(p_value)} if code in _TESTED else {})
        message = (
            f"{CHECKS[code].title} in this group. {sentence.format(size)} Fit its rows alone to "
            "see where, and for a remedy."
        )
        found.append(
            Finding(code=code, message=message, evidence=evidence, remedy=None, treated=False)
        )
    return found


def with_findings(pooled: Checks, model: Fitted, groups: Groups) -> Checks:
    message = (
        "`findings` are those of the groups' own models. `collinearity` is of the pooled rows, and "
        "the rest is null or empty. Ask with `group` for one group's diagnostics."
    )
    notice = Notice(code="pooled_diagnostics", message=message)
    return pooled.model_copy(
        update={"findings": _findings_across(model, groups), "warnings": [notice]}
    )


def _findings_across(model: Fitted, groups: Groups) -> list[Finding]:
    found = []
    for code, has_it in findings(groups).items():
        places, column = np.flatnonzero(has_it), FAULTS.index(code)
        sizes, p_values = (
            groups.outcomes.size[places, column],
            groups.outcomes.p_value[places, column],
        )
        worst = places[np.lexsort([-np.abs(sizes), p_values])[:_NAMED_GROUPS]].tolist()
        checked = int(np.count_nonzero(groups.outcomes.state[:, column]))
        named = first_of([quote(name_of(groups, group)) for group in worst], len(places))
        message = (
            f"{CHECKS[code].title} in {len(places):,} of the {count(checked, 'group')} checked for "
            f"it: {named}. Ask with `group` for one group's figures."
        )
        keys = [key_of(model, groups, group) for group in worst]
        evidence = {"n_groups": len(places), "n_checked": checked, "worst_groups": keys}
        found.append(
            Finding(code=code, message=message, evidence=evidence, remedy=None, treated=False)
        )
    return found
