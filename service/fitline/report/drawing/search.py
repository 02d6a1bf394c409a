"""How a solver came to its answer."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from fitline.model import Model
from fitline.report.drawing.chart import BLUE, DASHED, ORANGE, Chart, logarithmic
from fitline.report.text import number
from fitline.wording import count

# A range wider than this ratio hides its lower end on a plain axis.
_WIDE_RANGE = 100


def cost(chart: Chart, model: Model) -> None:
    training = model.summary.training
    assert training is not None
    epochs, costs = np.array([(step.epoch, step.cost) for step in training.cost_history]).T
    least = training.least_cost
    above = costs > least
    top, *lower = chart.panels(2 if above.any() else 1)
    marker = "o" if len(epochs) <= 30 else ""
    style = {"color": BLUE, "linewidth": 1.8, "marker": marker, "markersize": 3}
    top.plot(epochs, costs, label="Cost", **style)
    top.axhline(least, **DASHED, label=f"OLS optimum, {number(least)}")
    top.set_ylabel("RSS / 2n")
    if costs.max() > _WIDE_RANGE * least > 0:
        logarithmic(top, "y")
    for axes in lower:  # The cost soon looks flat, so only this shows whether it is still falling.
        axes.plot(epochs[above], costs[above] - least, **style)
        axes.set_ylabel("Above optimum")
        logarithmic(axes, "y")
    bottom = chart.figure.axes[-1]
    bottom.set_xlabel("Epoch")
    bottom.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    outcome = "Converged in" if training.converged else "Not converged after"
    chart.notes.append(f"{outcome} {count(training.epochs, 'epoch')}")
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
    axes.axvline(chosen, **DASHED | {"color": ORANGE}, label=f"Chosen: {number(chosen)}")
    if tuning.parameter == "alpha":
        logarithmic(axes, "x")
        axes.set_xlabel("Penalty, alpha")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("Components")
    if errors.max() > _WIDE_RANGE * errors.min() > 0:
        logarithmic(axes, "y")
    axes.set_ylabel(f"RMSE of {chart.name(model.summary.target, 20)}")
    chart.notes.append(f"On held-out rows, over {tuning.folds} folds")
    chart.legend()
