"""The coefficient table. Undefined values are NaN."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.inference.covariance import Covariance, t_quantile
from fitline.engine.linalg import Vector
from fitline.engine.solution import Line
from fitline.engine.summary import Summary


@dataclass(frozen=True)
class CoefficientTable:
    """Position 0 is the intercept."""

    estimate: Vector
    std_error: Vector
    t: Vector
    p_value: Vector
    ci_low: Vector
    ci_high: Vector
    standardized: Vector


def coefficient_table(
    line: Line, summary: Summary, covariance: Covariance | None, level: float
) -> CoefficientTable:
    estimate = line.coefficients
    spreads = summary.spreads
    with np.errstate(divide="ignore", invalid="ignore"):
        standardized = np.concatenate([[np.nan], estimate[1:] * spreads[:-1] / spreads[-1]])
    if covariance is None:
        unknown = np.full(len(estimate), np.nan)
        return CoefficientTable(estimate, unknown, unknown, unknown, unknown, unknown, standardized)
    at_origin = covariance.of(np.concatenate([[1.0], -line.shift[:-1]])[None, :])
    errors = np.concatenate([at_origin.std_errors, covariance.std_errors[1:]])
    t = estimate / np.where(errors > 0, errors, np.nan)
    margin = t_quantile(level, covariance.df) * errors
    p_value = 2 * special.stdtr(covariance.df, -np.abs(t))
    return CoefficientTable(
        estimate, errors, t, p_value, estimate - margin, estimate + margin, standardized
    )
