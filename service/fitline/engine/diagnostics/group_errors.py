"""Whether the rows of a group err together, in a way that misleads the standard errors.

A coefficient's error is a sum of one score from each row. If the rows are independent, adding the
scores up by group first leaves their sum of squares much the same. That holds in any row order,
under uneven spread, and when the group is itself a term.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, special

from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE, SampleFit
from fitline.engine.linalg import Indices, Matrix, Vector, sum_of_squares

MIN_VARIANCE_RATIO = 1.5
# The intercept's variance grows with the groups' size however little their rows share.
MIN_SHARED = 0.1
_HINT = 0.1  # a p-value


@dataclass(frozen=True)
class SharedErrors:
    variance_ratio: float  # of a coefficient, with the groups allowed for over without
    p_value: float
    slope: int | None  # which of those tested; None for the intercept


def slope_weights(fit: SampleFit, series: Matrix, chosen: list[int]) -> Matrix:
    """For each chosen series: what each row's error adds to its coefficient, up to a factor."""
    if not chosen:
        return series[:0]
    centred = SampleFit(fit.sample, series[:0], fit.y, fit.intercept).residualise(series)
    return np.asarray(linalg.pinvh(centred @ centred.T, atol=1e-10)[chosen] @ centred)


def check_groups(
    fit: SampleFit, slopes: Matrix, codes: Indices, mean_size: float, *, is_term: bool, tried: int
) -> SharedErrors | None:
    """`mean_size` is a group's in all the rows, of which the fit may hold only some."""
    companions = _squared_sums(np.ones(len(codes)), codes) / len(codes) - 1
    if companions <= 0:
        return None
    variances, growth, found = (
        np.square(fit.studentized),
        max(1.0, (mean_size - 1) / companions),
        [],
    )
    tested: list[tuple[int | None, Vector]] = list(enumerate(slopes))
    tested += [] if is_term else [(None, fit.roots)]
    for slope, weights in tested:
        scores, squares = weights * fit.residual, np.square(weights) * variances
        ratio, overall = _variance_test(scores, squares, codes)
        if overall >= _HINT:
            continue
        # A few groups often hold most of the variance, so an equal say for each has more power.
        totals = np.bincount(codes, squares)[codes] + 1e-6 * squares.mean()
        p_value = _variance_test(scores / np.sqrt(totals), squares / totals, codes)[1]
        p_value *= len(tested) * tried
        shared = slope is not None or ratio - 1 >= MIN_SHARED * companions
        ratio = 1 + (ratio - 1) * growth
        if shared and p_value < FALSE_ALARM_RATE and ratio >= MIN_VARIANCE_RATIO:
            found.append(SharedErrors(ratio, p_value, slope))
    return max(found, key=lambda one: (one.slope is not None, one.variance_ratio), default=None)


def _variance_test(scores: Vector, squares: Vector, codes: Indices) -> tuple[float, float]:
    """The ratio, and its p-value by a χ² with the variance that it has under random signs.

    `squares` are the scores' own, with what the fit took from each residual given back."""
    if (total := float(squares.sum())) == 0:
        return 1.0, 1.0
    shares, ratio = squares / total, _squared_sums(scores, codes) / total
    half_variance = _squared_sums(shares, codes) - sum_of_squares(shares)
    if half_variance < 1e-12:
        return 1.0, 1.0
    return ratio, float(special.chdtrc(1 / half_variance, ratio / half_variance))


def _squared_sums(values: Vector, codes: Indices) -> float:
    return float(np.square(np.bincount(codes, values)).sum())


def runs_across(fit: SampleFit, codes: Indices) -> bool:
    """Whether the groups are only stretches of one series, whose errors run on past their ends."""
    ends = (np.diff(codes) != 0) & fit.neighbours
    if not 0 < 2 * ends.sum() <= fit.neighbours.sum():
        return False
    before, after = fit.residual[:-1][ends], fit.residual[1:][ends]
    across = float(before @ after) / (
        math.sqrt(sum_of_squares(before) * sum_of_squares(after)) or 1
    )
    within = fit.serial_correlation(fit.residual)
    return across > max(within / 2, 1.5 / math.sqrt(len(before)))
