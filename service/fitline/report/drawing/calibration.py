"""A family's predictions against what happened, in groups."""

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.families.reliability import reliability
from fitline.formatting.numbers import number
from fitline.model import Model
from fitline.report.drawing.chart import BLUE, Chart, dashed, evenly_drawn, log_if_wide


def calibration(chart: Chart, model: Model) -> None:
    axes, sample, family = chart.axes(), model.sample, model.family
    assert sample is not None
    assert family is not None
    even = evenly_drawn(model)
    if not even.all():
        chart.notes.append(f"A sample of {even.sum():,} of {model.summary.n_obs:,} rows")
    rows = Block(np.array(sample.rows)[even], [], sample.actual[even])
    groups = reliability(family, rows, sample.fitted[even])
    x, y, top = groups.predicted, groups.observed, family.mean(np.array(np.inf))
    low, high = (np.clip(y + side * 2 * groups.std_error, 0.0, top) for side in (-1, 1))
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    axes.plot(ends, ends, **dashed(), label="As predicted")
    axes.vlines(x, low, high, color=BLUE, linewidth=1.4)
    axes.plot(x, y, "o", color=BLUE, markersize=5, label="Group of rows ± 2 standard errors")
    kind = "probability" if family.name == "binomial" else "mean"
    axes.set(xlabel=f"Predicted {kind}", ylabel=f"Observed {kind.replace('probability', 'share')}")
    if family.link_name == "log" and low.min() > 0:
        for side in ("x", "y"):
            log_if_wide(axes, side, *ends)
    chart.legend()
    worst = int(np.argmax(np.abs(groups.z)))
    chart.caption = (
        f"The group that is most clearly off averages {number(y[worst], 3)}, where "
        f"{number(x[worst], 3)} was predicted."
    )
