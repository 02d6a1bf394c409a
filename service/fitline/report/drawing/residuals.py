"""The four plots of the residuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from fitline.engine.linalg import Vector
from fitline.fitting.state import PlotSample
from fitline.formatting.numbers import number
from fitline.model import Model
from fitline.report.drawing.chart import (
    INK,
    MUTED,
    ORANGE,
    RED,
    SMALL,
    Chart,
    dashed,
    evenly_drawn,
    points,
    set_ticks,
    target_kind,
)
from fitline.tables.labels import label
from fitline.wording import count

# The mean of √|Z| for a standard normal Z.
_EVEN_SPREAD = 2**0.25 * math.gamma(0.75) / math.sqrt(math.pi)
_LABELLED_ROWS = 5
# About the least room, in points, that the influence plot's axes get.
_AXES_SIZE = np.array([275.0, 155.0])
_FEWEST_TREND_POINTS = 15
_TREND_STEPS = 60
_TREND_SPAN = 0.5
# Standard errors by which a trend must stray somewhere, among all its points, to be remarked on.
_CLEAR = 3.0
_NO_TREND = "There are too few different predictions to draw a trend."

Trend = tuple[Vector, Vector, Vector]


def residuals(chart: Chart, model: Model) -> None:
    axes, found = _along_fitted(chart, model, _sample(model).residual, 0.0, "Zero")
    axes.set_ylabel("Residual × √weight" if model.design.weights else "Residual")
    if found is None:
        chart.caption = _NO_TREND
        return
    x, mean, error = found
    at = int(np.argmax(np.abs(mean) - _CLEAR * error))
    chart.caption = "The trend stays within chance of zero."
    if abs(mean[at]) > _CLEAR * error[at]:
        side = "low" if mean[at] > 0 else "high"
        chart.caption = (
            f"Predictions near {_place(model, x[at])} are too {side}, by about "
            f"{number(abs(mean[at]), 2)} on average."
        )


def scale_location(chart: Chart, model: Model) -> None:
    sizes = np.sqrt(np.abs(_sample(model).standardized))
    axes, found = _along_fitted(chart, model, sizes, _EVEN_SPREAD, "Even spread")
    axes.set_ylabel("√|standardised residual|")
    axes.set_ylim(bottom=0)
    if found is None:
        chart.caption = _NO_TREND
        return
    x, mean, error = found
    wide, narrow = int(np.argmax(mean - _CLEAR * error)), int(np.argmin(mean + _CLEAR * error))
    chart.caption = "The trend is level, within chance."
    if mean[wide] - _CLEAR * error[wide] > mean[narrow] + _CLEAR * error[narrow]:
        ratio = (mean[wide] / max(mean[narrow], error[narrow], 1e-9)) ** 2
        chart.caption = (
            f"Errors are about {number(ratio, 2)} times as large at predictions near "
            f"{_place(model, x[wide])} as near {_place(model, x[narrow])}."
        )


def _place(model: Model, value: float) -> str:
    return label(round(value), "date") if target_kind(model) == "date" else number(value, 3)


def _along_fitted(
    chart: Chart, model: Model, values: Vector, reference: float, named: str
) -> tuple[Axes, Trend | None]:
    axes, sample = chart.axes(), _sample(model)
    chart.note_sample(model)
    points(axes, sample.fitted, values)
    axes.axhline(reference, **dashed(), label=named)
    typical = np.isfinite(values) & evenly_drawn(model)
    if found := trend(sample.fitted[typical], values[typical]):
        x, mean, error = found
        axes.plot(x, mean, color=ORANGE, linewidth=2, label="Trend ± 2 standard errors")
        axes.fill_between(x, mean - 2 * error, mean + 2 * error, color=ORANGE, alpha=0.2, lw=0)
    axes.set_xlabel(f"Predicted {chart.name(model.design.response)}")
    set_ticks(axes, "x", target_kind(model))
    chart.legend()
    return axes, found


def qq(chart: Chart, model: Model) -> None:
    axes, sample = chart.axes(), _sample(model)
    quantiles = sample.normal_quantiles
    if len(quantiles) < model.summary.n_obs:
        shown = f"{len(quantiles):,} of {model.summary.n_obs:,} rows"
        chart.notes.append(f"A sample of {shown}, thinned in the middle")
    points(axes, quantiles, sample.ordered_residuals)
    axes.plot(quantiles[[0, -1]], quantiles[[0, -1]], **dashed(), label="Normal")
    band = normal_band(quantiles)
    axes.fill_between(quantiles, *band, color=MUTED, alpha=0.18, lw=0, label="95% for each point")
    axes.set(xlabel="Normal quantile", ylabel="Residual, in SDs")
    chart.legend()
    ordered = sample.ordered_residuals
    chart.caption = (
        f"Residuals reach from {number(ordered[0], 2)} to {number(ordered[-1], 2)} SDs. As many "
        f"normal ones would reach about ± {number(quantiles[-1], 2)}."
    )


def normal_band(quantiles: Vector) -> tuple[Vector, Vector]:
    """Where 95% of normal samples put each ordered value: the k-th of n is Beta(k, n + 1 − k)."""
    ranks, n = np.arange(1.0, len(quantiles) + 1), float(len(quantiles))
    if n > 10:  # The points may be thinned, but each stands at (k − ½) / n, and the first is kept.
        n = 0.5 / special.ndtr(quantiles[0])
        ranks = special.ndtr(quantiles) * n + 0.5
    lower, upper = special.ndtri(special.betaincinv(ranks, n + 1 - ranks, [[0.025], [0.975]]))
    return lower, upper


def influence(chart: Chart, model: Model) -> None:
    axes, sample = chart.axes(), _sample(model)
    chart.note_sample(model)
    defined = np.isfinite(sample.standardized)
    if not defined.all():
        chart.notes.append(f"Not shown: {count(int((~defined).sum()), 'row')} of leverage 1")
    leverage, sizes = sample.leverage[defined], sample.standardized[defined]
    points(axes, leverage, sizes)
    reach = max(3.0, 1.25 * np.abs(sizes).max())
    axes.set(xlim=(0, 1.15 * leverage.max() or 1), ylim=(-reach, reach))
    axes.set(xlabel="Leverage", ylabel="Standardised residual")
    _cook_contours(axes, model.equation.influence.n_parameters)
    _label_worst(axes, sample)
    chart.legend()
    worst = int(np.argmax(np.where(defined, sample.cooks_distance, -1.0)))
    chart.caption = (
        f"{'Row' if defined.all() else 'Of those shown, row'} {sample.rows[worst]} pulls hardest, "
        f"with a Cook's distance of {number(sample.cooks_distance[worst], 2)}. Rows count from 0."
    )


def _cook_contours(axes: Axes, n_parameters: float) -> None:
    leverage = np.linspace(0, min(axes.get_xlim()[1], 1), 200)[1:]
    drawn = False
    for distance, color in ((0.5, MUTED), (1.0, RED)):
        size = np.sqrt(distance * n_parameters * (1 - leverage) / leverage)
        if size[-1] < axes.get_ylim()[1]:
            style = dashed(color)
            axes.plot(leverage, size, **style, label="1" if drawn else "Cook's distance 0.5")
            axes.plot(leverage, -size, **style)
            drawn = True


def _label_worst(axes: Axes, sample: PlotSample) -> None:
    worst = np.argsort(-sample.cooks_distance, kind="stable")[:_LABELLED_ROWS]
    worst = worst[np.isfinite(sample.standardized[worst])]
    spots = np.column_stack([sample.leverage[worst], sample.standardized[worst]])
    axes.plot(*spots.T, "o", color=ORANGE, markersize=5, markeredgewidth=0, label="Pull hardest")
    places = axes.transLimits.transform(spots) * _AXES_SIZE
    taken = [(place, np.array([3.0, 3.0])) for place in places]
    leader = {"arrowstyle": "-", "color": MUTED, "linewidth": 0.7, "shrinkA": 0}
    for index, spot, place in zip(worst, spots, places, strict=True):
        text = str(sample.rows[index])
        half = np.array([3.1 * len(text) + 1, 6.5])
        if (offset := _free_offset(place, half, taken)) is not None:
            taken.append((place + offset, half))
            # A short level leader would read as a minus sign.
            beside = offset[1] == 0 and abs(offset[0]) < half[0] + 10
            axes.annotate(
                text,
                tuple(spot),
                tuple(offset),
                textcoords="offset points",
                arrowprops=None if beside else leader,
                bbox={"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5},
                ha="center",
                va="center",
                fontsize=SMALL,
                color=INK,
            )


def _free_offset(place: Vector, half: Vector, taken: list[tuple[Vector, Vector]]) -> Vector | None:
    """The nearest offset at which a box of this half-size is in view and covers no other."""
    for gap in (4, 16, 30, 44):
        for direction in ((1, 0), (0, 1), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)):
            offset: Vector = (half + gap) * direction
            centre = place + offset
            in_view = (centre >= half).all() and (centre + half <= _AXES_SIZE).all()
            if in_view and all((np.abs(centre - at) >= half + size).any() for at, size in taken):
                return offset
    return None


def _sample(model: Model) -> PlotSample:
    assert model.sample is not None
    return model.sample


def trend(x: Vector, y: Vector) -> Trend | None:
    """A grid, the local linear mean of y along it, and that mean's standard error.

    Weights are tricube over the nearest half of the points, as in loess. It is not made robust,
    since it is the mean of the residuals that least squares takes to be zero.
    """
    if len(x) < _FEWEST_TREND_POINTS or np.ptp(x) <= 1e-12 * np.abs(x).max():
        return None
    unit = (x - x.min()) / np.ptp(x)
    # Quantiles keep the grid where the points are, and off a lone point far from the rest.
    grid = np.unique(np.quantile(unit, np.linspace(0.01, 0.99, _TREND_STEPS), method="nearest"))
    offsets = unit - grid[:, None]
    reach = np.maximum(np.quantile(np.abs(offsets), _TREND_SPAN, axis=1, keepdims=True), 1e-9)
    offsets /= reach
    weights = np.clip(1 - np.abs(offsets) ** 3, 0, None) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centre = (weights * offsets).sum(axis=1, keepdims=True)
    variance = (weights * (offsets - centre) ** 2).sum(axis=1, keepdims=True)
    kernel = weights * (1 - centre * (offsets - centre) / (variance + 1e-9))
    mean = kernel @ y
    errors = y - np.interp(unit, grid, mean)
    return x.min() + grid * np.ptp(x), mean, np.sqrt(kernel**2 @ errors**2)
