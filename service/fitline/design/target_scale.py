"""Turns predictions of a transformed target back into the target's own units."""

import math
from dataclasses import dataclass

import numpy as np

from fitline.contract.options import Scale
from fitline.design.expression import Expression
from fitline.design.spec import DesignSpec
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError
from fitline.wording import quote

# The natural log of each logarithm's base.
LOG_RATES = {"log": 1.0, "log1p": 1.0, "log2": math.log(2), "log10": math.log(10)}


@dataclass(frozen=True)
class Smearing:
    """Means over the training residuals e: of e, of e², and of the log's base to the power e."""

    error: float
    square: float
    exponential: float | None  # None if it overflows


@dataclass(frozen=True)
class TargetScale:
    """The target is function(slope · column + offset), where the function `/` is 1/x."""

    function: str
    slope: float
    offset: float
    side: float = 0.0  # the sign of a reciprocal, which cannot cross zero

    @classmethod
    def of(cls, target: Expression, typical: float = 1.0) -> "TargetScale":
        """`typical` is any usual value of the target, or 0 if none is known."""
        whole = target.operands[0] if target.operation == "I" else target
        function, line = "I", whole.as_line()
        if whole.operation in (*LOG_RATES, "sqrt", "exp"):
            function, line = whole.operation, whole.operands[0].as_line()
        elif line is None and whole.operation == "/" and typical:
            over, under = (operand.as_line() for operand in whole.operands)
            if over and under and over[0] == 0 and over[1] != 0:
                function, line = "/", (under[0] / over[1], under[1] / over[1])
        if line is None or line[0] == 0:
            raise InvalidError(
                "scale_unavailable",
                f"{quote(target.spelt())} cannot be turned back into one column's units. "
                "Use `scale: model`.",
            )
        return cls(function, *line, math.copysign(1.0, typical))

    @property
    def is_falling(self) -> bool:
        return (self.slope < 0) != (self.function == "/")

    def median(self, values: Vector) -> Vector:
        """Quantiles survive a monotone transform, so this serves for interval ends too."""
        match self.function:
            case "log" | "log2" | "log10":
                values = np.exp(values * LOG_RATES[self.function])
            case "/":
                values = 1 / np.where(values * self.side > 0, values, np.nan)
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
        if smearing and smearing.exponential is not None and self.function in LOG_RATES:
            return self.median(values + np.log(smearing.exponential) / LOG_RATES[self.function])
        raise InvalidError(
            "scale_unavailable",
            "`original_mean` needs a log or sqrt target, and its residuals' smearing factor. "
            "Use `scale: original` for the median.",
        )


def check_link(spec: DesignSpec, scale: Scale | None) -> None:
    """Refuses a scale that does not go with the model's family."""
    if spec.family == "gaussian" and scale == "link":
        detail = "`scale: link` is for a model with a `family`. Use `scale: model`."
        raise InvalidError("scale_unavailable", detail)
    transformed = spec.family != "gaussian" and spec.target.operation != "column"
    if transformed and scale in ("original", "original_mean"):
        raise InvalidError(
            "scale_unavailable",
            f"`family: {spec.family}` predicts the mean of {quote(spec.target.spelt())}, which "
            "cannot be turned back. Use `scale: model`.",
        )


def check_scale(spec: DesignSpec, scale: Scale | None, smearing: Smearing | None) -> None:
    """Refuses a default scale in which no prediction could be given."""
    check_link(spec, scale)
    if scale not in (None, "model") and spec.family == "gaussian":
        back = TargetScale.of(spec.target, 0.0 if spec.offsets else 1.0)
        if scale == "original_mean":
            back.mean(np.zeros(0), smearing)
