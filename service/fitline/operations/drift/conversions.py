"""Tells a change of unit from any other change: one conversion gives the training values back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.spec import Input
from fitline.engine import histograms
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
_WHOLE = (2.0, 3.0, 4.0, 5.0)
_TEMPERATURES = {("Fahrenheit", "Celsius"): (1.8, 32.0), ("kelvin", "Celsius"): (1.0, 273.15)}
_COLDEST, _HOTTEST = -40.0, 100.0  # in Celsius
_LEAST_FACTOR = 1.5
_LEVELS = np.linspace(0.07, 0.93, 44)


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
    spread, size = np.abs(then - np.median(then)).mean(), np.abs(then).mean()
    if not (spread > 0 and 0 < (factor := float(np.abs(now).mean() / size)) < math.inf):
        return None

    def misfit(one: _Conversion) -> float:
        return float(np.abs((now - one.offset) / one.factor - then).mean() / spread)

    # Fewer rows match less closely, and the old unit must be out of the question.
    tolerance = min(0.2 + 3 * noise, misfit(_Conversion(1.0)) / 3, 0.8)
    scaled = _Conversion(factor)
    for one in _temperatures(float(np.median(then))):
        if misfit(one) <= min(tolerance, misfit(scaled) + 0.01):
            return _described(known.name, one)
    # About zero, twice the spread is more often just that.
    least = 4.0 if then.min() < -spread and then.max() > spread else _LEAST_FACTOR
    moved = _Conversion(1.0, float(np.median(now - then)))
    if 1 / least < factor < least or misfit(scaled) > min(tolerance, misfit(moved) / 2):
        return None
    return _described(known.name, _usual(factor, float(0.005 + 1.5 * noise * spread / size)))


def _landmarks(known: Input, series: Series, values: Vector) -> tuple[Vector, Vector, float]:
    """Like places in both distributions, and roughly their sampling error, in units of spread."""
    noise = math.sqrt(1 / series.n + 1 / len(values))
    # In a column that is mostly one value, such as 0, the quantiles show little else.
    if series.below is not None and np.diff(series.below).max() < 0.6:
        return series.quantiles(_LEVELS), histograms.rough_quantiles(values, _LEVELS), noise
    if math.isfinite(series.spread):
        steps = np.array([-1.0, 0.0, 1.0])
        then, now = series.mean + series.spread * steps, values.mean() + values.std() * steps
        if series.below is None:
            return then, now, noise
        usual = np.full(6, 0.5)  # That value must be converted like the rest, and counts as much.
        return (
            np.append(then, series.quantiles(usual)),
            np.append(now, np.quantile(values, usual)),
            noise,
        )
    ends = np.array([known.low, known.high], dtype=np.float64)
    return ends, np.array([values.min(), values.max()]), 0.1


def _temperatures(typical: float) -> Iterator[_Conversion]:
    """Those under which training's typical value is an everyday temperature."""
    for units, (factor, offset) in _TEMPERATURES.items():
        if _COLDEST <= typical <= _HOTTEST:
            yield _Conversion(factor, offset, units)
        if _COLDEST <= (typical - offset) / factor <= _HOTTEST:
            yield _Conversion(factor, offset, units).inverse


def _usual(factor: float, error: float) -> _Conversion:
    """The usual factor that this estimate is near, by its relative error. Powers of ten are the
    likeliest, and any other unit is named only if the estimate leaves no doubt."""
    larger = max(factor, 1 / factor)

    def distance(other: float) -> float:
        return abs(math.log(other / larger)) / error

    power = 10.0 ** max(round(math.log10(larger)), 1)
    whole, named = min(_WHOLE, key=distance), min(_FACTORS, key=distance)
    if distance(power) <= min(3.5, 0.35 / error) and distance(power) <= distance(named) + 2:
        larger = power
    elif error <= 0.05 and distance(named) < min(3, distance(whole)):
        larger = named
    else:
        larger = whole if distance(whole) <= min(2.5, 0.1 / error) else float(f"{larger:.2g}")
    found = _Conversion(larger, 0.0, _FACTORS.get(larger))
    return found if factor > 1 else found.inverse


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
