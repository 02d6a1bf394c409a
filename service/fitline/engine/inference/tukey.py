"""The studentized range, which adjusts the differences between all pairs of several means.

scipy integrates adaptively, value by value, which takes a minute for the pairs of a hundred means.
Both integrands are smooth and die away, so the trapezoid rule on fixed nodes is as exact.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from fitline.engine.inference.covariance import t_quantile
from fitline.engine.linalg import Matrix, Vector, slices

_STEP = 0.15
_NORMAL_NODES = np.arange(-52, 53) * _STEP
_NEGLIGIBLE_LOG = -40.0
_CELLS = 200_000


@np.errstate(all="ignore")
def p_values(t: Vector, n_means: int, df: int) -> Vector:
    """The chance that any pair of so many equal means has a t statistic this far from zero."""
    if n_means <= 2:
        return np.asarray(2 * special.stdtr(df, -np.abs(t)))
    squares, weights = _error_nodes(df)
    tails = [np.zeros(0)]
    for here in slices(len(t), max(1, _CELLS // (len(squares) * len(_NORMAL_NODES)))):
        # A large t comes from a small estimate of the error, so the nodes move there.
        size = np.minimum(np.abs(t[here, None]), 1e100)
        moved = np.log1p(size**2 / df)
        ranges = size * np.sqrt(2 * squares * np.exp(-moved))
        log_ratios = -df / 2 * (moved + squares * np.expm1(-moved))
        tails.append(np.exp(np.log(_range_tail(ranges, n_means)) + log_ratios) @ weights)
    return np.minimum(np.concatenate(tails), 1.0)


@lru_cache(maxsize=256)
def critical_t(level: float, n_means: int, df: int) -> float:
    """Intervals of so many standard errors hold for all the pairs at once."""
    unadjusted = t_quantile(level, df)
    if n_means <= 2:
        return unadjusted
    from scipy.optimize import brentq  # Slow to import, and most requests never need it.

    def excess(t: float) -> float:
        return float(p_values(np.array([t]), n_means, df)[0]) - (1 - level)

    bonferroni = -float(special.stdtrit(df, (1 - level) / (n_means * (n_means - 1))))
    return brentq(excess, 0.0, 2 * bonferroni) if excess(0.0) > 0 else 0.0


@lru_cache(maxsize=64)
def _error_nodes(df: int) -> tuple[Vector, Vector]:
    """Values of χ²/df, evenly spaced in their logs, and the chance of each."""
    logs = np.arange(-1000, 60) * min(0.1, math.sqrt(1 / df))
    log_density = df / 2 * (logs - np.expm1(logs))
    kept = log_density > _NEGLIGIBLE_LOG
    return np.exp(logs[kept]), special.softmax(log_density[kept])


def _range_tail(ranges: Matrix, n: int) -> Matrix:
    """The chance that n standard normal values span more than this, summed over their greatest."""
    half = ranges[..., None] / 2
    greatest = _NORMAL_NODES + half
    below, far_below = special.ndtr(greatest), special.ndtr(_NORMAL_NODES - half)
    any_far = -np.expm1((n - 1) * np.log1p(-np.minimum(far_below / below, 1.0)))
    density = np.exp((n - 1) * np.log(below) - greatest**2 / 2) * any_far
    return np.asarray(density.sum(axis=-1) * (n * _STEP / math.sqrt(2 * math.pi)))
