"""A fit as plain text, like R's `summary(lm(…))`, and the parts that a notebook shows too."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from fitline.contract.diagnostics import Diagnostics, Finding
from fitline.contract.families import RATIOS, family_scores, statistic_name
from fitline.contract.fit import Coefficient, FitResult, Regularization, Training, describe_errors
from fitline.contract.metrics import Smooth
from fitline.contract.verdict import RATINGS
from fitline.formatting.numbers import number, p_value, percent, plain, r_squared
from fitline.formatting.text import align_decimals, flow, visible, wrap
from fitline.wording import count, listing

# A longer table is cut to its strongest terms, since nobody reads hundreds of rows.
MOST_TERMS = 60
STRONGEST_TERMS = 25
_LONGEST_FORMULA = 210
_UNCHECKED = "too_few_rows_to_check"
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = "Significance: *** p < 0.001, ** p < 0.01, * p < 0.05, . p < 0.1"
_USUAL_LEVEL = 0.95


def as_keywords(remedy: Mapping[str, Any]) -> list[str]:
    return [visible(", ".join(f"{name}={value!r}" for name, value in remedy.items()))]


@dataclass(frozen=True)
class Style:
    """By default options are written as Python keywords. The command line writes flags."""

    width: int = 80
    all_terms: bool = False
    all_terms_option: str = "all_terms=True"
    heading: Callable[[str], str] = str
    message: Callable[[str], str] = str
    # Lines to paste, which are therefore never wrapped.
    remedy: Callable[[Mapping[str, Any]], list[str]] = as_keywords


def render_summary(result: FitResult, diagnostics: Diagnostics, style: Style) -> str:
    """Warnings, findings and the verdict come last, where they stay on the screen."""
    width = style.width
    sections = [
        [
            *map(style.heading, wrap(short_formula(result), width, rest="    ")),
            *(line for fact in describe_fit(result) for line in wrap(fact, width)),
        ],
        _search(result, style),
        _residuals(result, diagnostics, style),
        _coefficients(result, style),
        _smooths(result, style),
        [line for group in metric_groups(result) for line in flow(group, width)],
        _warnings(warning_messages(result, diagnostics), style),
        *_findings(diagnostics, style),
        _verdict(result, style),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _search(result: FitResult, style: Style) -> list[str]:
    if result.auto is None:
        return []
    lines = [style.heading(f"Steps, with the search's own held-out {result.auto.metric_name}:")]
    errors = align_decimals([plain(number(step.error)) for step in result.auto.steps])
    width = max(map(len, errors))
    for step, error in zip(result.auto.steps, errors, strict=True):
        start = f"  {error:{width}} {'' if step.gain is None else f'{-step.gain:.1%}':>7}  "
        lines += wrap(step.change, style.width, start, " " * len(start))
    return lines


def _residuals(result: FitResult, diagnostics: Diagnostics, style: Style) -> list[str]:
    if (quantiles := diagnostics.residuals.quantiles) is None:
        return []
    labels = ("Min", "1Q", "Median", "3Q", "Max")
    values = [plain(number(value)) for value in dict(quantiles).values()]
    width = max(map(len, [*labels, *values])) + 2
    rows = ["".join(cell.rjust(width) for cell in row) for row in (labels, values)]
    sampled = any(notice.code == "approximate_quantiles" for notice in diagnostics.warnings)
    kind = "Residuals" if result.family == "gaussian" else "Pearson residuals"
    return [style.heading(f"{kind}{' (quartiles from a sample)' * sampled}:"), *rows]


def _coefficients(result: FitResult, style: Style) -> list[str]:
    rows, note = shown_terms(result, style.all_terms)
    terms = ["", *(visible(row.term) for row in rows)]
    stars = ["", *(_stars(row.p_value) for row in rows)]
    columns = [_column(*column) for column in coefficient_columns(rows, result).items()]
    if any(stars):
        columns[3] = [f"{cell} {mark:3}" for cell, mark in zip(columns[3], stars, strict=True)]
    longest = max(map(cell_len, terms))
    if longest + sum(len(column[0]) for column in columns) > style.width:
        ratio = [columns.pop()] if result.family != "gaussian" else []
        columns = _narrower(columns, result.level) + ratio
    lines = [
        style.heading("Pooled coefficients:" if result.by else "Coefficients:"),
        *_aligned(terms, columns, style),
    ]
    notes = [_LEGEND] * any(stars) + [f"{note} {style.all_terms_option} lists all."] * bool(note)
    return lines + [line for text in notes for line in wrap(text, style.width)]


def _smooths(result: FitResult, style: Style) -> list[str]:
    if not result.smooths:
        return []
    terms = ["", *(visible(row.term) for row in result.smooths)]
    columns = [_column(*column) for column in smooth_columns(result.smooths).items()]
    stars = ["", *(f" {_stars(row.p_value)}" for row in result.smooths)]
    return [
        style.heading("Smooths:"),
        *_aligned(terms, [*columns, [f"{s:4}" for s in stars]], style),
    ]


def _aligned(terms: Sequence[str], columns: Sequence[Sequence[str]], style: Style) -> list[str]:
    room = max(style.width - sum(len(column[0]) for column in columns), 0)
    room = max(size for size in map(cell_len, terms) if size <= room)
    lines = []
    for term, *cells in zip(terms, *columns, strict=True):
        if cell_len(term) > room:  # Cut short, it could pass for another term.
            lines += wrap(term, style.width, rest="  ")
            term = ""
        lines.append((term + " " * (room - cell_len(term)) + "".join(cells)).rstrip())
    return lines


def _narrower(columns: list[list[str]], level: float) -> list[list[str]]:
    """Drops the interval or, if a `level` was chosen, the standard error and t value."""
    if level == _USUAL_LEVEL or len(columns) <= 2:
        return columns[:4]
    estimate, _, _, p, low, high = columns
    return [estimate, p, low, high]


def _column(heading: str, values: Sequence[str]) -> list[str]:
    cells = [heading, *(values if heading.endswith("value") else align_decimals(values))]
    width = max(map(len, cells)) + 2
    return [cell.rjust(width) for cell in cells]


def _stars(p: float | None) -> str:
    return next((mark for limit, mark in _STARS if p is not None and p < limit), "")


def _warnings(messages: Sequence[str], style: Style) -> list[str]:
    lines = [line for m in messages for line in wrap(style.message(m), style.width, "- ", "  ")]
    return [style.heading("Warnings:"), *lines] if lines else []


def _findings(diagnostics: Diagnostics, style: Style) -> list[list[str]]:
    findings = diagnostics.findings
    if not findings:
        return [[f"{style.heading('Findings:')} {no_findings(diagnostics)}"]]
    sections = []
    for place, finding in enumerate(findings, 1):
        lines = [style.heading(f"{place}. {visible(finding_title(finding))}")]
        lines += wrap(style.message(finding.message), style.width, "   ", "   ")
        first = [other.remedy for other in findings].index(finding.remedy) + 1
        if finding.remedy and first < place:
            lines.append(f"   Remedy: the same as for {first}.")
        elif finding.remedy:
            lines += ["   Remedy:", *(f"     {line}" for line in style.remedy(finding.remedy))]
        sections.append(lines)
    sections[0].insert(0, style.heading("Findings:"))
    return sections


def _verdict(result: FitResult, style: Style) -> list[str]:
    lines = [style.heading("Verdict:")]
    for use, judgement in verdict_lines(result).items():
        start = f"  {use:14}"
        lines += wrap(style.message(judgement), style.width, start, " " * len(start))
    return lines


def verdict_lines(result: FitResult) -> dict[str, str]:
    """By use: its grade and, unless that is sound, the reasons."""
    lines = {}
    for use, rating in result.verdict:
        reasons = [] if rating == "sound" else getattr(result.verdict_reasons, use)
        label = "p-values" if use == "p_values" else use.capitalize()
        lines[label] = " ".join([f"{RATINGS[rating]}.", *reasons])
    return lines


def short_formula(result: FitResult) -> str:
    whole = result.formula
    if len(whole) <= _LONGEST_FORMULA:
        return whole
    start = whole[: _LONGEST_FORMULA - 60].rsplit(" + ", 1)[0]
    end = whole[-30:].split(" + ", 1)[-1]
    return f"{start} + ... + {end} ({count(len(result.features), 'feature')})"


def describe_fit(result: FitResult) -> list[str]:
    """How the model was fitted, a sentence at a time."""
    dropped = f" ({result.rows_dropped:,} dropped)" if result.rows_dropped else ""
    is_robust = result.covariance not in (None, "classical", "mm")
    errors = f", with {result.covariance} standard errors" if is_robust else ""
    facts = [f"Fitted by {result.solver} on {count(result.n_obs, 'row')}{dropped}{errors}."]
    if result.family != "gaussian":
        method = "maximum likelihood" if result.solver == "ols" else result.solver
        facts = [facts[0].replace(result.solver, method, 1), _family(result)]
    if robust := result.coefficients and result.coefficients[0].robust:
        facts.append(
            f"The table has {describe_errors(robust.covariance, robust.cluster)}, since a finding "
            "rejects the classical ones."
        )
    if result.by and result.n_groups:
        groups = f"{count(result.n_groups, 'group')} by {listing(map(visible, result.by))}"
        facts.append(f"One model for each of {groups}. The metrics and verdict are theirs.")
    if result.absorbed:
        facts.append(visible(result.absorbed.in_words()))
    if result.training:
        facts.append(_training(result.training))
    if result.regularization:
        facts.append(_regularization(result.regularization))
    if fit := result.robust_fit:
        r2 = "" if fit.r2 is None else f", robust R-squared {fit.r2:.4f}"
        aside = count(fit.n_set_aside, "row")
        facts.append(f"Set aside {aside}. Robust scale {plain(number(fit.scale))}{r2}.")
    if selection := result.selection:
        gone = listing(selection.dropped) or "nothing"
        facts.append(f"Selection by {selection.method.upper()} dropped {gone}.")
    if (auto := result.auto) and auto.chosen is not None:
        facts.append(
            f"Chosen by auto. On {count(auto.n_held_out, 'row')} that the search never saw, "
            f"{auto.metric_name} is {plain(number(auto.chosen))}, the plain model's "
            f"{plain(number(auto.baseline))}."
        )
    return facts


def shown_terms(result: FitResult, all_terms: bool) -> tuple[Sequence[Coefficient], str | None]:
    """The rows to show, in the model's order, and a sentence if some are left out."""
    rows = [row.led_by_robust() for row in result.coefficients]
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


