"""The numbers that the page shows, each with its label."""

from dataclasses import dataclass

from fitline.contract.auto import Auto
from fitline.contract.families import RATIOS, family_scores, statistic_name
from fitline.contract.fit import describe_errors
from fitline.contract.metrics import Errors
from fitline.formatting.numbers import ABSENT, number, p_value, r_squared
from fitline.formatting.text import shorten
from fitline.model import Model
from fitline.model.accuracy import held_out_error
from fitline.model.families import fitted_quantity
from fitline.wording import count, listing, quote, quoted

_EQUATION_TERMS = 14
_LONG_EQUATION_TERMS = 4
_ERRORS = {
    "classical": "classical",
    "cluster": "clustered",
    "hac": "Newey-West",
    "mm": "the MM-estimate's, which allow for outliers and uneven spread",
    **{f"hc{kind}": f"robust (HC{kind})" for kind in range(4)},
}


@dataclass(frozen=True)
class WrittenEquation:
    pieces: list[tuple[str, str]]  # a signed coefficient, or a bare +, and the term if any
    left_out: int


def equation(model: Model) -> WrittenEquation:
    rows = model.summary.coefficients
    first = model.design.shows_intercept
    names = [""] * first + [row.term for row in rows[first:]]
    terms = [(row.estimate, name) for row, name in zip(rows, names, strict=True) if row.estimate]
    if absorbed := model.summary.absorbed:
        terms.insert(0, (absorbed.intercept, ""))
    shown = terms if len(terms) <= _EQUATION_TERMS else terms[:_LONG_EQUATION_TERMS]
    pieces = []
    for place, (value, name) in enumerate(shown or [(0.0, "")]):
        sign = ("− " if value < 0 else "+ ") if place else ("−" if value < 0 else "")
        pieces.append((sign + number(abs(value), 5, padded=False), shorten(name, 60)))
    bare = [*(one.term for one in model.summary.smooths or ()), *model.design.offset_terms()]
    bare += [f"effect of {factor.spelt()}" for factor in model.design.absorbed]
    pieces += [("+", shorten(name, 60)) for name in bare[:_EQUATION_TERMS]]
    return WrittenEquation(pieces, len(terms) - len(shown) + len(bare[_EQUATION_TERMS:]))


def left_side(model: Model) -> str:
    return fitted_quantity(model, shorten(model.summary.target, 60))


def column_headings(model: Model) -> tuple[str, str | None]:
    """Of the test statistic, and of exp(estimate) if that has a meaning."""
    return statistic_name(model.design.family), RATIOS.get(model.design.family)


def headline_figures(model: Model) -> list[tuple[str, str]]:
    summary, metrics = model.summary, model.summary.metrics
    if model.family:
        held = summary.test_metrics or summary.cv_metrics
        scores = list(family_scores(held or metrics).items())[:: 2 if metrics.brier else 1][:2]
        return [
            ("Deviance explained", r_squared(metrics.deviance_explained)),
            *((name + ", held out" * bool(held), number(value)) for name, value in scores),
            ("Rows", f"{summary.n_obs:,}"),
        ]
    weighted = "Weighted " if model.design.weights else ""
    figures = [
        ("R²" if model.design.intercept else "R², uncentred", r_squared(metrics.r2)),
        (f"{weighted}RMSE", number(metrics.rmse)),
    ]
    if robust := summary.robust_fit:
        figures = [("Robust R²", r_squared(robust.r2)), ("Robust scale", number(robust.scale))]
        figures.append(("Set aside", f"{robust.n_set_aside:,}"))
    elif error := held_out_error(summary):
        figures.append((f"Held-out RMSE{', own units' * error.is_turned_back}", number(error.rmse)))
    else:
        figures.append((f"{weighted}MAE", number(metrics.mae)))
    return [*figures, ("Rows", f"{summary.n_obs:,}")]


