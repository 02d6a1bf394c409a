"""Plots of the terms, which need no rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fitline.engine.diagnostics.collinearity import correlations
from fitline.engine.linalg import Matrix
from fitline.engine.penalties import unpenalised
from fitline.fitting.estimation import DEFAULT_MAX_VIF
from fitline.formatting.numbers import number, percent
from fitline.model import Model
from fitline.operations.diagnose import MOST_CORRELATED
from fitline.report.cells import categories
from fitline.report.drawing.chart import (
    AMBER,
    BLUE,
    DIVERGING,
    GREEN,
    GRID,
    HEIGHT,
    INK,
    MUTED,
    ORANGE,
    RED,
    SMALL,
    WIDE_RANGE,
    Chart,
    dashed,
    log_if_wide,
)
from fitline.wording import count, first_of, quote

_MOST_ROWS = 24
_NAME_ROOM = 22
# So many plain columns are usually a spectrum or a series, whose order means something.
_PROFILE_FROM = 60
_MOST_WRITTEN = 8
_MOST_NAMED = 20
_VIF_COLORS = {"ok": GREEN, "watch": AMBER, "high": ORANGE, "severe": RED}


def coefficients(chart: Chart, model: Model) -> None:
    names, effects, unit = _effects(chart, model)
    axes = chart.axes()
    if len(names) >= _PROFILE_FROM and not categories(model.design):
        _profile(chart, axes, names, effects)
        axes.set_ylabel("Standardised coefficient" if model.summary.metrics.tss else unit)
    else:
        order = np.argsort(-np.abs(effects[:, 0]), kind="stable")[:_MOST_ROWS]
        if len(order) < len(names):
            chart.notes.append(f"The {len(order)} largest of {len(names):,}")
        _forest(axes, effects[order])
        _name_rows(chart, axes, [names[index] for index in order])
        axes.set_xlabel(unit)
    largest = names[int(np.argmax(np.abs(effects[:, 0])))]
    chart.caption = f"The largest effect is that of {quote(largest)}."
    if np.isfinite(effects[:, 1]).any():
        clear = int(((effects[:, 1] > 0) | (effects[:, 2] < 0)).sum())
        chart.caption += f" Intervals that are clear of zero: {clear:,} of {len(names):,}."
        kind = "robust " * (model.robust_errors is not None)
        chart.notes.append(f"With {kind}{percent(model.summary.level)} confidence intervals")


def _effects(chart: Chart, model: Model) -> tuple[list[str], Matrix, str]:
    """The estimated slopes: their names, (estimate, low, high) for each, and their unit."""
    rows = model.summary.coefficients[model.design.shows_intercept :]
    slopes = [row.led_by_robust() for row in rows]
    effects = np.array([(c.estimate, c.ci_low, c.ci_high) for c in slopes], dtype=float)
    estimated, unit = np.isfinite(effects[:, 0]), "Coefficient"
    if any(slope.standardized is not None for slope in slopes):
        spreads = model.state.summary.spreads
        plain = unpenalised(len(spreads) - 1, model.design.penalties)
        unit, size = f"SDs of {chart.name(model.summary.target, 12)}", spreads[-1]
        if family := model.family:
            unit, size = f"Log {family.ratio_name}", np.sqrt(model.state.summary.weight_sum)
        effects *= (spreads[plain] / size)[:, None]
        unit += " per SD of the term"
    names = [slope.term for slope in slopes if slope.estimate is not None]
    return names, effects[estimated], unit


def _forest(axes: Axes, effects: Matrix) -> None:
    estimates, lows, highs = effects.T
    rows = np.arange(len(effects))
    unsure = ((lows <= 0) & (highs >= 0)) | (estimates == 0)
    axes.axvline(0, **dashed())
    for own, color, face in ((~unsure, BLUE, BLUE), (unsure, MUTED, "white")):
        ranged = own & np.isfinite(lows)
        axes.hlines(rows[ranged], lows[ranged], highs[ranged], color=color, linewidth=1.6)
        axes.plot(estimates[own], rows[own], "o", color=color, markerfacecolor=face, markersize=5)


def _profile(chart: Chart, axes: Axes, names: list[str], effects: Matrix) -> None:
    estimates, lows, highs = effects.T
    places = np.arange(len(names))
    axes.axhline(0, **dashed())
    axes.fill_between(places, lows, highs, color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(places, estimates, color=BLUE, linewidth=1.2)
    ticks = _spaced(len(names), 3)
    axes.set_xticks(ticks, [chart.name(names[tick], 14) for tick in ticks])
    axes.set_xlabel(f"{len(names):,} terms, in the table's order")


def vif(chart: Chart, model: Model) -> None:
    axes, entries = chart.axes(), model.checks.vif
    finite = [(entry.vif ** (1 / entry.df), entry) for entry in entries if entry.vif and entry.df]
    shown = sorted(finite, key=lambda pair: -pair[0])[:_MOST_ROWS]
    if len(shown) < len(finite):
        chart.notes.append(f"The {len(shown)} highest of {len(finite):,}")
    if len(finite) < len(entries):
        chart.notes.append(f"No finite VIF for {count(len(entries) - len(finite), 'term')}")
    values = [value for value, _ in shown]
    blamed = _overlapping(model)
    excused = [value > DEFAULT_MAX_VIF and entry.term not in blamed for value, entry in shown]
    colors = [
        MUTED if is_excused else _VIF_COLORS[entry.level]
        for is_excused, (_, entry) in zip(excused, shown, strict=True)
    ]
    chart.caption = f"The highest is {number(values[0], 3)}, for {quote(shown[0][1].term)}."
    if any(excused):
        chart.caption += (
            " A grey bar is long only by the term's own powers and interactions, or by group "
            "effects, which does no harm."
        )
    bars = axes.barh(range(len(shown)), values, height=min(0.62, 0.1 * len(shown)), color=colors)
    clear = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
    labels = [number(value, 3) for value in values]
    axes.bar_label(bars, labels, padding=4, fontsize=SMALL, color=INK, bbox=clear)
    for limit in (5, 10):
        axes.axvline(limit, **dashed(), zorder=0.8)
    if values[0] > WIDE_RANGE:
        log_if_wide(axes, "x", 1, values[0])
        axes.set_xlim(0.7, values[0] ** 1.3)
    else:
        axes.set_xlim(0, max(11, 1.18 * values[0]))
    _name_rows(chart, axes, [entry.term for _, entry in shown])
    several = any(entry.df > 1 for _, entry in shown)
    axes.set_xlabel("VIF, per degree of freedom" if several else "Variance inflation factor")


def _overlapping(model: Model) -> set[str]:
    """The terms that a finding blames. Without a full list from it, any term may be."""
    found = next((f.evidence for f in model.faults if f.code == "multicollinearity"), None)
    listed = {one["term"] for one in found["terms"]} if found else set()
    is_whole = found is None or len(listed) == found["n_terms"]
    is_checked = "degrees_of_freedom" in model.statistics.theories
    return listed if is_whole and is_checked else set(model.design.term_labels)


def _name_rows(chart: Chart, axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [chart.name(name, _NAME_ROOM) for name in names], color=INK)
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.grid(False, axis="y")
    chart.figure.set_figheight(max(HEIGHT, 0.9 + 0.18 * len(names)))


def correlation(chart: Chart, model: Model) -> None:
    axes = chart.axes()
    names, matrix = _correlations(chart, model)
    pairs = np.triu_indices(len(names), 1)
    if np.isfinite(matrix[pairs]).any():
        first, second = np.array(pairs)[:, np.nanargmax(np.abs(matrix[pairs]))]
        chart.caption = (
            f"The closest pair is {quote(names[first])} and {quote(names[second])}, with a "
            f"correlation of {number(matrix[first, second], 2)}."
        )
    if len(names) <= _MOST_NAMED:
        np.fill_diagonal(matrix, np.nan)
    colors = DIVERGING.with_extremes(bad=GRID)
    image = axes.imshow(matrix, colors, vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    ticks = list(range(len(names))) if len(names) <= _MOST_NAMED else _spaced(len(names), 8)
    labels = [chart.name(names[tick], 19) for tick in ticks]
    axes.set_yticks(ticks, labels, color=INK)
    angle, level = (45, "top") if len(ticks) <= _MOST_WRITTEN else (90, "center")
    axes.set_xticks(
        ticks, labels, color=INK, rotation=angle, va=level, ha="right", rotation_mode="anchor"
    )
    if len(ticks) > 14:
        axes.tick_params(labelsize=7.5)
    axes.grid(False)
    axes.spines["bottom"].set_visible(False)
    chart.figure.set_figheight(max(HEIGHT, 1.8 + 0.17 * len(ticks)))
    if len(names) <= _MOST_WRITTEN:
        _write_cells(axes, matrix)
        return
    chart.colorbar(image, axes, [-1, -0.5, 0, 0.5, 1])


def _correlations(chart: Chart, model: Model) -> tuple[list[str], Matrix]:
    """Without many-level categories, which would crowd out every other term."""
    spec, reduced = model.design, model.reduced
    held = set(reduced.held)
    columns = {c: name for name, c in zip(*reduced.correlated(), strict=True) if c in held}
    if left_out := [chart.name(spec.term_labels[index], 20) for index in spec.coded_terms]:
        chart.notes.append(f"Without {first_of(left_out[:3], len(left_out))}")
    if len(columns) > MOST_CORRELATED:
        chart.notes.append(f"The first {MOST_CORRELATED} of {len(columns):,} terms")
    shown = list(columns)[:MOST_CORRELATED]
    return [columns[column] for column in shown], correlations(reduced.summary, shown)


def _write_cells(axes: Axes, matrix: Matrix) -> None:
    for (row, column), value in np.ndenumerate(matrix):
        if np.isfinite(value):
            text = f"{round(value, 2) + 0.0:.2f}".replace("0.", ".").replace("-", "−")
            color = "white" if abs(value) > 0.75 else INK
            cell = axes.text(column, row, text, ha="center", va="center", size=8.5, color=color)
            cell.set_in_layout(False)


def _spaced(length: int, count: int) -> list[int]:
    """The middles of equal stretches, so that no label hangs over an end."""
    return [int((index + 0.5) * length / count) for index in range(count)]
