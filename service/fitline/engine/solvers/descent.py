"""What the descent solvers share: the rows in working units, the epoch loop, and the verdict.

The solvers step by the rows alone. The QR factor only tells the loop how far they have to go.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.factor import EXACT_ROUNDINGS, Factor
from fitline.engine.linalg import EPSILON, Matrix, Vector, norms
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Descent, Line, Problem, Settings, Solution
from fitline.errors import InvalidError

_MOST_COSTS = 1000
# The default number of epochs visits about this many cells, so a hopeless descent still ends.
_CELL_BUDGET = 500_000_000
_RUNAWAY = 1e12


@dataclass(frozen=True)
class Rows:
    """Row-major, scaled by √w with the weights averaging one."""

    z: Matrix
    y: Vector

    def gradient(self, w: Vector) -> Vector:
        return ((self.z @ w - self.y) @ self.z) / len(self.y)

    @cached_property
    def squared_lengths(self) -> Vector:
        return np.asarray(np.vecdot(self.z, self.z))

    @cached_property
    def curvature(self) -> float:
        return largest_curvature(self.z)


def largest_curvature(z: Matrix) -> float:
    """The largest eigenvalue of ZᵀZ/n by power iteration, erring on the high side."""
    direction: Vector = np.random.default_rng(0).standard_normal(size=z.shape[1:])
    estimate = 0.0
    for step in range(100):
        direction = ((z @ direction) @ z) / len(z)
        previous, estimate = estimate, float(norms(direction[:, None], axis=0)[0])
        if estimate == 0 or (step >= 8 and estimate <= previous * 1.002):
            break
        direction /= estimate
    return 1.05 * estimate or 1.0


@dataclass(frozen=True)
class Schedule:
    """An update rule, ready to run."""

    method: str
    rate: float
    epochs: Iterator[tuple[Vector, int]]  # after each epoch: the weights, and the updates made
    safe_rate: Callable[[], float] | None = None  # for rules that a caller's rate can upset
    # The rule has diverged if it ends with its cost this many times the starting one.
    tolerated_growth: float = 100.0


def descend(
    problem: Problem, settings: Settings, plan: Callable[[Rows, Settings], Schedule]
) -> Solution:
    started = time.perf_counter()
    factor = problem.factor
    units = _Units(factor, settings)
    assert problem.source is not None, "descent needs the rows"
    gathered = problem.source.run(partial(_Gather, units))
    schedule = plan(gathered.rows(), settings)
    gauge = _Gauge(factor, settings.tolerance)
    theta, history, updates = _run(schedule, units, gauge, settings)
    excess = gauge.excess_loss(history[-1])
    to_cost = 1 / (2 * factor.summary.n)
    shown = np.unique(np.linspace(0, len(history) - 1, _MOST_COSTS).round().astype(int))
    record = Descent(
        method=schedule.method,
        converged=excess <= (gauge.tolerance or gauge.optimum_tolerance),
        at_optimum=excess <= min(gauge.tolerance or math.inf, gauge.optimum_tolerance),
        epochs=len(history) - 1,
        updates=updates,
        seconds=time.perf_counter() - started,
        learning_rate=schedule.rate,
        costs=[(int(i), (gauge.least_rss + history[i]) * to_cost) for i in shown],
        least_cost=gauge.least_rss * to_cost,
        excess_loss=excess,
    )
    exact = gauge.least_rss == 0 and record.at_optimum
    rss = 0.0 if exact else gauge.least_rss + history[-1]
    return Solution(Line.of(factor.summary.shift, theta), rss, factor.inverse, descent=record)


def _run(
    schedule: Schedule, units: "_Units", gauge: "_Gauge", settings: Settings
) -> tuple[Vector, list[float], int]:
    """The final θ, the RSS above the least after each epoch, and the number of updates."""
    factor = units.factor
    budget = _CELL_BUDGET // (factor.summary.n * max(factor.rank, 1))
    most_epochs = settings.max_epochs or min(5000, max(100, budget))
    theta = units.theta(np.zeros(factor.rank))
    history, updates = [factor.excess_rss(theta)], 0
    first_rss = gauge.floor + gauge.least_rss + history[0]
    with np.errstate(over="ignore", invalid="ignore"):
        for epoch in range(1, most_epochs + 1):
            w, made = next(schedule.epochs)
            theta, updates = units.theta(w), updates + made
            history.append(factor.excess_rss(theta))
            if settings.progress:
                settings.progress("epochs", epoch, most_epochs)
            if not history[-1] <= _RUNAWAY * first_rss:
                break
            if gauge.tolerance > 0 and gauge.excess_loss(history[-1]) <= gauge.tolerance:
                break
    if not gauge.least_rss + history[-1] <= schedule.tolerated_growth * first_rss:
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


class _Gauge:
    def __init__(self, factor: Factor, tolerance: float | None) -> None:
        exact = factor.roundings_left(factor.solve(), factor.least_rss) <= EXACT_ROUNDINGS
        self.least_rss = 0.0 if exact or factor.tss == 0 else factor.least_rss
        self.floor = EPSILON * (factor.tss or float(factor.summary.sizes[-1]) ** 2 or 1.0)
        # Within this, each coefficient is within a tenth of a standard error of the optimum.
        self.optimum_tolerance = min(1e-6, 0.01 / max(factor.df_resid, 1))
        self.tolerance = self.optimum_tolerance if tolerance is None else tolerance

    def excess_loss(self, excess_rss: float) -> float:
        least = max(self.least_rss, self.floor)
        return max(0.0, (excess_rss - (least - self.least_rss)) / least)


class _Units:
    """Converts between the solver's working columns and the factor's."""

    def __init__(self, factor: Factor, settings: Settings) -> None:
        summary = factor.summary
        self.factor = factor
        self.origin = np.zeros(factor.size)
        scale = np.ones(factor.size)
        if settings.standardize:
            lengths = summary.spreads if factor.intercept else summary.sizes
            scale[1:] = lengths[:-1] / math.sqrt(summary.weight_sum)
            if factor.intercept:
                self.origin[:-1] = summary.means[:-1]
        self.row_scale = self.target_scale = math.sqrt(summary.n / summary.weight_sum)
        if factor.intercept and settings.learning_rate is None:
            self.origin[-1] = summary.means[-1] if factor.tss else summary.shift[-1]
            self.target_scale *= factor.tss > 0  # what varies in a constant target is rounding
        self.scale = scale[factor.kept]

    def theta(self, w: Vector) -> Vector:
        theta = self.factor.spread_out(w / self.scale)
        moved = self.origin - self.factor.summary.shift
        theta[0] += moved[-1] - theta[1:] @ moved[:-1]
        return theta


class _Gather:
    """The pass that lays all the rows out in working units."""

    def __init__(self, units: _Units) -> None:
        self.units = units
        self.blocks: list[Block] = []

    def add(self, block: Block) -> None:
        self.blocks.append(block)

    def merge(self, later: Self) -> None:
        self.blocks += later.blocks

    def rows(self) -> Rows:
        units, factor = self.units, self.units.factor
        z, y = np.empty((factor.summary.n, factor.rank)), np.empty(factor.summary.n)
        # One product picks the kept columns, scales them and turns them row-major.
        mixing = factor.spread_out(np.diag(units.row_scale / units.scale))
        end = len(y)
        while self.blocks:
            block = self.blocks.pop()
            here = slice(end - len(block.y), end)
            end = here.start
            shifted = ShiftedBlock(block, units.origin)
            columns = shifted.expanded()
            if wide := block.wide:
                indicators = slice(wide.start, wide.start + wide.width)
                columns[:, 1:][:, indicators] -= np.outer(columns[:, 0], units.origin[indicators])
            if factor.size <= 64:
                np.matmul(columns, mixing, out=z[here])
            else:
                np.multiply(columns[:, factor.kept], units.row_scale / units.scale, out=z[here])
            y[here] = shifted.y * units.target_scale
        return Rows(z, y)
