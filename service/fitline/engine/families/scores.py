"""Mergeable sums that score a family's predictions: deviance, log loss, Brier score and AUC."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fitline.engine.families.family import Binomial, Family
from fitline.engine.linalg import Matrix, Vector

# Past this many rows, AUC takes log-odds to the nearest 1/1024, so that its memory is bounded.
_MOST_RANKED = 100_000
_BINS_A_UNIT, _WIDEST = 1024, 32


@dataclass(frozen=True)
class Ranking:
    """The weight of the ones and of the zeros at each log-odds."""

    rows: tuple[Matrix, ...] = ()  # η, ones and zeros, while the rows are few
    bins: Matrix | None = None

    @classmethod
    def of(cls, eta: Vector, ones: Vector, zeros: Vector) -> "Ranking":
        if len(eta) > _MOST_RANKED:
            return cls(bins=_binned(eta, ones, zeros))
        return cls((np.array([eta, ones, zeros]),))

    def __add__(self, later: Self) -> "Ranking":
        rows = (*self.rows, *later.rows)
        bins = [one.bins for one in (self, later) if one.bins is not None]
        if not bins and sum(part.shape[1] for part in rows) <= _MOST_RANKED:
            return Ranking(rows)
        return Ranking(bins=np.sum([*bins, *(_binned(*part) for part in rows)], axis=0))

    def auc(self) -> float | None:
        """The chance that a one outranks a zero, with ties as halves. None without both."""
        if self.bins is not None:
            ones, zeros = self.bins
        else:
            eta, *weights = np.hstack(self.rows)
            # Rounded, so that rows that differ only by rounding error tie.
            ranks = np.unique(np.rint(eta * 2.0**32), return_inverse=True)[1]
            ones, zeros = (np.bincount(ranks, one) for one in weights)
        pairs = float(ones.sum() * zeros.sum())
        return float(ones @ (np.cumsum(zeros) - zeros / 2)) / pairs if pairs > 0 else None


def _binned(eta: Vector, ones: Vector, zeros: Vector) -> Matrix:
    middle = _WIDEST * _BINS_A_UNIT
    bins = np.rint(np.clip(np.nan_to_num(eta), -_WIDEST, _WIDEST) * _BINS_A_UNIT).astype(np.intp)
    bins += middle
    return np.array([np.bincount(bins, one, 2 * middle + 1) for one in (ones, zeros)])


@dataclass(frozen=True)
class DevianceSums:
    weight: float = 0.0
    deviance: float = 0.0
    # Of a binomial's trials, each of which is 0 or 1.
    log_loss: float = 0.0
    squares: float = 0.0
    ranking: Ranking = field(default_factory=Ranking)

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def of(cls, family: Family, y: Vector, eta: Vector, weights: Vector | None) -> Self:
        weights = np.ones(len(y)) if weights is None else weights
        totals = float(weights.sum()), float(weights @ family.deviance(y, eta))
        if not isinstance(family, Binomial):
            return cls(*totals)
        squares = float(weights @ (np.square(y - family.mean(eta)) + y * (1 - y)))
        ranking = Ranking.of(eta, ones := weights * y, weights - ones)
        return cls(*totals, totals[1] / 2 + family.least_loss(y, weights), squares, ranking)

    def __add__(self, later: Self) -> "DevianceSums":
        return DevianceSums(*(mine + vars(later)[name] for name, mine in vars(self).items()))

    @property
    def is_binomial(self) -> bool:
        return bool(self.ranking.rows) or self.ranking.bins is not None
