"""One plot of a model, as a file."""

from typing import TYPE_CHECKING

from fitline.errors import InvalidError, NotFoundError
from fitline.model import Model
from fitline.report.kinds import KINDS, TITLES, PlotFormat, PlotKind, applicable, why_absent
from fitline.wording import listing, quote

if TYPE_CHECKING:
    from fitline.report.drawing.chart import Chart

MEDIA_TYPES: dict[PlotFormat, str] = {"svg": "image/svg+xml", "png": "image/png"}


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
    # Imported here, since matplotlib is slow to load and most processes never draw.
    from fitline.report.drawing import fit, residuals, search, terms
    from fitline.report.drawing.chart import Chart

    painters = {
        "fit": fit.fit,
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


def _refusal(model: Model, code: str, cause: str) -> NotFoundError:
    kinds = applicable(model)
    offer = listing(f"`{kind}`" for kind in kinds) or "no plots"
    return NotFoundError(code, f"{cause} This model has {offer}.", {"plots": kinds})
