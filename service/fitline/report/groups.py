"""The report of a model with `by`: how the groups differ, or one group among the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from fitline.contract.verdict import RATINGS
from fitline.engine.groups.stack import squares
from fitline.engine.linalg import Vector, finite
from fitline.fitting.groups.state import Groups
from fitline.model import Model
from fitline.model.groups import answers
from fitline.model.groups.verdict import Verdicts
from fitline.operations.groups.diagnose import group_warnings
from fitline.operations.groups.listing import find_group, groups_in, in_order
from fitline.report.drawing import groups as drawing
from fitline.report.drawing.chart import Chart

_MOST_PLOTS, _MOST_TERMS, _WORST = 6, 40, 10


@dataclass(frozen=True)
class Spread:
    """Of one coefficient, over the groups that stand alone or, if none does, over all."""

    place: int
    term: str
    pooled: float | None
    quantiles: list[float]  # 10%, 50% and 90%
    real: float | None  # the share of the spread that is more than noise
    effect: float  # how far that spread moves a prediction
    below: float | None  # the share of them that are below the group in view


def contents(model: Model, labels: Sequence[str] | None) -> dict[str, Any]:
    """What the template `groups.html` shows."""
    groups = groups_in(model)
    everyone, shown = np.arange(len(groups)), find_group(model, labels) if labels else None
    table = answers.coefficient_columns(model, groups, everyone)
    spreads = _spreads(model, groups, table, shown)
    leading = sorted(spreads, key=lambda one: -one.effect)
    plots = []
    for one in sorted(leading[:_MOST_PLOTS], key=lambda one: one.place):
        title, pooled = one.term, one.pooled
        columns = [table[name][:, one.place] for name in ("estimate", "ci_low", "ci_high")]
        if model.design.intercept and one.place == 0 and groups.has_sums:
            title, (pooled, columns) = "Prediction for the mean row", _at_the_means(model, groups)
        chart = Chart(f"group{one.place}", f"{title}, in each group", "svg")
        drawing.ranked(chart, groups, title, pooled, shown, *columns)
        plots.append((title, _finished(chart)))
    chart = Chart("errors", "Each group's error", "svg")
    drawing.errors(chart, model, groups, shown)
    common = {
        "spreads": sorted(leading[:_MOST_TERMS], key=lambda one: one.place),
        "n_spreads": len(spreads),
        "plots": plots,
        "errors_plot": _finished(chart),
        "ratings": RATINGS,
    }
    if shown is None:
        worst = in_order(model, "-verdict")[:_WORST]
        return common | {
            "group": None,
            "verdict": model.group_ruling,
            "findings": model.checks.findings,
            "notes": [notice.message for notice in model.warnings],
            "worst": answers.describe(model, groups, worst),
        }
    chosen = np.array([shown])
    return common | {
        "group": answers.describe(model, groups, chosen)[0],
        "verdict": Verdicts(model, groups, chosen).ruling(0),
        "findings": answers.findings_in(groups, shown),
        "notes": [notice.message for notice in group_warnings(model, shown)],
    }


def _at_the_means(model: Model, groups: Groups) -> tuple[float, list[Vector]]:
    """In place of the intercepts, whose differences mostly echo those of the slopes."""
    means, lines = model.state.summary.means, groups.lines
    row = np.append(1.0, means[:-1])
    fitted, leverage = lines.coefficients @ row, squares(row @ lines.hat)
    margin = lines.quantiles(slice(None), model.statistics.level) * np.sqrt(
        lines.variance * leverage
    )
    return float(fitted[-1]), [(fitted + side * margin)[:-1] for side in (0, -1, 1)]


def _finished(chart: Chart) -> Markup:
    chart.finish(titled=False)
    return Markup(chart.svg())


@np.errstate(all="ignore")
def _spreads(
    model: Model, groups: Groups, table: dict[str, Any], shown: int | None
) -> list[Spread]:
    own, spreads = groups.lines.cause[:-1] == 0, []
    counted = own if own.any() else ~own
    steps = np.append(np.inf, model.state.summary.spreads[:-1])[1 - model.design.intercept :]
    for place, pooled in enumerate(model.summary.coefficients):
        estimates = table["estimate"][counted, place]
        if np.isnan(estimates).any():
            continue
        low, middle, high = np.quantile(estimates, [0.1, 0.5, 0.9]).tolist()
        real = _beyond_noise(estimates, table["std_error"][counted, place]) if own.any() else None
        effect = float(np.nan_to_num((high - low) * steps[place], posinf=np.inf))
        below = (
            None if shown is None else float((estimates < table["estimate"][shown, place]).mean())
        )
        spreads.append(
            Spread(place, pooled.term, pooled.estimate, [low, middle, high], real, effect, below)
        )
    return spreads


def _beyond_noise(estimates: Vector, errors: Vector) -> float | None:
    """Higgins and Thompson's I²."""
    weights = 1 / np.square(errors)
    if len(estimates) < 2 or not np.isfinite(weights).all():
        return None
    q = float(weights @ np.square(estimates - np.average(estimates, weights=weights)))
    return finite(1 - (len(estimates) - 1) / max(q, len(estimates) - 1))