def coefficient_columns(rows: Sequence[Coefficient], result: FitResult) -> dict[str, list[str]]:
    """Columns by heading. One with no value at all, as under `ridge`, is left out."""
    tail = (1 - result.level) / 2
    columns = {"Estimate": [number(row.estimate, 5) for row in rows]}
    if any(row.std_error is not None for row in rows):
        columns |= {
            "Std. error": [number(row.std_error) for row in rows],
            f"{statistic_name(result.family)} value": [_t_value(row.t) for row in rows],
            "p value": [p_value(row.p_value) for row in rows],
            percent(tail, 6): [number(row.ci_low) for row in rows],
            percent(1 - tail, 8): [number(row.ci_high) for row in rows],
        }
    elif any(row.standardized is not None for row in rows):
        sizes = [row.standardized for row in rows]
        columns["Standardised"] = ["" if size is None else number(size, 3) for size in sizes]
    if ratio := RATIOS.get(result.family):
        columns[ratio] = [number(row.ratio) for row in rows]
    return {heading: list(map(plain, cells)) for heading, cells in columns.items()}


def smooth_columns(rows: Sequence[Smooth]) -> dict[str, list[str]]:
    columns = {"Effective df": [f"{row.edf:.2f}" for row in rows]}
    if any(row.p_value is not None for row in rows):
        columns["F value"] = [plain(_t_value(row.f_statistic)) for row in rows]
        columns["p value"] = [plain(p_value(row.p_value)) for row in rows]
    return columns


