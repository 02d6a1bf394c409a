"""Prediction intervals for one new count, amount or share.

They are calibrated as least squares' are, on a scale where the family's errors have about one size.
A whole count is spread evenly over the unit above it, so that its quantiles can be told apart, and
the ends are rounded down again.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fitline.engine.blocks import Block
from fitline.engine.calibration import Calibration, Predicted
from fitline.engine.families.family import Family
from fitline.engine.hashing import random_keys
from fitline.engine.left_out import LeftOut
from fitline.engine.linalg import Vector

_Transform = Callable[[Vector], Vector]
# For each family: its variance-stabilising transform, and the way back into its range.
_STEADY: dict[str, tuple[_Transform, _Transform]] = {
    "poisson": (np.sqrt, lambda t: np.square(np.maximum(t, 0.0))),
    "gamma": (np.log, np.exp),
    "binomial": (
        lambda share: np.arcsin(np.sqrt(share)),
        lambda t: np.square(np.sin(np.clip(t, 0.0, np.pi / 2))),
    ),
}


@dataclass(frozen=True)
class Outcomes:
    family: Family
    whole: bool  # whether they are whole counts

    def steady(self, values: Vector) -> Vector:
        return _STEADY[self.family.name][0](values)

    def centre(self, eta: Vector) -> Vector:
        return self.family.mean(eta) + 0.5 * self.whole

    def observed(self, rows: Block) -> Vector:
        """The targets on the steady scale."""
        if not self.whole:
            return self.steady(rows.y)
        return self.steady(np.rint(rows.y) + random_keys(rows.rows, 0, "counts") / 2.0**64)

    def predicted(self, rows: Predicted) -> Predicted:
        """`rows` has η as `fitted`, and the leverage of a working weight of one."""
        eta = rows.fitted
        information = self.family.information(self.family.derivatives(self.centre(eta), eta)[1])
        fitted = self.steady(self.centre(eta))
        return Predicted(fitted, rows.leverage * information, rows.weights, rows.columns)

    def left_out(self, working: LeftOut, sample: Block, plain: Block) -> LeftOut:
        """From the errors of the working rows, `sample`, to those of the outcomes themselves."""
        (rows, errors), offset = working, 0.0 if sample.offset is None else sample.offset
        assert plain.weights is not None
        rows = replace(rows, fitted=rows.fitted + offset, weights=plain.weights)
        without = self.steady(self.centre(sample.y - errors + offset))
        return self.predicted(rows), self.observed(plain) - without

    def calibrated_ends(
        self, calibration: Calibration, rows: Predicted, level: float
    ) -> list[Vector]:
        """On the link's scale. Beyond the training rows they widen in the target's own units,
        since on a log scale the upper end would explode."""
        *margins, outside = calibration.unwidened(rows, level)
        low, high = (_STEADY[self.family.name][1](rows.fitted + margin) for margin in margins)
        widening, top = (high - low) / 2 * outside, self.family.mean(np.array(np.inf))
        return [
            self.family.link(np.clip(end, 0.0, top)) for end in (low - widening, high + widening)
        ]

    def assumed_ends(
        self, eta: Vector, variance: Vector, dispersion: Vector, tail: float
    ) -> list[Vector]:
        """On the link's scale, from the gamma distribution that has the outcome's mean and
        variance. `variance` is that of η, and `tail` is the chance of passing each end."""
        mean, centre = self.family.mean(eta), self.centre(eta)
        spread = dispersion * self.family.variance(mean) + np.square(mean) * np.expm1(variance)
        scale = (spread + self.whole / 12) / centre
        return [np.log(scale * special.gammaincinv(centre / scale, p)) for p in (tail, 1 - tail)]

    def ends(self, eta: Vector) -> Vector:
        """In the target's units."""
        return np.floor(self.family.mean(eta)) if self.whole else self.family.mean(eta)
