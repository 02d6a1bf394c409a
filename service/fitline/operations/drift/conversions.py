"""Tells a change of unit from any other change: one conversion gives the training values back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.spec import Input
from fitline.engine.linalg import Vector
from fitline.operations.drift.findings import finding, spelt
from fitline.operations.drift.training import Series
from fitline.wording import quote

# A factor, and a unit that gives numbers so much larger than another.
_FACTORS = {
    2.20462: ("pounds", "kilograms"),
    1.609344: ("kilometres", "miles"),
    2.54: ("centimetres", "inches"),
    3.28084: ("feet", "metres"),
    10.7639: ("square feet", "square metres"),
    12.0: ("months", "years"),
    24.0: ("hours", "days"),
    60.0: ("seconds", "minutes"),
    100.0: ("cents", "dollars"),
    365.25: ("days", "years"),
    1000.0: ("grams", "kilograms"),
    3600.0: ("seconds", "hours"),
}
_ROUND = (2.0, 3.0, 4.0, 5.0, *(10.0**power for power in range(1, 10)))
_TEMPERATURES = {("Fahrenheit", "Celsius"): (1.8, 32.0), ("kelvin", "Celsius"): (1.0, 273.15)}
_LEAST_FACTOR = 1.5
_LEVELS = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9])


@dataclass(frozen=True)
class _Conversion:
    factor: float
    offset: float = 0.0
    units: tuple[str, str] | None = None  # the new one, and training's

    @property
    def inverse(self) -> "_Conversion":
        units = self.units and (self.units[1], self.units[0])
        return _Conversion(1 / self.factor, -self.offset / self.factor, units)


def changed_unit(known: Input, series: Series, values: Vector) -> DriftFinding | None:
    """For values that are known to differ from training's."""
    if known.kind != "number" or len(values) < 3 or np.ptp(values) == 0:
        return None
    then, now, noise = _landmarks(known, series, values)
    if not (spread := float(np.abs(then - np.median(then)).mean())) > 0:
        return None

    def misfit(one: _Conversion) -> float:
        return float(np.abs((now - one.offset) / one.factor - then).mean()) / spread

    # Fewer rows match less closely, and the old unit must be out of the question.
    tolerance = min(0.1 + 3 * noise, misfit(_Conversion(1.0)) / 4, 0.8)
    free = _Conversion(float(np.abs(now).sum() / np.abs(then).sum()))
    if not 0 < free.factor < math.inf:
        return None
    # About zero, twice the spread is more often just that.
    is_centred = then.min() < 0 < then.max()
    least = 4.0 if is_centred else _LEAST_FACTOR
    named = [one for one in _known() if one.offset or not 1 / least < one.factor < least]
    # Unlike a change of shape, a change of unit leaves the values as they were about their mean.
    best = min(named, key=lambda one: misfit(one) * (1.0 if _is_round(one) else 1.5))
    if misfit(best) > min(tolerance, 1.5 * misfit(free) + 0.02 + noise):
        best = free
    is_large = best.offset or not 1 / least < best.factor < least
    return _described(known.name, best) if is_large and misfit(best) <= tolerance else None


def _landmarks(known: Input, series: Series, values: Vector) -> tuple[Vector, Vector, float]:
    """Like places in both distributions, and roughly their sampling error, in units of spread."""
    noise = math.sqrt(1 / series.n + 1 / len(values))
    if series.edges is not None and np.ptp(then := series.quantiles(_LEVELS)) > 0.1 * series.spread:
        return then, np.quantile(values, _LEVELS), noise
    if series.edges is not None and series.spread and np.ptp(then) > 1e-3 * abs(then[3]) > 1e-200:
        return then, np.quantile(values, _LEVELS), noise
    if math.isfinite(series.spread):
        steps = np.array([-1.0, 0.0, 1.0])
        return series.mean + series.spread * steps, values.mean() + values.std() * steps, noise
    ends = np.array([known.low, known.high], dtype=np.float64)
    return ends, np.array([values.min(), values.max()]), 0.1


def _known() -> Iterator[_Conversion]:
    larger = [_Conversion(factor, 0.0, _FACTORS.get(factor)) for factor in {*_ROUND, *_FACTORS}]
    larger += [_Conversion(*line, units) for units, line in _TEMPERATURES.items()]
    for one in sorted(larger, key=lambda one: one.factor):
        yield from (one, one.inverse)


def _is_round(one: _Conversion) -> bool:
    return round(max(one.factor, 1 / one.factor), 6) in _ROUND


def _described(name: str, found: _Conversion) -> DriftFinding:
    new, old = found.units or ("", "")
    if found.offset:
        change = f"looks like {new}, where training had {old}"
    else:
        times = spelt(max(found.factor, 1 / found.factor), 3)
        change = f"is about {times} times too {'large' if found.factor > 1 else 'small'}"
        change += f", as with {new} for {old}" if new else ""
    message = (
        f"{quote(name)} {change}: converted back, its values match training's. If its unit has "
        "changed, convert it or fit again."
    )
    return finding("unit_changed", message, name, factor=found.factor, offset=found.offset + 0.0)