def metric_groups(result: FitResult) -> list[list[str]]:
    """The metrics, in groups that each belong on one line."""
    if result.family != "gaussian":
        return _deviance_groups(result)
    m = result.metrics
    groups = []
    if m.rse is not None:
        df = m.df_resid or 0
        freedom = (
            f"{count(df, 'degree') if isinstance(df, int) else f'{df:,.1f} degrees'} of freedom"
        )
        groups.append([f"Residual standard error: {plain(number(m.rse))} on {freedom}"])
    shares = {"R-squared": m.r2, "Adjusted R-squared": m.adj_r2, "Within R-squared": m.within_r2}
    groups.append(_labelled(shares, _r_squared))
    if m.f_statistic is not None:
        classical = "Classical " * any(row.robust for row in result.coefficients[:1])
        test = f"{classical}F-statistic: {plain(number(m.f_statistic))}"
        if result.covariance != "cluster" and not (result.smooths or result.absorbed):
            test += f" on {m.df_model:,} and {m.df_resid:,} DF"
        groups.append([test, f"p value: {plain(p_value(m.f_p_value))}"])
    criteria = _labelled({"AIC": m.aic, "BIC": m.bic}, "{:.1f}".format)
    groups.append(_labelled({"RMSE": m.rmse, "MAE": m.mae}) + criteria)
    for label, held in (("Test", result.test_metrics), ("Cross-validated", result.cv_metrics)):
        if held:
            rows = count(held.n_obs, "row") + ", own units" * (held.scale != "model")
            errors = {f"{label} RMSE ({rows})": held.rmse, "MAE": held.mae}
            groups.append(_labelled(errors) + _labelled({"R-squared": held.r2}, _r_squared))
    return [group for group in groups if group]


