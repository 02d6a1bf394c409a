"""Mergeable sums of prediction errors, for scoring and for back-transforming a target."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.engine.factor import EXACT_ROUNDINGS
from fitline.engine.linalg import EPSILON, Vector, sum_of_squares
from fitline.engine.residuals import ResidualBlock


@dataclass
class ErrorSums:
    """On rows that the model may not have been fitted on."""

    n: int = 0
    rss: float = 0.0
    absolute: float = 0.0
    weight: float = 0.0
    origin: float = 0.0  # a value of the target, so that differences from it are exact
    mean: float = 0.0  # less the origin
    scatter: float = 0.0
    squares: float = 0.0

    @classmethod
    def of(cls, actual: Vector, predicted: Vector, weights: Vector | None) -> Self:
        if len(actual) == 0:
            return cls()
        roots = np.ones(len(actual)) if weights is None else np.sqrt(weights)
        errors, offsets = roots * (actual - predicted), actual - actual[0]
        mean = float(np.average(offsets, weights=weights))
        return cls(
            n=len(actual),
            rss=sum_of_squares(errors),
            absolute=float(np.abs(errors).sum()),
            weight=sum_of_squares(roots),
            origin=float(actual[0]),
            mean=mean,
            scatter=sum_of_squares(roots * (offsets - mean)),
            squares=sum_of_squares(roots * actual),
        )

    def merge(self, later: Self) -> None:
        if self.n == 0:
            vars(self).update(vars(later))
            return
        step = (later.origin - self.origin) + later.mean - self.mean
        share = later.weight / (self.weight + later.weight)
        self.scatter += later.scatter + self.weight * share * step * step
        self.mean += share * step
        for name in ("n", "rss", "absolute", "weight", "squares"):
            setattr(self, name, getattr(self, name) + getattr(later, name))

    @property
    def tss(self) -> float:
        """About these rows' own mean; 0 when they are constant."""
        constant = self.scatter <= (EXACT_ROUNDINGS * EPSILON) ** 2 * self.squares
        return 0.0 if constant else self.scatter


class SmearingSums:
    """Σe, Σe² and Σexp(rate·e) of the unweighted residuals, for Duan's smearing estimate."""

    def __init__(self, rate: float = 1.0) -> None:
        self.sums, self.rate = np.zeros(3), rate

    def add(self, part: ResidualBlock) -> None:
        errors = part.scaled / part.root_weights
        with np.errstate(over="ignore"):
            self.sums += [errors.sum(), errors @ errors, np.exp(self.rate * errors).sum()]

    def merge(self, later: Self) -> None:
        self.sums += later.sums
