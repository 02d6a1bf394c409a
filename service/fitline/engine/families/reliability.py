"""Whether a family's predictions come true on average, in groups from the lowest to the highest."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.blocks import Block
from fitline.engine.families.family import Family
from fitline.engine.linalg import Indices, Vector

_MOST_GROUPS, _FEWEST_ROWS = 10, 10


@dataclass(frozen=True)
class Reliability:
    """Each vector has an entry for each group."""

    predicted: Vector
    observed: Vector
    std_error: Vector  # of the difference
    slope: Vector  # the mean's rate of change with η

    @property
    def z(self) -> Vector:
        return (self.observed - self.predicted) / self.std_error

    @property
    def p_value(self) -> float:
        """Hosmer and Lemeshow's test, with variances that allow for overdispersion."""
        df = len(self.z) - 2
        return float(special.chdtrc(df, self.z @ self.z)) if df > 0 else math.nan

    @property
    def gap(self) -> float:
        """The root mean square error of η over the groups, beyond what chance explains."""
        # Weighted by precision: a group at the edge of the range says little about η.
        precision = float(np.sum(np.square(self.slope / self.std_error)))
        return math.sqrt(max(0.0, float(self.z @ self.z) - len(self.z)) / precision)


@np.errstate(all="ignore")
def reliability(family: Family, rows: Block, mean: Vector) -> Reliability:
    """Rows of one prediction share a group, and rows of one cluster count as one."""
    count = min(_MOST_GROUPS, max(1, len(mean) // _FEWEST_ROWS))
    rounded = np.log(mean).astype(np.float32)
    edges = np.quantile(rounded, np.arange(1, count) / count, method="lower")
    groups = np.unique(np.searchsorted(edges, rounded), return_inverse=True)[1]
    weights = np.ones(len(mean)) if rows.weights is None else rows.weights

    def total(values: Vector | float) -> Vector:
        return np.bincount(groups, weights * values).astype(np.float64)

    variance = _scatter(weights * (rows.y - mean), groups, rows.clusters)
    # A group in which nothing happened shows no scatter, though something could have.
    assumed = total(family.variance(mean))
    variance = np.maximum(variance, assumed * min(1.0, variance.sum() / assumed.sum()))
    eta, weight = family.link(mean), total(1.0)
    information = family.information(family.derivatives(mean, eta)[1])
    slope = total(np.sqrt(information * family.variance(mean))) / weight
    error = np.sqrt(np.maximum(variance, 1e-300)) / weight
    return Reliability(total(mean) / weight, total(rows.y) / weight, error, slope)


def _scatter(residuals: Vector, groups: Indices, clusters: Indices | None) -> Vector:
    if clusters is not None:
        cells, places = np.unique(clusters * _MOST_GROUPS + groups, return_inverse=True)
        residuals, groups = np.bincount(places, residuals).astype(np.float64), cells % _MOST_GROUPS
    return np.bincount(groups, np.square(residuals)).astype(np.float64)
