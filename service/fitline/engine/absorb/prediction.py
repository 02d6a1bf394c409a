"""Predictions with absorbed effects. A row that gives no levels has each factor's average."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fitline.engine.absorb.effects import Effects, Levels
from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.engine.prediction import Predictor
from fitline.engine.solution import Line


class AbsorbedPredictor(Predictor):
    def __init__(self, effects: Effects, error_variance: float, *parts: Any) -> None:
        super().__init__(*parts)
        self.effects, self.error_variance = effects, error_variance

    def predict(self, block: Block) -> Vector:
        total = super().predict(block)
        for part in self.effects.parts(block.absorbed) if block.absorbed else ():
            total += part
        return total

    def leverage(self, block: Block) -> Vector:
        return super().leverage(self.effects.within(block)) + self._of_effects(block)

    def variance(self, block: Block) -> Vector:
        """The effects' part is classical whatever the covariance, since no level has the rows to
        estimate its own."""
        of_slopes = super().variance(self.effects.within(block))
        return of_slopes + self.error_variance * self._of_effects(block)

    def _of_effects(self, block: Block) -> Vector | float:
        levels = block.absorbed
        return self.effects.leverage(levels, self.summary.weight_sum) if levels else 0.0

    def breaks_dependency(self, block: Block) -> Mask:
        return super().breaks_dependency(self.effects.within(block))

    @cached_property
    def _rounding(self) -> Vector:
        assert self.effects.of_columns is not None
        sizes = np.abs(self.effects.of_columns).max(axis=0)
        return np.asarray(super()._rounding + 1e-7 * sizes @ np.abs(self.dependencies[1:]))


@dataclass(frozen=True, kw_only=True)
class AbsorbedLine(Line):
    """For held-out rows, each of which is scored whatever its levels."""

    effects: Effects
    places: Sequence[Indices] = ()  # of a fold, by factor: where each level is among its own

    def added(self, levels: Levels) -> tuple[Vector, Mask]:
        """Each row's effects, and whether an average level stands in for one of them."""
        if self.places:
            levels = [places[codes] for places, codes in zip(self.places, levels, strict=True)]
        levels = self.effects.averaged(levels, self.effects.unidentified(levels))
        return np.sum(self.effects.parts(levels), axis=0), np.min(levels, axis=0) < 0
