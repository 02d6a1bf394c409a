"""Turns predictions of a transformed target back into the target's own units."""

from dataclasses import dataclass

import numpy as np

from fitline.contract.options import Scale
from fitline.design.expression import FUNCTIONS, Expression
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.wording import quote


@dataclass(frozen=True)
class Smearing:
    """Means over the training residuals e: of e, of e² and of exp(e)."""

    error: float
    square: float
    exponential: float | None  # None if it overflows


@dataclass(frozen=True)
class TargetScale:
    """The target is function(slope · column + offset)."""

    function: str
    slope: float
    offset: float

    @classmethod
    def of(cls, target: Expression) -> "TargetScale":
        wrapped = target.operation in FUNCTIONS
        line = (target.operands[0] if wrapped else target).as_line()
        if line is None or line[0] == 0:
            raise InvalidError(
                "scale_unavailable",
                f"{quote(target.spelt())} cannot be turned back into one column's units. "
                "Use `scale: model`.",
            )
        return cls(target.operation if wrapped else "I", *line)

    def median(self, values: Vector) -> Vector:
        """Quantiles survive a monotone transform, so this serves for interval ends too."""
        match self.function:
            case "log":
                values = np.exp(values)
            case "log1p":
                values = np.expm1(values)
            case "sqrt":
                values = np.square(np.maximum(values, 0.0))
            case "exp":
                values = np.log(values)
        return (values - self.offset) / self.slope

    def mean(self, values: Vector, smearing: Smearing | None) -> Vector:
        """Duan's estimate: the mean of the back-transform over the training residuals."""
        if self.function == "I":
            return self.median(values)
        if smearing and self.function == "sqrt":
            squares = np.square(values) + 2 * values * smearing.error + smearing.square
            return (squares - self.offset) / self.slope
        if smearing and smearing.exponential and self.function != "exp":
            return self.median(values + np.log(smearing.exponential))
        raise InvalidError(
            "scale_unavailable",
            "`original_mean` needs a log, log1p or sqrt target and the residuals of all its rows. "
            "Use `scale: original` for the median.",
        )


def check_scale(target: Expression, scale: Scale | None, smearing: Smearing | None) -> None:
    """Refuses a default scale in which no prediction could be given."""
    if scale not in (None, "model"):
        back = TargetScale.of(target)
        if scale == "original_mean":
            back.mean(np.zeros(0), smearing)
