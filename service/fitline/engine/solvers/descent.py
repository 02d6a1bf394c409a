"""What the descent solvers share: the epoch loop and the test of convergence.

Updates use only the rows. The QR factor only measures the distance to the optimum.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fitline.engine.blocks import RowSource
from fitline.engine.factor import EXACT_ROUNDINGS, Factor
from fitline.engine.linalg import EPSILON, Vector
from fitline.engine.solution import Descent, DescentOptions, Line, Solution
from fitline.engine.solvers.working_rows import Units, WorkingRows, load_rows
from fitline.errors import InvalidError

_MOST_COSTS = 1000
# The default number of epochs visits about this many cells, so a slow descent still ends.
_CELL_BUDGET = 500_000_000
_DIVERGED_GROWTH = 1e12


@dataclass(frozen=True)
class Schedule:
    """An update rule, ready to run."""

    method: str
    rate: float
    epochs: Iterator[tuple[Vector, int]]  # after each epoch: the weights, and the updates made
    safe_rate: Callable[[], float] | None = None  # for rules that take the caller's rate
    # The rule has diverged if it ends with its cost this many times the starting one.
    tolerated_growth: float = 100.0


def descend(
    factor: Factor,
    source: RowSource,
    options: DescentOptions,
    plan: Callable[[WorkingRows, DescentOptions], Schedule],
) -> Solution:
    started = time.perf_counter()
    units = Units(factor, options)
    schedule = plan(load_rows(source, units), options)
    convergence = _Convergence(factor, options.tolerance)
    theta, history, updates = _run(schedule, units, convergence, options)
    excess = convergence.excess_loss(history[-1])
    to_cost = 1 / (2 * factor.summary.n)
    shown = np.unique(np.linspace(0, len(history) - 1, _MOST_COSTS).round().astype(int))
    record = Descent(
        method=schedule.method,
        converged=excess <= (convergence.tolerance or convergence.optimum_tolerance),
        at_optimum=excess <= min(convergence.tolerance or math.inf, convergence.optimum_tolerance),
        epochs=len(history) - 1,
        updates=updates,
        seconds=time.perf_counter() - started,
        learning_rate=schedule.rate,
        costs=[(int(i), (convergence.least_rss + history[i]) * to_cost) for i in shown],
        least_cost=convergence.least_rss * to_cost,
        excess_loss=excess,
    )
    exact = convergence.least_rss == 0 and record.at_optimum
    rss = 0.0 if exact else convergence.least_rss + history[-1]
    return Solution(Line.of(factor.summary.shift, theta), rss, factor.inverse, descent=record)


def _run(
    schedule: Schedule, units: Units, convergence: "_Convergence", options: DescentOptions
) -> tuple[Vector, list[float], int]:
    """The final θ, the RSS above the least after each epoch, and the number of updates."""
    factor = units.factor
    budget = _CELL_BUDGET // (factor.summary.n * max(factor.rank, 1))
    most_epochs = options.max_epochs or min(5000, max(100, budget))
    theta = units.theta(np.zeros(factor.rank))
    history, updates = [factor.excess_rss(theta)], 0
    first_rss = convergence.floor + convergence.least_rss + history[0]
    with np.errstate(over="ignore", invalid="ignore"):
        for epoch in range(1, most_epochs + 1):
            w, made = next(schedule.epochs)
            theta, updates = units.theta(w), updates + made
            history.append(factor.excess_rss(theta))
            if options.progress:
                options.progress("epochs", epoch, most_epochs)
            if not history[-1] <= _DIVERGED_GROWTH * first_rss:
                break
            if (
                convergence.tolerance > 0
                and convergence.excess_loss(history[-1]) <= convergence.tolerance
            ):
                break
    if not convergence.least_rss + history[-1] <= schedule.tolerated_growth * first_rss:
        raise _diverged(schedule, len(history) - 1)
    return theta, history, updates


def _diverged(schedule: Schedule, epochs: int) -> InvalidError:
    safe = schedule.safe_rate() if schedule.safe_rate else schedule.rate / 10
    rate = float(f"{0.67 * safe:.0e}")  # one digit, never rounded above the safe rate
    return InvalidError(
        "diverged",
        f"The cost grew instead of falling: by epoch {epochs}, a `learning_rate` of "
        f"{schedule.rate:g} had overshot. A rate of {rate:g} would be stable here. "
        "Or omit `learning_rate` and `standardize`, and the solver tunes itself.",
        {"suggested_learning_rate": rate},
    )


class _Convergence:
    def __init__(self, factor: Factor, tolerance: float | None) -> None:
        self.least_rss = factor.rss_above(EXACT_ROUNDINGS)
        self.floor = EPSILON * (factor.tss or float(factor.summary.sizes[-1]) ** 2 or 1.0)
        # Within this, each coefficient is within a tenth of a standard error of the optimum.
        self.optimum_tolerance = min(1e-6, 0.01 / max(factor.df_resid, 1))
        self.tolerance = self.optimum_tolerance if tolerance is None else tolerance

    def excess_loss(self, excess_rss: float) -> float:
        least = max(self.least_rss, self.floor)
        return max(0.0, (excess_rss - (least - self.least_rss)) / least)