def accuracy(model: Model) -> list[tuple[str, ...]]:
    """The headings, and then the figures for each set of rows that was scored."""
    summary = model.summary
    scored: dict[str, Errors | None] = {"Training": summary.metrics}
    for name, held in (("Held out", summary.test_metrics), ("Cross-validated", summary.cv_metrics)):
        scored[f"{name}, own units" if held and held.scale != "model" else name] = held

    def cells(errors: Errors) -> dict[str, str]:
        if model.family:
            return {name: number(value) for name, value in family_scores(errors).items()}
        return {"R²": r_squared(errors.r2), "RMSE": number(errors.rmse), "MAE": number(errors.mae)}

    rows = [(name, f"{one.n_obs:,}", *cells(one).values()) for name, one in scored.items() if one]
    return [("", "Rows", *cells(summary.metrics)), *rows]


def statistics(model: Model) -> list[tuple[str, str]]:
    metrics, tests = model.summary.metrics, model.checks.residuals
    figures = {
        "Adjusted R²": r_squared(metrics.adj_r2),
        "Within R²": r_squared(metrics.within_r2),
        "Residual standard error": number(metrics.rse),
        "Deviance": number(metrics.deviance, 6),
        "Null deviance": number(metrics.null_deviance, 6),
        "Dispersion": number(metrics.dispersion),
        "Residual degrees of freedom": number(metrics.df_resid),
        "F statistic": number(metrics.f_statistic),
        "p of F": p_value(metrics.f_p_value),
        "AIC": number(metrics.aic, 6),
        "BIC": number(metrics.bic, 6),
        "Condition number": number(model.checks.condition_number, 3),
        "Durbin-Watson": number(tests.durbin_watson, 3),
        "Breusch-Pagan p (spread)": p_value(tests.breusch_pagan.p_value),
        "Jarque-Bera p (normality)": p_value(tests.jarque_bera.p_value),
        "RESET p (curvature)": p_value(tests.reset.p_value),
    }
    if shrinkage := model.summary.regularization:
        figures["Penalty, alpha"] = number(shrinkage.alpha)
        figures["Lasso's share"] = number(shrinkage.l1_ratio)
        figures["Components"] = number(shrinkage.n_components)
        figures["Effective degrees of freedom"] = number(shrinkage.effective_df)
    if training := model.summary.training:
        figures["Epochs"] = f"{training.epochs:,}"
        figures["Learning rate"] = number(training.learning_rate, 3)
        figures["Excess loss"] = number(training.excess_loss, 2)
    return [(name, value) for name, value in figures.items() if value != ABSENT]


def left_out(auto: Auto) -> str:
    columns: dict[str, list[str]] = {}
    for one in auto.left_out:
        columns.setdefault(one.reason, []).append(one.column)
    reasons = (f"{quoted(names)} ({reason.rstrip('.')})" for reason, names in columns.items())
    return f"Left out: {listing(reasons)}."


def table_notes(model: Model) -> list[str]:
    """What a reader needs to interpret the coefficients."""
    spec, summary, notes = model.design, model.summary, []
    if family := model.family:
        notes.append(
            f"Estimates are on the {family.link_name} scale. Each {family.ratio_name} is "
            "exp(estimate), the factor for one more unit of the term."
        )
    if robust := summary.coefficients and summary.coefficients[0].robust:
        errors = describe_errors(robust.covariance, robust.cluster)
        notes.append(f"The table has {errors}, since a finding rejects the classical ones.")
    elif summary.covariance:
        notes.append(f"Standard errors are {_ERRORS[summary.covariance]}.")
    if spec.weights:
        notes.append(f"Rows are weighted by {quote(spec.weights)}.")
    if summary.absorbed:
        notes.append(summary.absorbed.in_words())
    terms = {row.term for row in summary.coefficients}
    baselines = [
        f"{quote(variable.levels[0])} for {quote(variable.label)}"
        for variable in spec.categories.values()
        if f"{variable.label}[{variable.levels[0]}]" not in terms and not variable.penalised
    ]
    if baselines:
        notes.append(f"Levels are measured from a baseline: {listing(baselines)}.")
    if summary.smooths:
        notes.append("A smooth of 1 degree of freedom is a straight line, and one of 0 is idle.")
    if dates := [name for name in spec.numeric_features if spec.input[name].kind == "date"]:
        notes.append(f"Dates count in days since 1970-01-01: {quoted(dates)}.")
    if (selection := summary.selection) and selection.dropped:
        dropped = f"{count(len(selection.dropped), 'term')}: {quoted(selection.dropped)}"
        notes.append(f"Selection by {selection.method.upper()} dropped {dropped}.")
    return notes
