"""A single fit's checks, made for every group at once. Each needs significance and size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.diagnostics import leakage
from fitline.engine.diagnostics.assessment import MIN_DF, MIN_SHARE
from fitline.engine.diagnostics.error_checks import (
    MIN_SERIAL_CORRELATION,
    MIN_SKEWNESS,
    MIN_SPREAD_RATIO,
    NORMAL_KURTOSIS,
)
from fitline.engine.diagnostics.sample_fit import ALREADY_IN, FALSE_ALARM_RATE
from fitline.engine.groups.batches import ByGroup
from fitline.engine.groups.lines import Lines
from fitline.engine.groups.patterns import missed_patterns
from fitline.engine.groups.residuals import Sums
from fitline.engine.groups.stack import Stack, squares, triangles
from fitline.engine.linalg import Indices, Mask, Matrix, Vector
from fitline.engine.residuals import FULL_LEVERAGE

# The order and the numbers are stored.
FAULTS = (
    *("leakage", "wrong_family", "multicollinearity", "nonlinearity", "negative_predictions"),
    *("clustered_errors", "heteroscedasticity", "autocorrelation", "non_normal_residuals"),
    "influential_rows",
)
UNCHECKED, PASSED, FOUND = range(3)
# The mean of the top fifth of a normal distribution.
_TOP_FIFTH = 1.4
_ROWS_TO_SHOW_A_FAMILY = 20

_Test = tuple[Vector, Vector, Mask]  # the size, p, and whether that size matters


@dataclass(frozen=True)
class Outcomes(ByGroup):
    """A column for each of `FAULTS`. A size and a p-value are kept only of what was found."""

    state: Matrix
    size: Matrix
    p_value: Matrix  # 0 for a check that is no test

    def record(
        self, fault: str, groups: Indices, found: Mask, size: Vector, p_value: Vector | float = 0.0
    ) -> None:
        column = FAULTS.index(fault)
        self.state[groups, column] = np.where(found, FOUND, PASSED)
        self.size[groups, column] = np.where(found, size, 0.0)
        self.p_value[groups, column] = np.where(found, p_value, 0.0)


@np.errstate(all="ignore")
def judge_errors(outcomes: Outcomes, groups: Indices, sums: Sums, lines: Lines) -> None:
    n, df = lines.df + lines.parameters, lines.df
    leverage, distance, outlier = sums.greatest.T
    p_value = np.minimum(1.0, 2 * special.stdtr(df - 1, -outlier) * n)
    steered = (distance > 1) | (p_value < FALSE_ALARM_RATE) | (leverage >= FULL_LEVERAGE)
    outcomes.record("influential_rows", groups, steered, distance, p_value)
    if not (is_large := df >= MIN_DF).any():
        return
    groups, sums, n, df = groups[is_large], sums.take(is_large), n[is_large], df[is_large]
    in_time = (sums.serial[:, 2] == 0) & (2 * sums.serial[:, 1] < n)
    share, by_chance = missed_patterns(sums, df)
    for fault, (size, p_value, matters) in {
        "nonlinearity": (share, by_chance, share >= MIN_SHARE),
        "heteroscedasticity": _spread(sums),
        "autocorrelation": _order(sums, n, df),
        "non_normal_residuals": _shape(sums),
    }.items():
        found = matters & (p_value < FALSE_ALARM_RATE)
        at = in_time | found | (fault != "autocorrelation")
        outcomes.record(fault, groups[at], found[at], size[at], p_value[at])


def judge_bounds(
    outcomes: Outcomes,
    groups: Indices,
    sums: Sums,
    stack: Stack,
    lines: Lines,
    never_negative: bool,
) -> None:
    """Whether the target is a yes or a no, a share or a count, and else if the fit goes below 0."""
    n, (not_binary, fractions, zeros, few, negative) = stack.n, sums.target.T
    low, lowest_fitted, high, highest_fitted = (sums.lowest * [1, 1, -1, -1]).T
    is_share = (high > 0.5) & (high <= 1) & ((lowest_fitted < 0) | (highest_fitted > 1))
    is_count = (fractions == 0) & (zeros >= 0.05 * n) & (few >= 0.1 * n)
    bounded = (not_binary == 0) | (
        (is_share | is_count) & (low >= 0) & (n >= _ROWS_TO_SHOW_A_FAMILY)
    )
    outcomes.record("wrong_family", groups, bounded, lowest_fitted)
    below = (lowest_fitted < -0.01 * stack.means[:, -1]) & ~bounded & never_negative
    below &= (negative >= 3) | (lowest_fitted < -np.sqrt(lines.rss / stack.weight_sum))
    outcomes.record("negative_predictions", groups, below, lowest_fitted)


@np.errstate(all="ignore")
def copies(stack: Stack, lines: Lines, columns: Sequence[int]) -> Vector:
    """The share of the target's variance in any of these columns that is all but a copy of it, and
    leaves the others nothing to explain though they do predict it; else 0."""
    at, centred, spreads = np.add(columns, 1), stack.r[:, 1:], stack.spreads
    unit = centred[:, :, at] / spreads[:, None, at - 1]
    explained = np.square(centred[:, None, :, -1] / spreads[:, None, -1:] @ unit)[:, 0]
    tss, left = np.square(spreads[:, -1:]), 1 - explained
    beside = lines.rss[:, None] / tss
    without = beside + np.square(lines.coefficients[:, at] / spreads[:, -1:]) / squares(
        lines.hat[:, at]
    )
    is_copy = (left <= 0.01) & (20 * left < without) & (without < 0.95) & (beside > 0.8 * left)
    is_copy &= stack.n[:, None] >= leakage.MIN_ROWS
    return np.asarray(np.where(is_copy, explained, 0.0).max(axis=1, initial=0.0))


def _spread(sums: Sums) -> _Test:
    n, total, with_sizes, own = sums.moments[:, :1], *sums.drivers.transpose(2, 0, 1)
    mean = sums.moments[:, 5:6] / n
    scatter = own - np.square(total) / n
    tried = scatter > ALREADY_IN * own
    # How far the mean size moves for one standard deviation of the driver.
    slope = np.where(tried, np.abs(with_sizes - total * mean) / np.sqrt(scatter * n), 0).max(axis=1)
    n, mean = n[:, 0], mean[:, 0]
    z = slope / np.sqrt(sums.moments[:, 6] / n - np.square(mean)) * np.sqrt(n)
    p_value = 2 * special.ndtr(-z) * np.maximum(tried.sum(axis=1), 1)
    ratio = (mean + _TOP_FIFTH * slope) / np.maximum(mean - _TOP_FIFTH * slope, mean / 10)
    return ratio, np.minimum(p_value, 1.0), ratio >= MIN_SPREAD_RATIO


def _order(sums: Sums, n: Vector, df: Vector) -> _Test:
    correlation = sums.serial[:, 0] / df
    # Many parameters alone correlate neighbouring residuals negatively.
    explained = (correlation < 0) & (-correlation < 2 * (n - df) / n)
    p_value = 2 * special.ndtr(-np.abs(correlation) * np.sqrt(n - 1))
    return correlation, p_value, (np.abs(correlation) >= MIN_SERIAL_CORRELATION) & ~explained


def _shape(sums: Sums) -> _Test:
    n = sums.moments[:, 0]
    mean, second, third, fourth = sums.moments[:, 1:5].T / n
    variance = second - mean**2
    skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5
    kurtosis = (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3
    p_value = special.chdtrc(2, np.square(_normal_scores(n, skewness, kurtosis)).sum(axis=0))
    low, high = NORMAL_KURTOSIS
    return (
        skewness,
        p_value,
        (np.abs(skewness) >= MIN_SKEWNESS) | (kurtosis <= low) | (kurtosis >= high),
    )


def _normal_scores(n: Vector, skewness: Vector, kurtosis: Vector) -> tuple[Vector, Vector]:
    """For D'Agostino's K². Jarque-Bera's p is far too small in the tail that many groups reach."""
    skew = skewness * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    tails = 3 * (n**2 + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    w = np.sqrt(2 * (tails - 1)) - 1
    first = np.arcsinh(skew * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2)
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    excess = (kurtosis + 6 / (n + 1)) / np.sqrt(variance)
    lean = 6 * (n**2 - 5 * n + 2) / ((n + 7) * (n + 9))
    lean *= np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    a = 6 + 8 / lean * (2 / lean + np.sqrt(1 + 4 / lean**2))
    root = np.cbrt((1 - 2 / a) / np.maximum(1 + excess * np.sqrt(2 / (a - 4)), 1e-9))
    return first, (1 - 2 / (9 * a) - root) / np.sqrt(2 / (9 * a))


@np.errstate(all="ignore")
def collinearity(
    stack: Stack, lines: Lines, terms: Sequence[tuple[list[int], list[int]]], intercept: bool
) -> Vector:
    """The greatest generalised VIF for each degree of freedom, as `Overlap.inflated` finds it.
    Each term is its positions, with those of its own powers and interactions."""
    worst = np.zeros(len(stack))
    columns = stack.for_model(intercept).r[:, int(intercept) :].transpose(0, 2, 1)
    for own, related in terms:
        log_vif = _log_volume(columns[:, own]) + _log_volume(lines.hat[:, own + related])
        worst = np.maximum(worst, (log_vif - _log_volume(lines.hat[:, related])) / len(own))
    return np.exp(np.minimum(worst, 700.0))


def _log_volume(rows: Matrix) -> Vector:
    """log det(A·Aᵀ)."""
    if rows.shape[1] <= 1:
        return np.asarray(np.log(squares(rows)).sum(axis=1))
    sides = triangles(rows.transpose(0, 2, 1)).diagonal(axis1=1, axis2=2)
    return np.asarray(2 * np.log(np.abs(sides)).sum(axis=1))
