"""The plots: what each shows, and when it applies."""

from typing import Literal, get_args

import numpy as np

from fitline.model import Model
from fitline.report.curves import fitted_curves

PlotKind = Literal[
    "fit",
    "residuals",
    "scale_location",
    "qq",
    "influence",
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
HEALTHY: dict[PlotKind, str] = {
    "fit": "the points scatter evenly along the whole line.",
    "coefficients": "the effects that matter to you stand well clear of zero. Sizes are "
    "standardised, so they compare across units.",
    "cost": "the cost falls to the dashed optimum, and its excess over that keeps shrinking.",
    "cv": "the chosen value lies in a valley, or on a flat stretch. An error that is still "
    "falling at the edge means that a better value may lie beyond.",
    "residuals": "a shapeless cloud, whose trend stays near the dashed zero. A bow or a wave "
    "means that a term is missing.",
    "scale_location": "a level trend, near the dashed line. A slope means that some "
    "predictions are less sure than others.",
    "qq": "the points follow the line, mostly within the band. Ends that bend away are skew or "
    "heavy tails.",
    "influence": "no row lies beyond a dashed curve, or far from all the rest. The rows that "
    "pull hardest are numbered, counting from 0 as sent.",
    "vif": "every bar ends before 5. A term's overlap with its own powers and interactions "
    "lengthens its bar, but does no harm.",
    "correlation": "pale cells. Terms joined by a deep colour carry much the same information.",
}


def why_absent(model: Model, kind: PlotKind) -> str | None:
    """Why the model has no such plot, as a clause; None if it has."""
    summary = model.summary
    match kind:
        case "fit":
            return None if model.sample or fitted_curves(model) else _why_no_rows(model)
        case "coefficients":
            slopes = summary.coefficients[model.design.intercept :]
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
            several = len(model.design.dense_recipes) > 1
            return None if several else "there are no two terms to compare"
    return _why_no_residuals(model, kind)


def applicable(model: Model) -> list[PlotKind]:
    return [kind for kind in KINDS if why_absent(model, kind) is None]


def _why_no_vif(model: Model) -> str | None:
    if len(model.checks.vif) < 2:
        return "there are no two terms to compare"
    if all(entry.vif is None for entry in model.checks.vif):
        return "no term has a finite VIF, as when there are more terms than rows"
    return None


def _why_no_residuals(model: Model, kind: PlotKind) -> str | None:
    if model.sample is None:
        return _why_no_rows(model)
    if "residual_checks" not in model.statistics.theories:
        return f"checks of the residuals do not hold for `{model.summary.solver}`"
    if not np.isfinite(model.sample.standardized).any():
        return "the fit is exact, and leaves no errors to examine"
    if kind != "qq" and not model.design.terms:
        return "the model predicts the same for every row"
    return None


def _why_no_rows(model: Model) -> str:
    if model.request.get("keep_sample") is False:
        return "the model was fitted with `keep_sample: false`, so it keeps no rows"
    return "the model keeps no rows, as it was imported, loaded from a file or appended to"
