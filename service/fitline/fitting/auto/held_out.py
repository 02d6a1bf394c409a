"""What the searches' models did on the rows that were hidden from them."""

import math
from dataclasses import dataclass, field

import numpy as np

from fitline.engine.families.family import Family
from fitline.engine.families.scores import DevianceSums
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Mask, Vector, finite
from fitline.engine.search.trial import Trial
from fitline.fitting.auto.sample import Sample

# A few wild rows can put the search's RMSE this far behind, although it is right for the others.
_FORGIVEN = 1.1


@dataclass
class HeldOut:
    sample: Sample
    family: Family | None  # whose deviance is the error, in place of the RMSE
    offset: Vector
    errors: ErrorSums = field(default_factory=ErrorSums)
    _folds: list[tuple[Mask, Vector, Vector | None]] = field(default_factory=list)

    @np.errstate(over="ignore")
    def add(self, model: Trial, test: Mask) -> None:
        means, eta = model.predictions[test], None
        if model.family:
            means = model.family.mean(eta := means + self.offset[test])
        self.errors.merge(ErrorSums.of(self.sample.y[test], means, self.sample.weights[test]))
        self._folds.append((test, means, eta))

    def deviances(self, family: Family | None) -> DevianceSums | None:
        """None if a fold chose least squares, and predicted what the family cannot have."""
        if family is None:
            return None
        sample, sums = self.sample, DevianceSums()
        for test, means, eta in self._folds:
            if eta is None and not np.all(means > 0):
                return None
            linked = family.link(means) if eta is None else eta
            sums += DevianceSums.of(family, sample.y[test], linked, sample.weights[test])
        return sums

    @property
    def error(self) -> float | None:
        if not self.errors.n:
            return None
        if sums := self.deviances(self.family):
            return finite(sums.deviance / sums.weight)
        return finite(math.sqrt(self.errors.rss / self.errors.n))

    def is_behind(self, rival: "HeldOut") -> bool:
        own, other = self.errors, rival.errors
        if self.family and own.n:
            return self.error is None or self.error > (rival.error or math.inf)
        if own.rss <= other.rss:
            return False
        return not (own.absolute < other.absolute and own.rss < _FORGIVEN**2 * other.rss)
