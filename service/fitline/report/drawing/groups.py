"""How the groups of a model with `by` differ."""

import numpy as np

from fitline.engine.linalg import Indices, Vector
from fitline.fitting.groups.state import Groups
from fitline.model import Model
from fitline.model.groups.answers import name_of
from fitline.report.drawing.chart import (
    AMBER,
    BLUE,
    HEIGHT,
    RED,
    Chart,
    dashed,
    log_if_wide,
    points,
)

_MOST_NAMED, _MOST_BARS, _MOST_POINTS = 30, 80, 1500


def ranked(
    chart: Chart,
    groups: Groups,
    title: str,
    pooled: float | None,
    shown: int | None,
    estimates: Vector,
    lows: Vector,
    highs: Vector,
) -> None:
    """The groups from the lowest estimate to the highest, each with its interval."""
    axes, order = chart.axes(), np.argsort(estimates, kind="stable")
    ranks = _thinned(chart, len(order), _MOST_BARS)
    if shown is not None:
        ranks = np.union1d(ranks, np.flatnonzero(order == shown))
    drawn, is_named = order[ranks], len(order) <= _MOST_NAMED
    heights = ranks if is_named else 100 * (ranks + 0.5) / len(order)
    for label, color, chosen in _kinds(groups, drawn, shown):
        at = drawn[chosen]
        axes.hlines(heights[chosen], lows[at], highs[at], color=color, linewidth=1, alpha=0.5)
        size = 5 if is_named or color == RED else 2.8
        axes.plot(estimates[at], heights[chosen], "o", color=color, ms=size, mew=0, label=label)
    if pooled is not None:
        axes.axvline(pooled, **dashed(), label="Pooled")
    if is_named:
        chart.figure.set_figheight(max(HEIGHT, 1 + 0.16 * len(ranks)))
        axes.set_yticks(ranks, [chart.name(name_of(groups, one), 18) for one in drawn.tolist()])
    else:
        axes.set_ylabel("Percentile among the groups")
    axes.set_xlabel(chart.name(title))
    chart.legend(columns=4)


def errors(chart: Chart, model: Model, groups: Groups, shown: int | None) -> None:
    axes, sizes = chart.axes(), groups.training.n
    drawn = np.argsort(sizes, kind="stable")[_thinned(chart, len(sizes), _MOST_POINTS)]
    drawn = drawn if shown is None else np.union1d(drawn, [shown])
    rse = np.sqrt(groups.lines.variance[drawn])
    for label, color, chosen in _kinds(groups, drawn, shown):
        points(axes, sizes[drawn[chosen]], rse[chosen], color, 1 if color == RED else len(drawn))
        axes.lines[-1].set_label(label)
    if (pooled := model.summary.pooled_metrics) and pooled.rse:
        axes.axhline(pooled.rse, **dashed(), label="Pooled")
    log_if_wide(axes, "x", sizes.min(), sizes.max())
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.set_xlabel("Rows in the group")
    axes.set_ylabel("Standard deviation of the errors")
    chart.legend(columns=4)


def _thinned(chart: Chart, total: int, most: int) -> Indices:
    if total <= most:
        return np.arange(total)
    chart.notes.append(f"{most:,} of {total:,} groups, evenly spaced")
    return ((np.arange(most) + 0.5) * total / most).astype(np.intp)


def _kinds(groups: Groups, drawn: Indices, shown: int | None) -> list[tuple[str, str, Indices]]:
    borrows, is_shown = groups.lines.cause[drawn] > 0, drawn == shown
    kinds = [
        ("Own fit", BLUE, ~borrows & ~is_shown),
        ("Borrows", AMBER, borrows & ~is_shown),
        ("This group", RED, is_shown),
    ]
    return [
        (label, color, np.flatnonzero(chosen)) for label, color, chosen in kinds if chosen.any()
    ]
