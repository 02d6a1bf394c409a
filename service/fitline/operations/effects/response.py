"""The way from the model's linear predictor to the scale of an answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fitline.contract.effects import RatioKind
from fitline.contract.options import Scale
from fitline.design.target_scale import LOG_RATES, check_link, check_scale
from fitline.engine.linalg import Vector
from fitline.model import Model
from fitline.operations.rows import target_scale

# A function's values, its first derivatives and its second.
Taylor = tuple[Vector, Vector, Vector]


def _square(u: Vector) -> Taylor:
    return np.square(np.maximum(u, 0.0)), 2 * np.maximum(u, 0.0), np.where(u > 0, 2.0, 0.0)


def _logistic(u: Vector) -> Taylor:
    odds = np.exp(np.minimum(-u, 709.0))  # against
    chance = 1 / (1 + odds)
    against = odds * chance
    return chance, (slope := chance * against), slope * (against - chance)


_RATIOS: dict[str, RatioKind] = {"binomial": "odds", "poisson": "rates", "gamma": "means"}
# By the link, or the function that the target went through: the way back, and the way there.
_CURVES: dict[str, tuple[Callable[[Vector], Taylor], Callable[[Vector], Vector]]] = {
    "I": (lambda u: (u, np.ones_like(u), np.zeros_like(u)), np.asarray),
    "log": (lambda u: (e := np.exp(u), e, e), np.log),
    "logit": (_logistic, special.logit),
    "sqrt": (_square, np.sqrt),
    "exp": (lambda u: (np.log(u), 1 / u, -1 / u**2), np.exp),
    "/": (lambda u: (1 / u, -1 / u**2, 2 / u**3), np.reciprocal),
}


@dataclass(frozen=True)
class Response:
    """factor · curve(rate · η + start) + constant, for the linear predictor η."""

    name: str
    curve: str = "I"
    rate: float = 1.0
    start: float = 0.0
    factor: float = 1.0
    constant: float = 0.0
    side: float = 0.0  # of zero, on which η must stay
    # A difference in η, times the rate, is the log of a ratio of these.
    ratio_of: RatioKind | None = None
    ratio_rate: float = 1.0

    @classmethod
    def of(cls, model: Model, scale: Scale) -> Self:
        spec, smearing = model.design, model.equation.smearing
        target = spec.target
        check_link(spec, scale)
        if family := model.family:
            link, name, kind = family.link_name, target.spelt(), _RATIOS[family.name]
            if scale == "link":
                return cls(f"{link}({name})", ratio_of=kind)
            return cls(name, link, ratio_of=kind)
        inner = target.operands[0].as_line() if target.operation in LOG_RATES else None
        is_multiple = inner and inner[0] > 0 and inner[1] == -(target.operation == "log1p")
        ratio_of: RatioKind | None = "medians" if is_multiple else None
        rate = LOG_RATES.get(target.operation, 1.0)
        if scale == "model" or target.operation == "column":
            return cls(target.spelt(), ratio_of=ratio_of, ratio_rate=rate)
        check_scale(spec, scale, smearing)
        back, mean = target_scale(model), smearing if scale == "original_mean" else None
        curve = "log" if back.function in LOG_RATES else back.function
        start, factor, constant = 0.0, 1.0, -back.offset - (back.function == "log1p")
        if mean and curve == "log":
            factor = mean.exponential or np.nan
        elif mean and curve == "sqrt":
            start, constant = mean.error, constant + mean.square - mean.error**2
        line = factor / back.slope, constant / back.slope
        side = back.side * (curve == "/")
        return cls(next(target.columns()), curve, rate, start, *line, side, ratio_of, rate)

    @property
    def is_straight(self) -> bool:
        return self.curve == "I"

    def __call__(self, linear: Vector) -> Taylor:
        if self.side:
            linear = np.where(linear * self.side > 0, linear, np.nan)
        value, first, second = _CURVES[self.curve][0](self.rate * linear + self.start)
        slope = self.factor * self.rate
        return self.factor * value + self.constant, slope * first, slope * self.rate * second

    def linear(self, values: Vector) -> Vector:
        inner = _CURVES[self.curve][1]((values - self.constant) / self.factor)
        return (inner - self.start) / self.rate

    def ratio(self, differences: Vector) -> tuple[Vector, Vector]:
        ratios = np.exp(self.ratio_rate * differences)
        return ratios, self.ratio_rate * ratios
