"""The descent and cross-validation curves."""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fitline.formatting.numbers import number
from fitline.model import Model
from fitline.report.drawing.chart import BLUE, ORANGE, Chart, dashed, log_if_wide
from fitline.wording import count


def cost(chart: Chart, model: Model) -> None:
    training = model.summary.training
    assert training is not None
    epochs, costs = np.array([(step.epoch, step.cost) for step in training.cost_history]).T
    least = training.least_cost
    above = costs > least
    top, *lower = chart.panels(2 if above.any() else 1, shared=True)
    marker = "o" if len(epochs) <= 30 else ""
    style: dict[str, Any] = {"color": BLUE, "linewidth": 1.8, "marker": marker, "markersize": 3}
    top.plot(epochs, costs, label="Cost", **style)
    top.axhline(least, **dashed(), label=f"OLS optimum, {number(least)}")
    top.set_ylabel("RSS / 2n")
    log_if_wide(top, "y", least, costs.max())
    for axes in lower:  # The cost soon looks flat, so only this shows whether it is still falling.
        axes.plot(epochs[above], costs[above] - least, **style)
        axes.set_ylabel("Above optimum")
        log_if_wide(axes, "y", costs[above].min() - least, costs.max() - least)
    bottom = chart.figure.axes[-1]
    bottom.set_xlabel("Epoch")
    bottom.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    outcome = "Converged in" if training.converged else "Not converged after"
    chart.notes.append(f"{outcome} {count(training.epochs, 'epoch')}")
    chart.caption = (
        f"The cost went from {number(costs[0])} to {number(costs[-1])}. The least that it can be "
        f"is {number(least)}."
    )
    chart.figure.align_ylabels()
    chart.legend()


def cv(chart: Chart, model: Model) -> None:
    shrinkage = model.summary.regularization
    assert shrinkage is not None
    assert shrinkage.tuning is not None
    axes, tuning = chart.axes(), shrinkage.tuning
    values, errors = np.array(sorted((point.value, point.rmse) for point in tuning.curve)).T
    axes.plot(values, errors, color=BLUE, lw=1.8, marker="o" if len(values) <= 40 else "", ms=3.5)
    chosen = shrinkage.alpha or shrinkage.n_components or 0
    axes.axvline(chosen, **dashed(ORANGE), label=f"Chosen: {number(chosen)}")
    if tuning.parameter == "alpha":
        log_if_wide(axes, "x", values[0], values[-1])
        axes.set_xlabel("Penalty, alpha")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("Components")
    log_if_wide(axes, "y", errors.min(), errors.max())
    error = f"RMSE of {chart.name(model.summary.target, 20)}"
    axes.set_ylabel("Root mean deviance" if model.family else error)
    chart.notes.append(f"On held-out rows, over {tuning.folds} folds")
    best = int(np.argmin(errors))
    chart.caption = f"The error is least, {number(errors[best])}, at {number(values[best])}."
    if best in (0, len(values) - 1):
        chart.caption += " That is at the edge of what was tried."
    chart.legend()
