"""Each feature's effect: a curve, a curve for each level, a surface, or levels with bars."""

import math
from itertools import zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from fitline.model import Model
from fitline.model.families import fitted_quantity
from fitline.report.drawing.chart import (
    BLUE,
    DIVERGING,
    GRID,
    HEIGHT,
    INK,
    SERIES,
    SMALL,
    WIDTH,
    Chart,
    dashed,
    note,
    set_ticks,
)
from fitline.report.effects import Effect, FeatureEffects

_MOST_LEVELS = 16
_CONTOURS = 12


def effects(chart: Chart, model: Model) -> None:
    """All of them in one figure."""
    shown = list(FeatureEffects(model).largest())
    across = min(2, len(shown))
    down = math.ceil(len(shown) / across)
    chart.figure.set_size_inches(WIDTH * across, HEIGHT * down)
    for axes, one in zip_longest(chart.panels(down, across), shown):
        if one is None:
            axes.remove()
        else:
            effect(chart, axes, model, one)


def effect(chart: Chart, axes: Axes, model: Model, shown: Effect) -> None:
    first, *rest = shown.axes
    unit = f"Effect on {chart.name(fitted_quantity(model, model.summary.target), 20)}"
    if rest and bool(first.levels) == bool(rest[0].levels):
        _map(chart, axes, shown, unit)
    elif first.levels:
        _levels(chart, axes, shown)
        axes.set(xlabel=unit, ylabel=chart.name(first.name, 26))
    else:
        _curves(chart, axes, shown)
        axes.set(xlabel=chart.name(first.name), ylabel=unit)
        set_ticks(axes, "x", first.kind)


def _curves(chart: Chart, axes: Axes, shown: Effect) -> None:
    along, *rest = shown.axes
    values, margins = (
        part.reshape(len(along.grid), -1).T for part in (shown.values, shown.margins)
    )
    axes.axhline(0, **dashed())
    lines = []
    for place, (middle, margin) in enumerate(zip(values, margins, strict=True)):
        color, style = SERIES[place % len(SERIES)], "-" if place < len(SERIES) else ":"
        lines += axes.plot(along.grid, middle, color=color, linewidth=2, linestyle=style)
        if len(values) <= len(SERIES):
            band = middle - margin, middle + margin
            axes.fill_between(along.grid, *band, color=color, alpha=0.18, linewidth=0)
    for by in rest:
        axes.legend(
            lines,
            [chart.name(level, 13) for level in by.levels],
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            # A fixed way down, since a panel's margins are measured before it has its height.
            bbox_transform=offset_copy(axes.transAxes, chart.figure, y=-0.5),
            ncols=3 if len(lines) <= len(SERIES) else 4,
            frameon=False,
            fontsize=SMALL,
            labelcolor=INK,
            handlelength=1.4,
            columnspacing=1.0,
            borderpad=0,
        )
        some = f", {len(by.levels)} of {by.n_levels:,} levels" * (len(by.levels) < by.n_levels)
        note(axes, f"By {chart.name(by.name, 20)}{some}")


def _levels(chart: Chart, axes: Axes, shown: Effect) -> None:
    """Many levels are ranked, and too many to name are cut to both ends."""
    levels, order = shown.axes[0].levels, np.arange(len(shown.values))
    if not shown.axes[0].is_ordered:
        order = np.argsort(-shown.values, kind="stable")
    if len(order) > (2 * _MOST_LEVELS if shown.axes[0].is_ordered else _MOST_LEVELS):
        order = np.argsort(-shown.values, kind="stable")
        order = np.append(order[: _MOST_LEVELS // 2], order[-_MOST_LEVELS // 2 :])
        note(axes, f"The {_MOST_LEVELS // 2} highest and lowest of {len(levels):,} levels")
    values, margins, rows = shown.values[order], shown.margins[order], np.arange(len(order))
    known = np.isfinite(margins)
    axes.axvline(0, **dashed())
    axes.hlines(
        rows[known], (values - margins)[known], (values + margins)[known], color=BLUE, lw=1.6
    )
    axes.plot(values, rows, "o", color=BLUE, markersize=5)
    step = math.ceil(len(order) / _MOST_LEVELS)
    axes.set_yticks(rows[::step], [chart.name(levels[at], 18) for at in order[::step]], color=INK)
    axes.set_ylim(len(order) - 0.4, -0.6)
    axes.grid(False, axis="y")


def _map(chart: Chart, axes: Axes, shown: Effect, unit: str) -> None:
    across, up = shown.axes
    reach = float(np.nanmax(np.abs(shown.values))) or 1.0
    painted: ScalarMappable
    if across.levels:
        colors = DIVERGING.with_extremes(bad=GRID)
        painted = axes.pcolormesh(
            across.grid, up.grid, shown.values.T, cmap=colors, vmin=-reach, vmax=reach
        )
        names = [chart.name(level, 12) for level in across.levels]
        axes.set_xticks(across.grid, names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(up.grid, [chart.name(level, 12) for level in up.levels])
        if len(across.levels) < across.n_levels or len(up.levels) < up.n_levels:
            note(axes, f"Part of {across.n_levels:,} by {up.n_levels:,} levels")
    else:
        # A spike at the edge of the rows must not wash out the rest.
        reach = float(np.nanquantile(np.abs(shown.values), 0.97)) or reach
        steps = MaxNLocator(_CONTOURS, symmetric=True).tick_values(-reach, reach)
        painted = axes.contourf(
            across.grid, up.grid, shown.values.T, steps, cmap=DIVERGING, extend="both"
        )
        set_ticks(axes, "x", across.kind)
        set_ticks(axes, "y", up.kind)
        if np.isnan(shown.values).any():
            note(axes, "Blank where rows are too few")
    axes.grid(False)
    axes.set(xlabel=chart.name(across.name, 26), ylabel=chart.name(up.name, 24))
    chart.colorbar(painted, axes).set_label(unit, color=INK, fontsize=10)
