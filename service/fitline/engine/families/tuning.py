"""Chooses a family's penalty by the deviance of held-out folds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.families.irls import Iterate, NoOptimumError, Problem, maximise
from fitline.engine.families.sample import HeldRows
from fitline.engine.families.steps import PlainStep, ShrunkStep
from fitline.engine.families.working import Working, weighted_sum
from fitline.engine.linalg import Vector
from fitline.engine.solution import Line, TuningCurve
from fitline.engine.summary import Summary, summarise

_TOLERANCE = 3e-3
# The path ends once so many weaker penalties in a row have done clearly worse than the best.
_PATIENCE, _CLEARLY = 4, 1.02
# Separated rows always favour a weaker penalty. None is tried that is weaker than a normal prior
# of this spread on each standardised coefficient.
_WIDEST_PRIOR = 5.0


@dataclass
class _Fold:
    problem: Problem
    held_out: Block
    start: tuple[Line, Iterate] | None = None

    def deviance(self, solve: ShrunkStep) -> float:
        """Of the held-out rows. Each fit starts where the last one ended."""
        family = self.problem.family
        line = maximise(self.problem, solve, _TOLERANCE, self.start).solution.line
        self.start = line, self.problem.at(line)
        eta = Working(family, line).eta(self.held_out)
        return weighted_sum(self.held_out, family.deviance(self.held_out.y, eta))


@np.errstate(over="ignore")
def tune(
    whole: Problem, sample: Block, make: Callable[[Summary, float], ShrunkStep], forward: bool
) -> TuningCurve | None:
    """The curve holds the root of the mean deviance. None if no fold can be fitted."""
    if not (folds := list(_folds(whole, sample, forward))):
        return None
    part = replace(whole, rows=HeldRows(sample), plain=summarise(HeldRows(sample)))
    step, deviances = make(part.plain, 0.0), []
    alphas = _candidates(part, step)
    for alpha in alphas.tolist():
        try:
            deviances.append(sum(one.deviance(make(one.problem.plain, alpha)) for one in folds))
        except NoOptimumError:
            break
        if min(deviances[-_PATIENCE:]) > _CLEARLY * min(deviances):
            break
    if not math.isfinite(min(deviances, default=math.inf)):
        return None
    weight = sum(weighted_sum(one.held_out, np.ones(len(one.held_out.y))) for one in folds)
    roots = np.sqrt(np.minimum(np.array(deviances) / weight, 1e300))
    # More rows need less: a ridge's best strength falls as 1/n, and a lasso's as 1/√n.
    scale = (part.plain.n / whole.plain.n) ** (0.5 if step.l1_ratio else 1.0)
    return TuningCurve(alphas[: len(roots)] * scale, roots, len(folds))


def _candidates(problem: Problem, step: ShrunkStep) -> Vector:
    """Every other one of those that suit the working rows of the model without slopes."""
    null = maximise(problem, PlainStep(problem.plain, step.intercept, []), 1e-9)
    alphas = step.fits(null.working.summary).candidates()[::2]
    if problem.family.has_dispersion or not step.standardize:
        return alphas
    weakest = 1 / (max(problem.plain.weight_sum, problem.plain.n) * _WIDEST_PRIOR**2)
    return alphas[: max(_PATIENCE, int((alphas >= weakest).sum()))]


def _folds(whole: Problem, sample: Block, forward: bool) -> Iterator[_Fold]:
    assert sample.folds is not None
    for number in np.unique(sample.folds).tolist():
        training = sample.take(sample.folds < number if forward else sample.folds != number)
        # With only zeros, or only ones, even the intercept has no optimum.
        if len(training.y) and has_optimum(whole, float(training.y.mean())):
            rows = HeldRows(training)
            problem = replace(whole, rows=rows, plain=summarise(rows))
            yield _Fold(problem, sample.take(sample.folds == number))


@np.errstate(divide="ignore", invalid="ignore")
def has_optimum(problem: Problem, mean: float) -> bool:
    return bool(np.isfinite(problem.family.link(np.array(mean))))
