"""The Gaussian likelihood and the criteria built on it, as R's `lm` defines them."""

import math
from dataclasses import dataclass

from fitline.engine.summary import Summary


@dataclass(frozen=True)
class Likelihood:
    log_likelihood: float
    aic: float
    aicc: float | None
    bic: float


def likelihood(summary: Summary, rss: float, rank: float) -> Likelihood | None:
    """None for an exact fit, whose likelihood has no bound."""
    if rss <= 0:
        return None
    n, k = summary.n, rank + 1  # the error variance is a parameter too
    log_l = (summary.log_weight_sum - n * (math.log(2 * math.pi / n) + math.log(rss) + 1)) / 2
    return criteria(log_l, n, k)


def criteria(log_l: float, n: int, k: float) -> Likelihood:
    """Of a model with `k` parameters."""
    aic = 2 * k - 2 * log_l
    aicc = aic + 2 * k * (k + 1) / (n - k - 1) if n > k + 1 else None
    return Likelihood(log_l, aic, aicc, k * math.log(n) - 2 * log_l)
