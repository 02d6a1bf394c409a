"""The sampling error of a mean over rows that may be related, in clusters or in time."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import fft, special

from fitline.engine.linalg import Indices, Mask, Vector, sum_of_squares

_TAIL = 0.002


@dataclass(frozen=True)
class Mean:
    estimate: float
    variance: float  # NaN if the rows cannot show it
    df: float

    @property
    def std_error(self) -> float:
        return math.sqrt(self.variance)

    def margin(self, level: float) -> float:
        return -float(special.stdtrit(self.df, (1 - level) / 2)) * self.std_error

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        if self.variance == 0:
            return float(self.estimate == 0)
        return 2 * float(special.stdtr(self.df, -abs(self.estimate) / self.std_error))


@dataclass(frozen=True)
class Relations:
    """With neither, the rows are unrelated."""

    clusters: tuple[Indices, ...] = ()  # each row's, numbered from 0
    times: Indices | None = None  # each row's place in time, which rows may share

    def __bool__(self) -> bool:
        return bool(self.clusters) or self.times is not None

    def take(self, chosen: Indices | Mask) -> Self:
        times = None if self.times is None else self.times[chosen]
        return type(self)(tuple(one[chosen] for one in self.clusters), times)

    def mean(self, values: Vector) -> Mean:
        n, estimate = len(values), float(values.mean())
        deviations = (values - estimate) / n
        plain = sum_of_squares(deviations) * n / (n - 1) if n > 1 else math.nan
        ways = [_clustered(deviations, codes) for codes in self.clusters]
        if self.times is not None:
            ways.append(_serial(_by_time(self.times, deviations)))
        if not ways:
            return Mean(estimate, plain, n - 1)
        variances, dfs = np.array(ways).T
        # Each way counts a row's own variance, which is wanted only once.
        variance = np.maximum(variances.sum() - (len(ways) - 1) * plain, variances.max())
        return Mean(estimate, float(variance), float(dfs.min()))

    def inflation(self, values: Vector) -> float:
        """How much the relations widen a mean's variance. In time it goes by neighbours alone,
        since a slow change within the rows may be the very thing that is looked for."""
        deviations, ratios = values - values.mean(), [1.0]
        if not 0 < (squares := sum_of_squares(deviations)) < math.inf:
            return 1.0
        for codes in self.clusters:
            variance, df = _clustered(deviations, codes)
            # From few clusters, the variance is itself unsure.
            doubt = (special.stdtrit(df, _TAIL) / special.ndtri(_TAIL)) ** 2
            ratios.append(variance / squares * doubt if df else 1.0)
        if self.times is not None and len(sums := _by_time(self.times, deviations)) > 2:
            spread = sum_of_squares(sums)
            correlation = float(sums[1:] @ sums[:-1]) / (spread or 1.0)
            # A short series understates it.
            correlation = min(max(correlation + (1 + 3 * correlation) / len(sums), 0.0), 0.999)
            ratios.append(spread / squares * (1 + correlation) / (1 - correlation))
        return min(max(ratios), len(values))


def _by_time(times: Indices, values: Vector) -> Vector:
    return np.bincount(times, values)[np.bincount(times) > 0].astype(np.float64)


def _clustered(deviations: Vector, codes: Indices) -> tuple[float, float]:
    """The jackknife over clusters. Unequal ones count as fewer."""
    shares = np.bincount(codes) / len(codes)
    if (size := np.count_nonzero(shares)) < 2:
        return math.nan, 0.0
    steps = np.bincount(codes, deviations) / (1 - shares)
    return sum_of_squares(steps) * (size - 1) / size, max(1 / sum_of_squares(shares) - 1, 1.0)


def _serial(sums: Vector) -> tuple[float, float]:
    """From the slowest cosines of the series, each of which is one degree of freedom (Lazarus,
    Lewis, Stock and Watson). A persistent series has fewer that are slow enough."""
    if (size := len(sums)) < 2:
        return math.nan, 0.0
    count = 0.4 * size ** (2 / 3)
    if (lagged := float(sums[1:] @ sums[:-1])) > 0:
        correlation = lagged / sum_of_squares(sums)
        count = min(count, size * (1 - correlation) / (2 * math.pi * math.sqrt(correlation)))
    df = max(1, int(count))
    return size * sum_of_squares(fft.dct(sums, norm="ortho")[1 : df + 1]) / df, df
