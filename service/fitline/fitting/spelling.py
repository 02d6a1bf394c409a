"""Writes what a search chose as a request would: its terms, and the limits that keep it safe."""

import math
from decimal import Decimal

import numpy as np

from fitline.design.formula.syntax import spell_string
from fitline.design.terms.smooth import KNOTS, KNOTS_A_SIDE
from fitline.engine.linalg import Mask, Vector
from fitline.engine.search.terms import Term
from fitline.tables.labels import label
from fitline.tables.table import Kind

_SKEWED = 0.75
# Under a log, a column is followed this share of its range beyond it; a steady trend, further.
_MARGIN, _TREND_MARGIN = 0.25, 1.0


def smooth_call(term: Term) -> str:
    names = [feature.name for feature in term.features]
    curved = [one.n_values for one in term.features if one.bends]
    default = KNOTS_A_SIDE if term.is_pair else KNOTS
    if curved and min(term.knots, max(curved)) != min(default, max(curved)):
        names.append(f"k={term.knots}")
    return f"s({', '.join(names)})"


def threshold(subject: str, values: Vector, is_over: Mask, is_date: bool) -> str:
    """The shortest condition that holds for just these values."""
    below, above = sorted([values[~is_over].max(), values[is_over].min()])
    cut = (_roundest_time if is_date else roundest)(float(below), float(above))
    spelt = spell_string(label(cut, "date")) if is_date else label(cut, "number")
    return f"{subject} {'>' if cut == below else '>='} {spelt}"


def equality(subject: str, level: str, kind: Kind) -> str:
    bare = level.upper() if kind == "boolean" else level
    return f"{subject} == {spell_string(level) if kind == 'text' else bare}"


def suits_a_log(values: Vector, low: float, high: float) -> bool:
    """Over a narrow range a log is a straight line."""
    if not 0 <= 2 * low <= high or not np.ptp(values):
        return False
    scores = (values - values.mean()) / np.ptp(values)
    return bool(np.mean(scores * scores * scores) / scores.std() ** 3 >= _SKEWED)


def offset_for_log(values: Vector, least: float) -> float:
    """What lets a column that holds zeros have a log: a small one of its other values."""
    if least > 0:
        return 0.0
    small = float(np.quantile(values[values > 0], 0.1))
    return roundest(small / 2, small * 2)


def floor_for_log(least: float) -> float:
    return roundest(least * 0.5, least * 0.75)


def widened(low: float, high: float, is_trend: bool) -> tuple[float, float]:
    """Limits that keep an exponential from exploding."""
    margin = (high - low) * (_TREND_MARGIN if is_trend else _MARGIN)
    near, far = 0.9 * margin, 1.1 * margin
    return roundest(low - far, low - near), roundest(high + near, high + far)


def as_clip(low: float | None, high: float | None, kind: Kind) -> list[float | str | None]:
    return [label(end, kind) if kind == "date" and end is not None else end for end in (low, high)]


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` that has the fewest digits."""
    if low <= 0 <= high:
        return 0.0
    least, most = Decimal(repr(low)), Decimal(repr(high))
    unit = Decimal(10) ** max(abs(least), abs(most)).adjusted()
    while True:
        for step in (unit, unit / 2):
            if math.ceil(least / step) * step <= most:
                nearest = round((least + most) / 2 / step) * step
                return float(nearest)
        unit /= 10


def _roundest_time(low: float, high: float) -> float:
    """The last midnight, hour or minute after `low` and up to `high`."""
    for per_day in (1, 24, 1440):
        if (time := math.floor(high * per_day + 1e-6) / per_day) > low + 1e-9:
            return time
    return high
