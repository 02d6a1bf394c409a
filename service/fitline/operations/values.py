"""From the engine's NaN to the answers' null."""

import math

import numpy as np

from fitline.engine.linalg import Indices, Vector


def finite(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def finite_list(values: Vector) -> list[float | None]:
    listed: list[float | None] = values.tolist()
    for position in np.flatnonzero(~np.isfinite(values)).tolist():
        listed[position] = None
    return listed


def for_each_row(values: Vector, rows: Indices, n_sent: int) -> list[float | None]:
    """One entry for each row sent; null for those not among `rows`."""
    if len(rows) < n_sent:
        values, answered = np.full(n_sent, np.nan), values
        values[rows] = answered
    return finite_list(values)
