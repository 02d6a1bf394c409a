"""Whether two sets of rows come from one population, and how far apart they are if not.

Both sets are samples. Their sizes are effective ones, and need not be whole.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.linalg import Matrix, Vector

# A bin holds at least this share of one set's rows, and this many of the smaller set's.
_LEAST_SHARE, _LEAST_ROWS = 0.02, 5


@dataclass(frozen=True)
class Sizes:
    old: float
    new: float

    @property
    def variance(self) -> float:
        """Of a difference of means, for values of variance 1."""
        return 1 / self.old + 1 / self.new

    @property
    def smaller(self) -> float:
        return min(self.old, self.new)


@dataclass(frozen=True)
class Gap:
    psi: float  # the population stability index, less what sampling alone would give
    p_value: float


def excess(old: Vector | float, new: Vector | float, sizes: Sizes) -> Vector:
    """The chance of so large a share among the new rows: exact for rare events, else cautious."""
    then, now = np.multiply(old, sizes.old), np.multiply(new, sizes.new)
    chance = special.betainc(np.maximum(now, 1e-9), then + 1, sizes.new / (sizes.old + sizes.new))
    return np.asarray(np.where(now > 0, chance, 1.0))


def two_sided(difference: float, variance: float, df: float = math.inf) -> float:
    if variance == 0:
        return float(difference == 0)
    return 2 * float(special.stdtr(min(df, 1e9), -abs(difference) / math.sqrt(variance)))


def compare_shares(old: Vector, new: Vector, sizes: Sizes, *, ordered: bool) -> Gap:
    """Tests for any change, and for one bin that swells. In `ordered` bins, a move and a change of
    spread are the likeliest, and get sharper tests of their own."""
    chances: list[float] = [float(excess(old, new, sizes).min()) * int(np.count_nonzero(old + new))]
    both = _merged(np.array([old, new]), max(_LEAST_SHARE, _LEAST_ROWS / sizes.smaller))
    counts, df = both * [[sizes.old], [sizes.new]], both.shape[1] - 1
    pooled = counts.sum(axis=0) / counts.sum()
    deviance = 2 * special.xlogy(counts, both / pooled).sum()
    # Williams' correction, for bins of few rows.
    deviance /= 1 + ((1 / pooled).sum() - 1) * sizes.variance / (6 * max(df, 1))
    chances.append(float(special.chdtrc(df, max(deviance, 0.0))) if df else 1.0)
    if ordered:
        scores = special.ndtri(np.cumsum(pooled) - pooled / 2)
        chances += [_by_scores(one, both, pooled, sizes) for one in (scores, scores**2)]
    then, now = both + max(0.5 / sizes.smaller, 1e-3)
    psi = float((now - then) @ np.log(now / then)) - df * sizes.variance
    return Gap(max(psi, 0.0), min(min(chances) * len(chances), 1.0))


def _merged(shares: Matrix, least: float) -> Matrix:
    """Neighbours are joined, and not the smallest bins: those are small partly by chance."""
    totals, starts = np.cumsum(shares, axis=1), [0]
    while True:
        before = totals[:, starts[-1] - 1] if starts[-1] else (0.0, 0.0)
        end = 1 + min(
            int(own.searchsorted(b + least)) for own, b in zip(totals, before, strict=True)
        )
        if end >= shares.shape[1] or (1 - totals[:, end - 1]).max() < least:
            return np.add.reduceat(shares, starts, axis=1)
        starts.append(end)


def _by_scores(scores: Vector, both: Matrix, pooled: Vector, sizes: Sizes) -> float:
    scores = scores - pooled @ scores
    means, common = both @ scores, float(pooled @ scores**2)
    apart = (both @ scores**2 - means**2) @ [1 / sizes.old, 1 / sizes.new]
    variance = max(common * sizes.variance, float(apart))
    return two_sided(means[1] - means[0], variance) if common > 1e-12 else 1.0


def compare_moments(mean: float, spread: float, reach: float, values: Vector, sizes: Sizes) -> Gap:
    """For old rows of which only these are known. `reach` is their greatest distance from the
    mean, and `spread` may be NaN. The index is that of two normal distributions."""
    step, now = float(values.mean()) - mean, float(values.var())
    then = spread**2 if math.isfinite(spread) else now
    if (wider := max(then, now)) <= (1e-12 * mean) ** 2:
        return Gap(0.0, 1.0) if abs(step) <= 1e-9 * abs(mean) else Gap(math.inf, 0.0)
    kurtosis = max(3.0, float((((values - values.mean()) / math.sqrt(wider)) ** 4).mean()))
    if now < then:  # The new rows may have missed a long tail.
        kurtosis = max(kurtosis, reach**2 / then)
    ratio = max(min(then, now) / wider, 1e-3)
    chances = (
        two_sided(step, wider * sizes.variance),
        two_sided(1 - ratio, (kurtosis - 1) * sizes.variance),
    )
    psi = (step**2 / wider * (1 + 1 / ratio) + ratio + 1 / ratio - 2) / 2 - 2 * sizes.variance
    return Gap(max(psi, 0.0), min(2 * min(chances), 1.0))
