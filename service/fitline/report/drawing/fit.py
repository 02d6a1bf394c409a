"""The plot of the data and the fit."""

import numpy as np
from matplotlib.axes import Axes

from fitline.fitting.state import PlotSample
from fitline.formatting.numbers import number, percent
from fitline.model import Model
from fitline.report.cells import categories
from fitline.report.curves import Curves, fitted_curves
from fitline.report.drawing.chart import (
    BLUE,
    MUTED,
    ORANGE,
    SERIES,
    Chart,
    points,
    set_ticks,
    target_kind,
)


def fit(chart: Chart, model: Model) -> None:
    axes = chart.axes()
    chart.note_sample(model)
    if curves := fitted_curves(model):
        _along_the_feature(chart, axes, curves)
    elif model.sample and (model.design.terms or model.design.absorbed):
        _against_predicted(chart, axes, model, model.sample)
    elif model.sample:
        _about_the_constant(chart, axes, model, model.sample)
    set_ticks(axes, "y", target_kind(model))
    if model.sample and (error := model.summary.metrics.mae) and not model.design.weights:
        chart.caption = f"On average, a row lies {number(error, 3)} from its prediction."
        if model.robust_fit and model.robust_fit.n_set_aside:
            chart.caption += " That counts the rows set aside, which are not drawn."


def _along_the_feature(chart: Chart, axes: Axes, curves: Curves) -> None:
    model, sample = curves.model, curves.model.sample
    if sample and sample.axis is not None:
        groups = curves.group_of(sample.axis, sample.fitted)
        for group, color in enumerate([MUTED, *SERIES], start=-1):
            if (own := groups == group).any():
                points(axes, sample.axis[own], sample.actual[own], color, among=len(own))
    else:
        chart.notes.append("The model keeps no rows to show")
    if categories(model.design):
        _several_curves(chart, axes, curves)
    else:
        _one_curve(chart, axes, curves)
    if sample:
        _keep_rows_in_view(axes, sample)
    axes.set(xlabel=chart.name(curves.feature.name), ylabel=chart.name(model.design.response, 26))
    set_ticks(axes, "x", curves.feature.kind)


def _one_curve(chart: Chart, axes: Axes, curves: Curves) -> None:
    model, x, level = curves.model, curves.grid, percent(curves.model.summary.level)
    middle, lower, upper = curves.at(x, "confidence")
    axes.plot(x, middle[0], color=ORANGE, linewidth=2, label="Fit")
    if np.any(upper > lower):
        axes.fill_between(
            x, lower[0], upper[0], color=ORANGE, alpha=0.35, lw=0, label=f"{level} for the mean"
        )
        # Under weights, each row has a range of its own.
        if model.design.weights is None:
            _, lower, upper = curves.at(x, "prediction")
            axes.fill_between(
                x, lower[0], upper[0], color=ORANGE, alpha=0.1, lw=0, label=f"{level} for a new row"
            )
    chart.legend()


def _several_curves(chart: Chart, axes: Axes, curves: Curves) -> None:
    model = curves.model
    middles, lowers, uppers = curves.at(curves.grid, "confidence")
    for group, (name, _) in enumerate(curves.groups):
        color = SERIES[group]
        # matplotlib leaves a label that starts with an underscore out of the legend.
        shown = chart.name(f" {name}" if name.startswith("_") else name, 17)
        axes.plot(curves.grid, middles[group], color=color, linewidth=2, label=shown)
        axes.fill_between(curves.grid, lowers[group], uppers[group], color=color, alpha=0.2, lw=0)
    title = chart.name(", ".join(categories(model.design)), 24)
    if np.any(uppers > lowers):
        title += f" (bands: {percent(model.summary.level)} for the mean)"
    chart.legend(title)


def _keep_rows_in_view(axes: Axes, sample: PlotSample) -> None:
    """A curve that shoots off between two rows must not flatten them into a line."""
    values = np.concatenate([sample.actual, sample.fitted])
    if (span := np.ptp(values)) > 1e-9 * np.abs(values).max():
        low, high = axes.get_ylim()
        axes.set_ylim(max(low, values.min() - span), min(high, values.max() + span))


def _against_predicted(chart: Chart, axes: Axes, model: Model, sample: PlotSample) -> None:
    points(axes, sample.fitted, sample.actual, BLUE)
    ends = [sample.fitted.min(), sample.fitted.max()]
    axes.plot(ends, ends, color=ORANGE, linewidth=2, label="Actual = predicted")
    target = chart.name(model.design.response, 22)
    axes.set(xlabel=f"Predicted {target}", ylabel=f"Actual {target}")
    set_ticks(axes, "x", target_kind(model))
    chart.legend()


def _about_the_constant(chart: Chart, axes: Axes, model: Model, sample: PlotSample) -> None:
    points(axes, sample.rows, sample.actual, BLUE)
    axes.plot(sample.rows, sample.fitted, color=ORANGE, linewidth=2, label="Fit")
    axes.set(xlabel="Row", ylabel=chart.name(model.design.response, 26))
    chart.legend()
