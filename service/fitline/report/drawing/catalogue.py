"""Which function draws which plot."""

from collections.abc import Callable

from fitline.model import Model
from fitline.report.drawing import fit, residuals, search, terms
from fitline.report.drawing.chart import Chart
from fitline.report.kinds import TITLES, PlotFormat, PlotKind

_PAINTERS: dict[PlotKind, Callable[[Chart, Model], None]] = {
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


def draw(model: Model, kind: PlotKind, format: PlotFormat, *, titled: bool) -> Chart:
    """`format` is needed this early since it decides which letters can be shown."""
    chart = Chart(kind, TITLES[kind], format)
    _PAINTERS[kind](chart, model)
    chart.finish(titled=titled)
    return chart
