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


def standard_errors(line: Line, covariance: Covariance) -> Vector:
    at_origin = covariance.of(np.concatenate([[1.0], -line.shift[:-1]])[None, :])
    return np.concatenate([at_origin.std_errors, covariance.std_errors[1:]])


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def coefficient_table(
    line: Line, summary: Summary, errors: Vector | None, df: int, level: float
) -> CoefficientTable:
    estimate, spreads = line.coefficients, summary.spreads
    standardized = np.concatenate([[np.nan], estimate[1:] * spreads[:-1] / spreads[-1]])
    errors = np.full(len(estimate), np.nan) if errors is None else errors
    t = estimate / np.where(errors > 0, errors, np.nan)
    margin = t_quantile(level, df) * errors
    p_value = 2 * special.stdtr(df, -np.abs(t))
    return CoefficientTable(
        estimate, errors, t, p_value, estimate - margin, estimate + margin, standardized
    )
