"""What a summary says, whether it is then set as text or as HTML."""

from collections.abc import Callable, Sequence

from fitline.contract.diagnostics import Diagnostics, Finding
from fitline.contract.fit import Coefficient, FitResult, Regularization, Training
from fitline.formatting.numbers import number, p_value, percent, plain, r_squared
from fitline.wording import count, listing

# A longer table is cut to its strongest terms, since nobody reads hundreds of rows.
MOST_TERMS = 60
STRONGEST_TERMS = 25
_LONGEST_FORMULA = 210
_UNCHECKED = "too_few_rows_to_check"
_CHOSEN = ", chosen by {}-fold cross-validation"


def formula(result: FitResult) -> str:
    whole = result.formula
    if len(whole) <= _LONGEST_FORMULA:
        return whole
    start = whole[: _LONGEST_FORMULA - 60].rsplit(" + ", 1)[0]
    end = whole[-30:].split(" + ", 1)[-1]
    return f"{start} + ... + {end} ({count(len(result.features), 'feature')})"


def setting(result: FitResult) -> list[str]:
    """How the model was fitted, a sentence at a time."""
    dropped = f" ({result.rows_dropped:,} dropped)" if result.rows_dropped else ""
    errors = f", with {result.covariance} standard errors" if _is_robust(result) else ""
    facts = [f"Fitted by {result.solver} on {count(result.n_obs, 'row')}{dropped}{errors}."]
    if result.training:
        facts.append(_training(result.training))
    if result.regularization:
        facts.append(_regularization(result.regularization))
    if selection := result.selection:
        gone = listing(selection.dropped) or "nothing"
        facts.append(f"Selection by {selection.method.upper()} dropped {gone}.")
    return facts


def shown_terms(result: FitResult, all_terms: bool) -> tuple[Sequence[Coefficient], str | None]:
    """The rows to show, in the model's order, and a sentence if some are left out."""
    rows = result.coefficients
    if all_terms or len(rows) <= MOST_TERMS:
        return rows, None
    has_t = any(row.t is not None for row in rows)
    strengths = [abs((row.t if has_t else row.standardized) or 0) for row in rows]
    first = int(rows[0].term == "Intercept")
    ranked = sorted(range(first, len(rows)), key=lambda at: -strengths[at])
    kept = [*range(first), *sorted(ranked[:STRONGEST_TERMS])]
    measure = "t values" if has_t else "standardised estimates"
    note = f"These are the {STRONGEST_TERMS} of {len(ranked):,} terms with the largest {measure}."
    return [rows[at] for at in kept], note


def table(rows: Sequence[Coefficient], level: float) -> dict[str, list[str]]:
    """Columns by heading. One with no value at all, as under `ridge`, is left out."""
    tail = (1 - level) / 2
    columns = {"Estimate": [number(row.estimate, 5) for row in rows]}
    if any(row.std_error is not None for row in rows):
        columns |= {
            "Std. error": [number(row.std_error) for row in rows],
            "t value": [_t_value(row.t) for row in rows],
            "p value": [p_value(row.p_value) for row in rows],
            percent(tail, 6): [number(row.ci_low) for row in rows],
            percent(1 - tail, 8): [number(row.ci_high) for row in rows],
        }
    elif any(row.standardized is not None for row in rows):
        sizes = [row.standardized for row in rows]
        columns["Standardised"] = ["" if size is None else number(size, 3) for size in sizes]
    return {heading: list(map(plain, cells)) for heading, cells in columns.items()}


def measures(result: FitResult) -> list[list[str]]:
    """The metrics, in groups that each belong on one line."""
    m = result.metrics
    groups = []
    if m.rse is not None:
        freedom = f"{count(m.df_resid or 0, 'degree')} of freedom"
        groups.append([f"Residual standard error: {plain(number(m.rse))} on {freedom}"])
    groups.append(_labelled({"R-squared": m.r2, "Adjusted R-squared": m.adj_r2}, _r_squared))
    if m.f_statistic is not None:
        test = f"F-statistic: {plain(number(m.f_statistic))}"
        if result.covariance != "cluster":
            test += f" on {m.df_model:,} and {m.df_resid:,} DF"
        groups.append([test, f"p value: {plain(p_value(m.f_p_value))}"])
    criteria = _labelled({"AIC": m.aic, "BIC": m.bic}, "{:.1f}".format)
    groups.append(_labelled({"RMSE": m.rmse, "MAE": m.mae}) + criteria)
    for label, held in (("Test", result.test_metrics), ("Cross-validated", result.cv_metrics)):
        if held:
            errors = {f"{label} RMSE ({count(held.n_obs, 'row')})": held.rmse, "MAE": held.mae}
            groups.append(_labelled(errors) + _labelled({"R-squared": held.r2}, _r_squared))
    return [group for group in groups if group]


def cautions(result: FitResult, diagnostics: Diagnostics | None) -> list[str]:
    """The fit's warnings, and those of the diagnostics that qualify a lack of findings."""
    others = diagnostics.warnings if diagnostics else []
    notices = [*result.warnings, *(n for n in others if n.code == _UNCHECKED)]
    return list(dict.fromkeys(notice.message for notice in notices))


def no_findings(diagnostics: Diagnostics | None) -> str:
    unchecked = diagnostics and (
        diagnostics.residuals.quantiles is None  # After an append, there are no residuals.
        or any(n.code == _UNCHECKED for n in diagnostics.warnings)
    )
    return "none, but not every check could run" if unchecked else "none"


def title(finding: Finding) -> str:
    name = finding.code.replace("non_", "non-").replace("_", " ").capitalize()
    return f"{name} (the coefficient table allows for it)" if finding.treated else name


def _is_robust(result: FitResult) -> bool:
    return result.covariance not in (None, "classical")


def _training(training: Training) -> str:
    outcome = "Converged" if training.converged else "DID NOT CONVERGE"
    return (
        f"{outcome} in {count(training.epochs, 'epoch')} of {training.method} (learning rate "
        f"{training.learning_rate:.3g}, excess loss {training.excess_loss:.2g})."
    )


def _regularization(used: Regularization) -> str:
    how = _CHOSEN.format(used.tuning.folds) if used.tuning else ""
    if used.n_components is not None:
        return f"{count(used.n_components, 'component')}{how}."
    share = "" if used.l1_ratio in (None, 0, 1) else f", L1 ratio {used.l1_ratio:g}"
    freedom = f"{used.effective_df:.1f} effective degrees of freedom"
    return f"Penalty alpha {plain(number(used.alpha))}{how}{share}; {freedom}."


def _labelled(values: dict[str, float | None], spell: Callable[[float], str] = number) -> list[str]:
    return [f"{label}: {plain(spell(v))}" for label, v in values.items() if v is not None]


def _r_squared(value: float) -> str:
    return r_squared(value, 4)


def _t_value(value: float | None) -> str:
    return f"{value:.2f}" if value is not None and abs(value) < 1e5 else number(value, 3)