def _deviance_groups(result: FitResult) -> list[list[str]]:
    m = result.metrics
    deviances = _labelled({"Deviance": m.deviance, "Null deviance": m.null_deviance}, _deviance)
    if m.df_resid is not None and m.deviance is not None:
        deviances[0] += f" on {round(m.df_resid, 1):,} DF"
    explained = _labelled({"Explained": m.deviance_explained}, _r_squared)
    criteria = _labelled({"AIC": m.aic, "BIC": m.bic}, "{:.1f}".format)
    criteria += _labelled({"Dispersion": m.dispersion if result.family == "gamma" else None})
    criteria += _labelled({"p value of all the terms": m.f_p_value}, p_value)
    groups = [deviances + explained, criteria, _labelled(family_scores(m))]
    for label, held in (("Test", result.test_metrics), ("Cross-validated", result.cv_metrics)):
        if held and (scores := _labelled(family_scores(held))):
            groups.append([f"{label} ({count(held.n_obs, 'row')}) {scores[0]}", *scores[1:]])
    return [group for group in groups if group]


def warning_messages(result: FitResult, diagnostics: Diagnostics | None) -> list[str]:
    """The fit's warnings, and the diagnostics' warning that some checks could not run."""
    others = diagnostics.warnings if diagnostics else []
    notices = [*result.warnings, *(n for n in others if n.code == _UNCHECKED)]
    return list(dict.fromkeys(notice.message for notice in notices))


def no_findings(diagnostics: Diagnostics | None) -> str:
    unchecked = diagnostics and (
        diagnostics.residuals.quantiles is None  # After an append, there are no residuals.
        or any(n.code == _UNCHECKED for n in diagnostics.warnings)
    )
    return "none, but not every check could run" if unchecked else "none"


def finding_title(finding: Finding) -> str:
    name = finding.code.replace("non_", "non-").replace("_", " ").capitalize()
    return f"{name} (the coefficient table allows for it)" if finding.treated else name


def _family(result: FitResult) -> str:
    event = f", for the chance that {result.target} is {result.positive_level}"
    return f"Family {result.family} with a {result.link} link{event * bool(result.positive_level)}."


def _training(training: Training) -> str:
    outcome = "Converged" if training.converged else "DID NOT CONVERGE"
    return (
        f"{outcome} in {count(training.epochs, 'epoch')} of {training.method} (learning rate "
        f"{training.learning_rate:.3g}, excess loss {training.excess_loss:.2g})."
    )


def _regularization(used: Regularization) -> str:
    how = f", chosen by {used.tuning.folds}-fold cross-validation" if used.tuning else ""
    if used.n_components is not None:
        return f"{count(used.n_components, 'component')}{how}."
    share = "" if used.l1_ratio in (None, 0, 1) else f", L1 ratio {used.l1_ratio:g}"
    freedom = f"{used.effective_df:.1f} effective degrees of freedom"
    return f"Penalty alpha {plain(number(used.alpha))}{how}{share}; {freedom}."


def _labelled(values: dict[str, float | None], spell: Callable[[float], str] = number) -> list[str]:
    return [f"{label}: {plain(spell(v))}" for label, v in values.items() if v is not None]


def _deviance(value: float) -> str:
    return number(value, 6)


def _r_squared(value: float) -> str:
    return r_squared(value, 4)


def _t_value(value: float | None) -> str:
    return f"{value:.2f}" if value is not None and abs(value) < 1e5 else number(value, 3)
