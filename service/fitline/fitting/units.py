"""A fit's predictions in the target's own units, wherever it can give them there."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.contract.options import Scale
from fitline.design.keys import UNKNOWN
from fitline.design.target_scale import TargetScale
from fitline.engine.linalg import Indices, Vector
from fitline.errors import InvalidError
from fitline.fitting.groups.validation import smearing_of
from fitline.fitting.state import Fitted


@dataclass(frozen=True)
class Units:
    fitted: Fitted
    scale: Scale  # as /predict names it
    back: TargetScale | None = None

    @classmethod
    def of(cls, fitted: Fitted, scale: Scale | None = None) -> Self:
        """By default a transformed target's median, unless the fit asked for its mean."""
        spec = fitted.design
        if fitted.family or spec.target.operation == "column" or scale in ("model", "link"):
            return cls(fitted, "link" if scale == "link" else "model")
        typical = 0.0 if spec.offsets else float(fitted.state.summary.means[-1])
        try:
            back = TargetScale.of(spec.target, typical)
        except InvalidError:
            if scale:
                raise
            return cls(fitted, "model")
        is_mean = fitted.equation.scale == "original_mean"
        return cls(fitted, scale or ("original_mean" if is_mean else "original"), back)

    @property
    def is_linear(self) -> bool:
        """Whether a prediction is the linear predictor itself."""
        return self.back is None and (self.fitted.family is None or self.scale == "link")

    def __call__(self, eta: Vector, groups: Indices | None = None) -> Vector:
        fitted = self.fitted
        if self.back is None:
            return fitted.family.mean(eta) if fitted.family and self.scale != "link" else eta
        if self.scale != "original_mean":
            return self.back.median(eta)
        if fitted.groups is None:
            return self.back.mean(eta, fitted.equation.smearing)
        groups = np.array([UNKNOWN]) if groups is None else groups
        return self.back.mean(eta, smearing_of(fitted.groups.smearing, groups))

    def rough_mean(self, mean: float, spread: float) -> float:
        """To second order, where the linear predictor has this mean and standard deviation."""
        return float(self(np.array([mean - spread, mean + spread])).mean())
