"""Runs the checks of the errors in an order that keeps one fault from being taken for another.

A missed pattern is fitted first, since it also makes residuals look skewed, uneven and, in a sorted
file, serially correlated. Heteroscedasticity is scaled out before normality is tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.diagnostics.error_checks import (
    NonNormality,
    SerialCorrelation,
    UnevenSpread,
    check_order,
    check_shape,
    check_spread,
)
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE, SampleFit, standardised
from fitline.engine.linalg import Matrix, Vector
from fitline.engine.residuals import FULL_LEVERAGE

# With fewer residual degrees of freedom, only a gross fault of spread or shape shows.
MIN_DF = 15
# A smaller table is still checked if its model is simple, as a calibration's is.
FEWEST_ROWS, _ROWS_A_COEFFICIENT = 8, 2.5
# A bend that accounts for less of the residual variance than this is not reported.
MIN_SHARE = 0.02
# No curve leaves so small a share of a random walk.
NEARLY_EXACT = 0.002


@dataclass(frozen=True)
class Assessment:
    fit: SampleFit  # with any missed pattern
    spread: UnevenSpread | None = None
    order: SerialCorrelation | None = None
    shape: NonNormality | None = None

    @property
    def faults(self) -> set[str]:
        found = {
            "heteroscedasticity": self.spread,
            "autocorrelation": self.order,
            "non_normal_residuals": self.shape,
        }
        return {code for code, evidence in found.items() if evidence}


@dataclass(frozen=True)
class Bend:
    share: float  # of the residual variance
    p_value: float


def is_checkable(n: int, rank: float) -> bool:
    return n - rank >= MIN_DF or n >= max(FEWEST_ROWS, _ROWS_A_COEFFICIENT * rank)


def fit_sample(sample: Block, intercept: bool) -> SampleFit | None:
    """None when too few degrees of freedom are left."""
    series, y, n = sample.stacked(), _near_one(sample.y, intercept), len(sample.y)
    # With more columns than rows, the first few nearly always use them all up.
    if len(series) > n and not is_checkable(n, SampleFit(sample, series[:n], y, intercept).rank):
        return None
    fit = SampleFit(sample, series, y, intercept)
    return fit if is_checkable(n, fit.rank) else None


def fit_of_log(plain: SampleFit) -> SampleFit:
    y = np.log(plain.sample.y)
    return plain.of_target(replace(plain.sample, y=y), _near_one(y, plain.intercept))


def _near_one(y: Vector, intercept: bool) -> Vector:
    """In such units, nothing that the checks work out can overflow."""
    y = y - y[0] * intercept
    return np.asarray(y / (np.abs(y).max() or 1.0))


def is_exact(fit: SampleFit) -> bool:
    """Whether its residuals are only rounding."""
    y = fit.sample.y
    unit = float(np.abs(y - y[0] * fit.intercept).max()) or 1.0
    return fit.rss <= 1e-24 * len(y) * max(1.0, float(np.abs(y).max()) / unit / 1000) ** 2


def bend_along_fitted(fit: SampleFit) -> Bend | None:
    """Ramsey's test, which sees a curve that many features share."""
    if np.ptp(fitted := fit.fitted) < 1e-9:
        return None
    z = standardised(fitted, centre=fit.intercept)
    wider = fit.plus(np.array([z * z, z * z * z]))
    if (share := 1 - wider.rss / fit.rss) < MIN_SHARE:
        return None
    p_value = fit.p_value_of(wider)
    return Bend(share, p_value) if p_value < FALSE_ALARM_RATE / 2 else None


def assess(plain: SampleFit, numbers: Sequence[Vector], mended: Vector | None = None) -> Assessment:
    """`numbers` are the numeric features, and `mended` the predictions of a better model."""
    fit = plain if mended is None else plain.plus(mended[None] / (np.abs(mended).max() or 1.0))
    if is_exact(fit) or fit.rss <= 1e-20 * plain.rss:
        return Assessment(fit)
    order, fit = _check_serial(fit, plain, numbers)
    if is_exact(fit):
        return Assessment(fit)
    spread = check_spread(fit, plain.series)
    shape = check_shape(fit.studentized[fit.leverage < FULL_LEVERAGE])
    if shape and spread:
        shape = check_shape(spread.rescaled)
    return Assessment(fit, spread, order, shape)


def _check_serial(
    fit: SampleFit, plain: SampleFit, numbers: Sequence[Vector]
) -> tuple[SerialCorrelation | None, SampleFit]:
    """Neighbours resemble each other in any file that is sorted by the target, or by a feature
    whose curve is not quite followed. Neither makes it a time series."""
    if (order := check_order(fit)) is None:
        return None, fit
    sorting = list(filter(_is_sorted, numbers))
    # A sorted feature beside a sorted target may be time, with a target that only grows.
    if _is_sorted(fit.y) and not sorting:
        return None, fit
    for values in sorting if order.correlation > 0 and fit is not plain else ():
        flexible = fit.plus(_spline(values))
        explained = flexible.serial_correlation(flexible.residual) < order.correlation / 3
        if explained or flexible.rss < (0.05 if _is_smooth(fit) else NEARLY_EXACT) * plain.rss:
            return None, flexible
    return order, fit


def _is_sorted(values: Vector) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all()) and bool(steps.any())


def _is_smooth(fit: SampleFit) -> bool:
    """Whether the residuals' differences correlate, as a curve's do and a random walk's don't."""
    steps = np.diff(fit.residual)[fit.neighbours]
    return float(steps[1:] @ steps[:-1]) > 0.3 * float(steps @ steps)


def _spline(values: Vector) -> Matrix:
    pieces = min(40, max(2, len(values) // 15))
    knots = np.quantile(values, np.arange(1, pieces) / pieces)
    return np.maximum(values - knots[:, None], 0.0)
