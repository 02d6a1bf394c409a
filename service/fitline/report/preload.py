"""A worker imports this as it starts, so that its first report waits for no library or font."""

from fitline.report import groups  # noqa: F401
from fitline.report.drawing import calibration, effects, fit, residuals, search, terms  # noqa: F401
from fitline.report.drawing.chart import Chart
from fitline.report.page import template

_chart = Chart("first", "", "svg")
_chart.axes().imshow([[0]])
_chart.finish(titled=False)
_chart.svg()
template("report")
