"""The families: each is a link, a deviance and the targets that it can hold.

η is the linear predictor and μ the mean. Row by row values are for a weight of one.
"""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from fitline.engine.linalg import Mask, Vector

# exp() of more than this, squared and summed, would overflow.
_LARGEST_LOG = 300.0


class Family(ABC):
    name: ClassVar[str]
    link_name: ClassVar[str]
    ratio_name: ClassVar[str]  # what exp(coefficient) is
    holds: ClassVar[str]  # its targets, in words
    # Whether the variance has a factor that the rows must estimate. If not, tests are by z.
    has_dispersion: ClassVar[bool] = False

    def link(self, mean: Vector) -> Vector:
        return np.log(mean)

    def mean(self, eta: Vector) -> Vector:
        return np.exp(eta)

    @abstractmethod
    def variance(self, mean: Vector) -> Vector: ...

    @abstractmethod
    def outside(self, y: Vector) -> Mask: ...

    @abstractmethod
    def start(self, y: Vector) -> Vector:
        """A mean near each target, whose link is finite."""

    @abstractmethod
    def deviance(self, y: Vector, eta: Vector) -> Vector: ...

    @abstractmethod
    def derivatives(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        """Of the log-likelihood by η: the first, and minus the second."""

    def information(self, curvature: Vector) -> Vector:
        """The curvature's expectation, on which standard errors rest."""
        return curvature

    @abstractmethod
    def saturated(self, y: Vector, weights: Vector) -> float:
        """The rows' part of the log-likelihood that no model changes; NaN if they have none."""

    def log_likelihood(self, deviance: float, saturated: float, weight_sum: float) -> float:
        return saturated - deviance / 2

    def likeliest_dispersion(self, mean_deviance: float) -> float:
        return 1.0

    def shortfall(self, mean_curvature: float) -> float:
        """What a first guess at η should be raised by, since Newton would gain only 1 a step."""
        return 0.0


class Binomial(Family):
    name, link_name, ratio_name = "binomial", "logit", "odds ratio"
    holds = "0 and 1, two words, or shares from 0 to 1 with their trials as `weights`"

    def link(self, mean: Vector) -> Vector:
        return np.asarray(special.logit(mean))

    def mean(self, eta: Vector) -> Vector:
        return np.asarray(1 / (1 + np.exp(np.minimum(-eta, 700.0))))

    def variance(self, mean: Vector) -> Vector:
        return mean * (1 - mean)

    def outside(self, y: Vector) -> Mask:
        return (y < 0) | (y > 1)

    def start(self, y: Vector) -> Vector:
        return (y + 0.5) / 2

    def deviance(self, y: Vector, eta: Vector) -> Vector:
        loss: Vector = np.log1p(np.exp(-np.abs(eta))) + ((eta > 0) - y) * eta
        if (shares := _shares(y)).any():
            loss[shares] = np.maximum(loss[shares] - _entropy(y[shares]), 0.0)
        return 2 * loss

    def least_loss(self, y: Vector, weights: Vector) -> float:
        """The log loss of the trials that is left when the deviance is zero."""
        shares = _shares(y)
        return float(weights[shares] @ _entropy(y[shares]))

    def derivatives(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        # From the rarer outcome's probability, which keeps its digits where 1 − μ would not.
        odds = np.exp(-np.minimum(np.abs(eta), _LARGEST_LOG))
        rarer = odds / (1 + odds)
        return (y - ~np.signbit(eta)) + np.copysign(rarer, eta), rarer * (1 - rarer)

    def saturated(self, y: Vector, weights: Vector) -> float:
        share, trials = y[shares := _shares(y)], weights[shares]
        if (trials <= 1).any():
            return math.nan
        ways = -np.log1p(trials) - special.betaln(trials * share + 1, trials * (1 - share) + 1)
        return float((ways - trials * _entropy(share)).sum())


class Poisson(Family):
    name, link_name, ratio_name = "poisson", "log", "rate ratio"
    holds = "counts, from 0 up"

    def variance(self, mean: Vector) -> Vector:
        return mean

    def outside(self, y: Vector) -> Mask:
        return y < 0

    def start(self, y: Vector) -> Vector:
        return y + 0.1

    def deviance(self, y: Vector, eta: Vector) -> Vector:
        gap = eta - np.log(np.where(y > 0, y, 1.0))
        return 2 * np.where(y > 0, y * (np.expm1(gap) - gap), np.exp(eta))

    def derivatives(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        mean = np.exp(np.clip(eta, -_LARGEST_LOG, _LARGEST_LOG))
        return y - mean, mean

    def saturated(self, y: Vector, weights: Vector) -> float:
        if (np.abs(y - np.rint(y)) > 1e-7).any():
            return math.nan
        return float(weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1)))


class Gamma(Family):
    name, link_name, ratio_name = "gamma", "log", "mean ratio"
    holds = "amounts above 0"
    has_dispersion = True

    def variance(self, mean: Vector) -> Vector:
        return np.square(mean)

    def outside(self, y: Vector) -> Mask:
        return y <= 0

    def start(self, y: Vector) -> Vector:
        return y

    def deviance(self, y: Vector, eta: Vector) -> Vector:
        gap = np.log(y) - eta
        return 2 * (np.expm1(gap) - gap)

    def derivatives(self, y: Vector, eta: Vector) -> tuple[Vector, Vector]:
        ratio = np.exp(np.clip(np.log(y) - eta, -_LARGEST_LOG, _LARGEST_LOG))
        return ratio - 1, ratio

    def information(self, curvature: Vector) -> Vector:
        return np.ones(len(curvature))

    def shortfall(self, mean_curvature: float) -> float:
        # A fit to the logs lies far below the mean of a very skewed target.
        return math.log(mean_curvature) if mean_curvature > 2 else 0.0

    def saturated(self, y: Vector, weights: Vector) -> float:
        return -float(weights @ np.log(y))

    def log_likelihood(self, deviance: float, saturated: float, weight_sum: float) -> float:
        """As in R, at a dispersion of the mean deviance."""
        shape = weight_sum / deviance if deviance > 0 else math.nan
        if shape < 1e4:
            constant = shape * math.log(shape) - shape - math.lgamma(shape)
        else:  # Stirling's series, since those terms would cancel.
            constant = math.log(shape / math.tau) / 2 - 1 / (12 * shape)
        return saturated + weight_sum * (constant - 0.5)

    def likeliest_dispersion(self, mean_deviance: float) -> float:
        """By Minka's approximation, which is within 1.5%."""
        half = mean_deviance / 2
        root = math.hypot(half - 3, math.sqrt(24 * half))
        return 12 * half / (root + 3 - half) if half < 3 else (root + half - 3) / 2


FAMILIES: dict[str, Family] = {one.name: one for one in (Binomial(), Poisson(), Gamma())}


def _shares(y: Vector) -> Mask:
    return (y > 0) & (y < 1)


def _entropy(share: Vector) -> Vector:
    return np.asarray(special.entr(share) + special.entr(1 - share))
