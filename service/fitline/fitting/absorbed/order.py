"""A panel's rows in time: with `order_by`, each level of a factor may be a series of its own."""

from dataclasses import replace
from functools import partial

import numpy as np

from fitline.design.frame import Frame
from fitline.engine.absorb.series import PanelNeweyWest, Series
from fitline.engine.inference.robust import default_lags
from fitline.engine.linalg import Vector
from fitline.engine.residuals import collect
from fitline.fitting.absorbed.within_fit import WithinFit
from fitline.fitting.order import Order
from fitline.tables.names import find


def _series(fit: WithinFit, times: Vector) -> Series | None:
    """The series are the levels of the first factor that has no time twice in a level."""
    kept = fit.panel.kept
    return next(filter(None, (Series.of(one[kept], times[kept]) for one in fit.panel.codes)), None)


def newey_west(fit: WithinFit, series: Series, lags: int | None) -> PanelNeweyWest:
    solution, lags = fit.found.solution, default_lags(series.n_times) if lags is None else lags
    start = partial(PanelNeweyWest, solution, series, lags)
    sandwich: PanelNeweyWest = collect(fit.rows, solution, [start])[0]
    return sandwich


def order_of(fit: WithinFit, frame: Frame, order: Order) -> tuple[Order, Series | None]:
    """Of the rows that are no singletons."""
    name, kept = find(fit.found.options.order_by or "", list(frame.columns)), fit.panel.kept
    if name and (series := _series(fit, frame.numbers(name))):
        return Order(series.positions), series
    if (positions := order.positions) is not None:
        order = replace(order, positions=(np.cumsum(kept) - 1)[positions[kept[positions]]])
    return order, None
