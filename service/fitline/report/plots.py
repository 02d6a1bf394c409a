"""The plots: what each shows, when it applies, and one as a file."""

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from fitline.errors import InvalidError, NotFoundError
from fitline.model import Model
from fitline.report.curves import fitted_curves
from fitline.report.effects import Effect, FeatureEffects, is_curved_or_searched
from fitline.wording import listing, quote

if TYPE_CHECKING:
    from fitline.report.drawing.chart import Chart

PlotKind = Literal[
    "fit",
    "calibration",
    "residuals",
    "scale_location",
    "qq",
    "influence",
    "effects",
    "coefficients",
    "cost",
    "cv",
    "vif",
    "correlation",
]
PlotFormat = Literal["svg", "png"]
KINDS: tuple[PlotKind, ...] = get_args(PlotKind)

TITLES: dict[PlotKind, str] = {
    "fit": "The fit",
    "calibration": "Calibration",
    "effects": "Each feature's effect",
    "coefficients": "Size of each effect",
    "cost": "Descent",
    "cv": "Cross-validation",
    "residuals": "Linearity",
    "scale_location": "Even spread",
    "qq": "Normal errors",
    "influence": "Influential rows",
    "vif": "Collinearity",
    "correlation": "Correlations",
}
MEDIA_TYPES: dict[PlotFormat, str] = {"svg": "image/svg+xml", "png": "image/png"}


def why_absent(model: Model, kind: PlotKind) -> str | None:
    """Why the model has no such plot, as a clause; None if it has."""
    summary = model.summary
    if model.groups:
        return "each group has a model of its own, and the report draws how they differ"
    if model.state.left_out and kind in ("vif", "correlation"):
        return "the model was exported without its sums"
    match kind:
        case "fit":
            return None if model.sample or fitted_curves(model) else _why_no_rows(model)
        case "calibration" if not model.family:
            return "the model has no `family`"
        case "calibration":
            return None if model.sample else _why_no_rows(model)
        case "effects":
            return _why_no_effects(model)
        case "coefficients":
            slopes = summary.coefficients[model.design.shows_intercept :]
            estimated = any(slope.estimate is not None for slope in slopes)
            return None if estimated else "the model has no slopes"
        case "cost":
            return None if summary.training else f"the solver `{summary.solver}` does not descend"
        case "cv":
            tuning = summary.regularization and summary.regularization.tuning
            tuned = tuning and tuning.curve
            return None if tuned else "cross-validation chose no `alpha` or `n_components`"
        case "vif":
            return _why_no_vif(model)
        case "correlation":
            several = len({*model.reduced.held} & {*model.reduced.correlated()[1]}) > 1
            return None if several else "there are no two terms to compare"
    return _why_no_residuals(model, kind)


def applicable(model: Model) -> list[PlotKind]:
    return [kind for kind in KINDS if why_absent(model, kind) is None]


def _why_no_effects(model: Model) -> str | None:
    if not is_curved_or_searched(model):
        return "the model has no s() or ns() terms, and `auto` did not choose it"
    if model.state.left_out:
        return "the model was exported without its sums"
    return None if FeatureEffects(model).can_draw() else "no term follows one or two features"


def _why_no_vif(model: Model) -> str | None:
    if len(model.checks.vif) < 2:
        return "there are no two terms to compare"
    if all(entry.vif is None for entry in model.checks.vif):
        return "no term has a finite VIF, as when there are more terms than rows"
    return None


def _why_no_residuals(model: Model, kind: PlotKind) -> str | None:
    if model.sample is None:
        return _why_no_rows(model)
    if model.family and kind != "influence":
        return "a family's errors are not meant to be normal or even"
    if "residual_checks" not in model.statistics.theories and not model.family:
        return f"checks of the residuals do not hold for `{model.summary.solver}`"
    if not np.isfinite(model.sample.standardized).any():
        return "the fit is exact, and leaves no errors to examine"
    if kind != "qq" and not (model.design.terms or model.design.absorbed):
        return "the model predicts the same for every row"
    return None


def _why_no_rows(model: Model) -> str:
    if model.request.get("keep_sample") is False:
        return "the model was fitted with `keep_sample: false`, so it keeps no rows"
    return "the model keeps no rows, as it was imported, loaded from a file or appended to"


def render_plot(model: Model, kind: str, format: PlotFormat = "svg") -> bytes:
    if format not in MEDIA_TYPES:
        raise InvalidError("invalid_field", f"`format` is {quote(format)}. Use `svg` or `png`.")
    known = next((one for one in KINDS if one == kind), None)
    if known is None:
        raise _refusal(model, "unknown_plot", f"There is no plot called {quote(kind)}.")
    if reason := why_absent(model, known):
        raise _refusal(model, "plot_not_applicable", f"There is no `{kind}` plot, since {reason}.")
    chart = draw(model, known, format, titled=True)
    return chart.svg().encode() if format == "svg" else chart.png()


def draw(model: Model, kind: PlotKind, format: PlotFormat, *, titled: bool) -> "Chart":
    """`format` is needed this early since it decides which letters can be shown."""
    # Imported here, since matplotlib is slow to load and only workers always need it.
    from fitline.report.drawing import calibration, effects, fit, residuals, search, terms
    from fitline.report.drawing.chart import Chart

    painters = {
        "fit": fit.fit,
        "calibration": calibration.calibration,
        "effects": effects.effects,
        "coefficients": terms.coefficients,
        "cost": search.cost,
        "cv": search.cv,
        "residuals": residuals.residuals,
        "scale_location": residuals.scale_location,
        "qq": residuals.qq,
        "influence": residuals.influence,
        "vif": terms.vif,
        "correlation": terms.correlation,
    }
    chart = Chart(kind, TITLES[kind], format)
    painters[kind](chart, model)
    chart.finish(titled=titled)
    return chart


def draw_effect(model: Model, shown: Effect, name: str) -> "Chart":
    """One panel of `effects`, as a plot of its own for the page."""
    from fitline.report.drawing.chart import Chart
    from fitline.report.drawing.effects import effect

    chart = Chart(name, TITLES["effects"], "svg")
    effect(chart, chart.axes(), model, shown)
    chart.finish(titled=False)
    return chart


def _refusal(model: Model, code: str, cause: str) -> NotFoundError:
    kinds = applicable(model)
    offer = listing(f"`{kind}`" for kind in kinds) or "no plots"
    return NotFoundError(code, f"{cause} This model has {offer}.", {"plots": kinds})
