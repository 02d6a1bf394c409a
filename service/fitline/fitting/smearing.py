"""Carries the factor that gives `original_mean` through an append, without the earlier rows."""

from functools import partial

import numpy as np

from fitline.design.target_scale import LOG_RATES, Smearing
from fitline.engine.blocks import RowSource
from fitline.engine.inference.errors import SmearingSums
from fitline.engine.linalg import finite, sum_of_squares
from fitline.engine.residuals import collect
from fitline.engine.summary import Summary
from fitline.fitting.estimation import Estimate
from fitline.fitting.state import Equation


@np.errstate(all="ignore")
def smearing_after_append(
    earlier: Equation, before: Summary, found: Estimate, rows: RowSource
) -> Smearing | None:
    """The earlier rows' summary gives the mean and variance of their residuals from the new fit.

    Whatever that adds to their variance is taken to be normal.
    """
    if (known := earlier.smearing) is None or known.exponential is None:
        return None
    line, rate = found.solution.line, LOG_RATES.get(found.spec.target.operation, 1.0)
    before, errors = before.shifted_to(line.shift), np.append(-line.theta, 1.0)
    residuals, mean = before.root @ errors, before.mean_of(errors)
    added = (sum_of_squares(residuals) - earlier.influence.rss) / before.weight_sum
    square = known.square + added
    wider = (square - mean**2) - (known.square - np.square(known.error))
    exponential = known.exponential * np.exp(rate * (mean - known.error) + rate**2 * wider / 2)
    new = collect(rows, found.solution, [partial(SmearingSums, rate)])[0].sums
    means = (before.n * np.array([mean, square, exponential]) + new) / found.summary.n
    return Smearing(float(means[0]), float(means[1]), finite(float(means[2])))
