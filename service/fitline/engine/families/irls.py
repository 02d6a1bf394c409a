"""Iteratively reweighted least squares: one pass over the rows, and one summary, for each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fitline.engine.blocks import Block, RowSource
from fitline.engine.families.family import Family
from fitline.engine.families.working import Working, weighted_sum
from fitline.engine.linalg import Vector, sum_of_squares
from fitline.engine.solution import Line, Solution
from fitline.engine.summary import Summariser, Summary

MOST_STEPS = 100
_MOST_HALVINGS = 40
# A step is measured by its reach: the root of the sum, over the rows, of the squared change in η.
# Below this reach the deviance is as good as quadratic.
_SHORT = 1e-3
# Under separation each step moves some rows by 1 or more, and gains e times less than the last.
_NO_GAIN, _IDLE_STEPS = 1e-10, 3


@dataclass(frozen=True)
class Iterate:
    """The working rows at some coefficients."""

    summary: Summary
    deviance: float
    settled: bool = False  # whether the steps have become so short that tuning should end


# Solves the working rows, under any penalty. None if their weights have lost a direction.
Step = Callable[[Iterate], Solution | None]


@dataclass(frozen=True)
class Optimum:
    solution: Solution
    working: Iterate
    steps: int
    gain: float  # what the last step, which `working` has not taken, is expected to save


class NoOptimumError(ArithmeticError):
    def __init__(self, direction: Vector, steps: int, separated: bool) -> None:
        super().__init__(direction, steps, separated)
        self.direction, self.steps, self.separated = direction, steps, separated


@dataclass(frozen=True)
class Problem:
    family: Family
    rows: RowSource
    plain: Summary  # of the rows as they are
    shift: Vector  # of the working rows, and so of every line
    intercept: bool = True

    def at(self, line: Line | None, *, expected: bool = False) -> Iterate:
        working = Working(self.family, line, expected)
        seen = self.rows.run(partial(_WorkingPass, working, self.shift))
        return Iterate(seen.summariser.summary(), seen.deviance)

    def reach(self, step: Vector) -> float:
        plain = self.plain.shifted_to(self.shift)
        return math.sqrt(sum_of_squares(plain.times(step)) * plain.n / plain.weight_sum)


@np.errstate(over="ignore", invalid="ignore")
def maximise(
    problem: Problem,
    solve: Step,
    tolerance: float,
    start: tuple[Line, Iterate] | None = None,
    most_steps: int = MOST_STEPS,
) -> Optimum:
    """Ends once a step changes η by less than `tolerance`, as a root mean square."""
    line, here = start or (None, problem.at(None))
    n, row_weight = problem.plain.n, problem.plain.weight_sum / problem.plain.n
    step, last_gain, idle = np.zeros(len(problem.shift)), math.inf, 0
    for steps in range(1, most_steps + 1):
        if (solution := solve(here)) is None:
            raise NoOptimumError(step, steps, _is_running_off(problem, step, last_gain))
        if line is None:
            line, here = _first_guess(problem, solution.line)
            continue
        step = solution.line.theta - line.theta
        reach, gain = problem.reach(step), sum_of_squares(here.summary.times(step))
        # Rounding sets a floor, which is high for an ill-conditioned design or a far outlier.
        is_short = reach <= max(_SHORT, 1e-9 * problem.reach(line.theta))
        if reach <= tolerance * math.sqrt(n) or (is_short and here.settled and gain >= last_gain):
            return Optimum(solution, here, steps, gain)
        idle = idle + 1 if gain <= _NO_GAIN * row_weight and not is_short else 0
        if idle == _IDLE_STEPS:
            raise NoOptimumError(step, steps, not problem.family.has_dispersion)
        settled, last_gain = here.settled or reach <= 1e-5 * math.sqrt(n), gain
        if (moved := _descend(problem, line, here, step, checked=not is_short)) is None:
            break
        line, here = moved[0], replace(moved[1], settled=settled or steps >= MOST_STEPS // 4)
    raise NoOptimumError(step, steps, separated=False)


def _first_guess(problem: Problem, line: Line) -> tuple[Line, Iterate]:
    here = problem.at(line)
    rise = problem.family.shortfall(here.summary.weight_sum / problem.plain.weight_sum)
    if not rise or not problem.intercept:
        return line, here
    line = Line.of(line.shift, line.theta + rise * np.eye(1, len(line.theta))[0])
    return line, problem.at(line)


def _is_running_off(problem: Problem, step: Vector, gain: float) -> bool:
    no_gain = gain <= 1e-6 * problem.plain.weight_sum and problem.reach(step) > 0.1
    return no_gain and not problem.family.has_dispersion


def _descend(
    problem: Problem, line: Line, here: Iterate, step: Vector, *, checked: bool
) -> tuple[Line, Iterate] | None:
    """Halves the step until the deviance, with any penalty, does not rise."""
    moved, residual = here.summary.times(step), here.summary.root @ np.append(-line.theta, 1.0)
    # The step minimises the working squares plus a convex penalty, so the penalty falls by at
    # least this. Without a penalty it is zero.
    relief = 2 * float(moved @ (moved - residual))
    for halvings in range(_MOST_HALVINGS):
        share = 0.5**halvings
        there = problem.at(tried := Line.of(line.shift, line.theta + share * step))
        allowed = here.deviance + share * relief + 1e-11 * (here.deviance + abs(relief))
        if there.deviance <= allowed or not checked:
            return tried, there
    return None


class _WorkingPass:
    def __init__(self, working: Working, shift: Vector) -> None:
        self.working, self.summariser, self.deviance = working, Summariser(shift), 0.0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, block: Block) -> None:
        eta = self.working.eta(block)
        self.deviance += weighted_sum(block, self.working.family.deviance(block.y, eta))
        self.summariser.add(self.working.at(block, eta))

    def merge(self, later: Self) -> None:
        self.deviance += later.deviance
        self.summariser.merge(later.summariser)
