"""Runs the checks in an order that keeps one fault from being taken for another.

Curvature is fitted first, since it also makes residuals look skewed, uneven and, in a sorted
file, serially correlated. Heteroscedasticity is scaled out before normality is tested.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.blocks import Block
from fitline.engine.diagnostics.curvature import (
    Curvature,
    Curve,
    Improvement,
    TermLayout,
    find_curvature,
)
from fitline.engine.diagnostics.error_checks import (
    NonNormality,
    SerialCorrelation,
    UnevenSpread,
    check_order,
    check_shape,
    check_spread,
)
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.linalg import Matrix, Vector, norms
from fitline.engine.residuals import FULL_LEVERAGE

# With fewer residual degrees of freedom, only a gross fault of spread or shape shows.
MIN_DF = 15
# A smaller table is still checked if its model is simple, as a calibration's is.
FEWEST_ROWS, _ROWS_A_COEFFICIENT = 8, 2.5


@dataclass(frozen=True)
class Assessment:
    curvature: Curvature
    bic: float = 0.0  # of the fit with curvature, on the scale of the target as given
    # In the target's units: of the plain fit or, for a log, of the curved fit, back-transformed.
    rms_error: float = 0.0
    spread: UnevenSpread | None = None
    order: SerialCorrelation | None = None
    shape: NonNormality | None = None
    # A curve that no polynomial follows, seen because the file is sorted by it.
    missed_curve: tuple[int, Improvement] | None = None

    @property
    def faults(self) -> set[str]:
        found = {
            "nonlinearity": self.curvature or self.missed_curve,
            "heteroscedasticity": self.spread,
            "autocorrelation": self.order,
            "non_normal_residuals": self.shape,
        }
        return {code for code, evidence in found.items() if evidence}


def is_checkable(n: int, rank: float) -> bool:
    return n - rank >= MIN_DF or n >= max(FEWEST_ROWS, _ROWS_A_COEFFICIENT * rank)


def assess(sample: Block, layout: TermLayout, *, log_target: bool = False) -> Assessment | None:
    """None when too few degrees of freedom are left."""
    series = sample.stacked()
    y = np.log(sample.y) if log_target else sample.y
    jacobian = 2 * float(y.sum()) if log_target else 0.0
    # In units near 1, nothing below can overflow.
    unit = float(np.abs(y - y[0] * layout.intercept).max()) or 1.0
    fit = SampleFit(sample, series, (y - y[0] * layout.intercept) / unit, layout.intercept)
    if not is_checkable(len(y), fit.rank):
        return None
    noise_floor = 1e-24 * len(y) * max(1.0, float(np.abs(y).max()) / unit / 1000) ** 2
    noise_floor = max(noise_floor, 1e-20 * fit.rss)
    curvature = find_curvature(fit, layout) if fit.rss > noise_floor else Curvature(fit)
    found, curved = Assessment(curvature), curvature.fit
    if curved.rss > noise_floor:
        found, curved = _check_serial(found, fit, layout)
    errors = (found.curvature.fit if log_target else fit).residual * unit
    if log_target:  # with Duan's smearing
        ratios = np.exp(np.clip(errors / fit.roots, -50, 50))
        errors = fit.roots * sample.y * (1 - ratios.mean() / ratios)
    bic = found.curvature.fit.bic + 2 * len(y) * math.log(unit) + jacobian
    found = replace(found, bic=bic, rms_error=float(norms(errors[:, None], 0)[0]) / len(y) ** 0.5)
    if curved.rss <= noise_floor:
        return found
    spread = check_spread(curved, series)
    shape = check_shape(curved.studentized[curved.leverage < FULL_LEVERAGE])
    if shape and spread:
        shape = check_shape(spread.rescaled)
    return replace(found, spread=spread, shape=shape)


def _check_serial(
    found: Assessment, plain: SampleFit, layout: TermLayout
) -> tuple[Assessment, SampleFit]:
    """Neighbours resemble each other in any file that is sorted by the target, or by a feature
    whose curve is not quite followed. Neither makes it a time series."""
    fit, series = found.curvature.fit, plain.series
    order = check_order(fit)
    if order is None or (_is_sorted(fit.y) and not _may_be_time(series, layout.curves)):
        return found, fit
    for index, curve in enumerate(layout.curves):
        if order.correlation < 0 or not _is_sorted(series[curve.series]):
            continue
        flexible = fit.plus(_spline(series[curve.series]))
        explained = flexible.serial_correlation(flexible.residual) < order.correlation / 3
        if explained or (flexible.rss < 0.05 * plain.rss and _is_smooth(fit)):
            # The first search allowed for serial correlation, which was only this curve.
            curvature = find_curvature(plain.unordered(), layout)
            evidence = Improvement(1 - flexible.rss / fit.rss, fit.p_value_of(flexible))
            missed_curve = None if index in curvature.bends else (index, evidence)
            return replace(found, curvature=curvature, missed_curve=missed_curve), flexible
    return replace(found, order=order), fit


def _is_sorted(values: Vector) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all()) and bool(steps.any())


def _may_be_time(series: Matrix, curves: Sequence[Curve]) -> bool:
    """A sorted feature beside a sorted target may be time, with a target that only grows."""
    return any(_is_sorted(series[curve.series]) for curve in curves)


def _is_smooth(fit: SampleFit) -> bool:
    """Whether the residuals' differences correlate, as a curve's do and a random walk's don't."""
    steps = np.diff(fit.residual)[fit.neighbours]
    return float(steps[1:] @ steps[:-1]) > 0.3 * float(steps @ steps)


def _spline(values: Vector) -> Matrix:
    pieces = min(40, max(2, len(values) // 15))
    knots = np.quantile(values, np.arange(1, pieces) / pieces)
    return np.maximum(values - knots[:, None], 0.0)
