"""Checks of the errors' spread, order and shape. Each needs both significance and size."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.diagnostics.residual_tests import jarque_bera
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE, SampleFit, lengths, unit_length
from fitline.engine.linalg import Indices, Matrix, Vector
from fitline.engine.residuals import FULL_LEVERAGE

MIN_SPREAD_RATIO = 1.5
_MIN_VARIANCE_RATIO = 2.0
MIN_SERIAL_CORRELATION = 0.2
MIN_SKEWNESS = 0.75
NORMAL_KURTOSIS = (-1.3, 2.0)


@dataclass(frozen=True)
class UnevenSpread:
    series: int | None  # what the spread follows; None for the fitted values
    widest: str  # "high", "low", "extreme" or "middle" values of it
    ratio: float  # mean |residual| in the widest fifth of the rows over that in the narrowest
    p_value: float
    rescaled: Vector  # the residuals over their local spread


@dataclass(frozen=True)
class SerialCorrelation:
    correlation: float
    p_value: float
    within_clusters: bool  # neighbours nearly always share a cluster


@dataclass(frozen=True)
class NonNormality:
    skewness: float
    excess_kurtosis: float
    p_value: float


def check_spread(fit: SampleFit, series: Matrix) -> UnevenSpread | None:
    """Ranks the residuals' sizes, so that an outlier or heavy tails are not taken for a trend."""
    free = fit.leverage < FULL_LEVERAGE
    residual = fit.studentized[free]
    sizes = np.abs(residual)
    levels = np.vstack([series, fit.fitted])
    levels = levels if free.all() else levels.compress(free, axis=1)
    levels -= levels.mean(axis=1, keepdims=True)
    distances, ranks = np.abs(levels), _rows_below(sizes)
    distances -= distances.mean(axis=1, keepdims=True)
    unit = unit_length(ranks - ranks.mean())
    correlations = np.concatenate([one @ unit / lengths(one) for one in (levels, distances)])
    # On a tie, name a feature rather than the fitted values, and a one-sided trend if possible.
    best = int(np.argmax(np.abs(correlations) >= np.abs(correlations).max() * (1 - 1e-9)))
    two_sided, place = divmod(best, len(levels))
    driver = np.abs(levels[place]) if two_sided else levels[place]
    # Sizes that drift together with a drifting feature carry less evidence.
    drift = _autocorrelation(ranks) * _autocorrelation(driver)
    z = abs(correlations[best]) * math.sqrt(len(sizes) * min(1.0, (1 - drift) / (1 + drift)))
    p_value = min(1.0, 2 * float(special.ndtr(-z)) * len(correlations))
    if p_value >= FALSE_ALARM_RATE:
        return None
    order = driver.argsort()
    bins = _quantile_bins(driver, order, 5)
    means = np.bincount(bins, sizes) / np.bincount(bins)
    narrow, wide = sorted([float(means[0]), float(means[-1])])
    # What misleads standard errors is unequal variance, which a difference in shape need not bring.
    variances = (np.bincount(bins, np.square(sizes)) / np.bincount(bins))[[0, -1]]
    if wide < MIN_SPREAD_RATIO * narrow or variances.max() < _MIN_VARIANCE_RATIO * variances.min():
        return None
    widest = [["low", "high"], ["middle", "extreme"]][two_sided][int(means[-1] > means[0])]
    ratio = wide / max(narrow, 1e-6 * wide)
    rescaled = _rescaled(residual, driver, order)
    return UnevenSpread(place if place < len(series) else None, widest, ratio, p_value, rescaled)


def _autocorrelation(values: Vector) -> float:
    unit = unit_length(values - values.mean())
    return min(0.999, max(-0.999, float(unit[1:] @ unit[:-1])))


def _rows_below(values: Vector) -> Vector:
    order, below = values.argsort(), np.empty(len(values))
    ordered, places = values[order], np.arange(len(values))
    places[1:] *= ordered[1:] > ordered[:-1]
    below[order] = np.maximum.accumulate(places)
    return below


def _quantile_bins(values: Vector, order: Indices, count: int) -> Indices:
    """Bins of about equal size. Equal values share a bin, and a rare level gets its own."""
    ordered, n = values[order], len(values)
    edges = ordered[(np.arange(1, count) / count * (n - 1)).astype(np.intp)]
    # The fitted values of like rows differ by rounding, which must not part them.
    slack = 1e-9 * (edges[-1] - edges[0] or ordered[-1] - ordered[0])
    bins: Indices = (edges + slack).searchsorted(ordered)
    bins += (edges - slack).searchsorted(ordered, "right")
    # An edge that is a single row's value would make a bin of one row.
    bins -= bins & (np.bincount(bins) < n / (2 * count))[bins]
    bins[order] = ((np.bincount(bins) > 0).cumsum() - 1)[bins]
    return bins


def _rescaled(residual: Vector, driver: Vector, order: Indices) -> Vector:
    bins = _quantile_bins(driver, order, min(20, max(3, len(driver) // 25)))
    spreads = (np.bincount(bins, np.abs(residual)) / np.bincount(bins))[bins]
    return np.asarray(residual[spreads > 0] / spreads[spreads > 0])


def check_order(fit: SampleFit) -> SerialCorrelation | None:
    correlation = fit.serial_correlation(fit.residual)
    z = abs(correlation) * math.sqrt(fit.neighbours.sum())
    p_value = 2 * float(special.ndtr(-z))
    # Many parameters alone correlate neighbouring residuals negatively.
    explained_by_fit = correlation < 0 and -correlation < 2 * fit.rank / len(fit.y)
    if abs(correlation) < MIN_SERIAL_CORRELATION or p_value >= FALSE_ALARM_RATE or explained_by_fit:
        return None
    clusters = (fit.sample.clusters, fit.sample.second_clusters)
    together = any(holds_neighbours(fit, codes) for codes in clusters if codes is not None)
    return SerialCorrelation(correlation, p_value, together)


def holds_neighbours(fit: SampleFit, codes: Indices) -> bool:
    """Whether neighbouring rows are mostly of one group."""
    return bool(2 * (np.diff(codes)[fit.neighbours] == 0).sum() >= fit.neighbours.sum())


def check_shape(residual: Vector) -> NonNormality | None:
    z = unit_length(residual - residual.mean())
    n, squares = len(z), np.square(z)
    skewness, kurtosis = float(squares @ z) * math.sqrt(n), float(squares @ squares) * n - 3
    p_value = jarque_bera(n, skewness, kurtosis).p_value
    mild = abs(skewness) < MIN_SKEWNESS and NORMAL_KURTOSIS[0] < kurtosis < NORMAL_KURTOSIS[1]
    if mild or p_value >= FALSE_ALARM_RATE or not squares.any():
        return None
    return NonNormality(skewness, kurtosis, p_value)
