"""The columns as the search's features, and its terms as a formula writes them."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np

from fitline.design.dates import DATE_PARTS
from fitline.design.formula.syntax import spell_name, spell_string
from fitline.design.plan import LeftOut
from fitline.design.terms.category import MISSING, OTHER
from fitline.design.terms.smooth import KNOTS, KNOTS_A_SIDE
from fitline.engine.linalg import Vector
from fitline.engine.search.terms import Feature, Term
from fitline.fitting.auto.sample import Sample
from fitline.tables.labels import label

# `id`, `order_id`, `CustomerID`, `Row No.`, `Unnamed: 0`
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|key|idx|index|no|nr|number|row|rownames?|rowid|obs|case)\W*$|^id[\W_])"
    r"|[a-z](Id|ID|No|Key|Number)$|^Unnamed: \d+$"
)
_SKEWED = 0.75
# A calendar effect needs dates that cover its cycle, of so many days, more than once.
_CYCLES = {"hour": 1, "weekday": 7, "month": 365}
_LEAST_CYCLES = 1.4
# Under a log, a column is followed this share of its range beyond it; a steady trend, further.
_MARGIN, _TREND_MARGIN = 0.25, 1.0


@dataclass(frozen=True)
class _Logged:
    feature: Feature  # before the log
    offset: float


class Candidates:
    def __init__(self, sample: Sample, named: bool) -> None:
        """Columns that the caller `named` are not taken for identifiers."""
        self._sample = sample
        self.left_out: list[LeftOut] = [*sample.plan.left_out]
        self.features: list[Feature] = []
        self.column: dict[Feature, str] = {}
        self._logs: dict[Feature, _Logged] = {}
        for name in sample.plan.features:
            # Without such a column the fit would have other rows, or split them another way.
            required = name in sample.gappy or name == sample.plan.cluster
            if not required and (why := self._why_useless(name, named)):
                self.left_out.append((name, why, 0, 0))
                continue
            feature = replace(self._feature(name), required=required)
            self.features.append(feature)
            self.column |= dict.fromkeys([feature, *feature.parts], name)
            if logged := feature.logged:
                self.column[logged] = name
                self._logs[logged] = _Logged(feature, self._offset(name, feature.values))

    def _why_useless(self, name: str, named: bool) -> str | None:
        sample, values = self._sample, self._sample.columns[name]
        if name in sample.categories:
            if len(sample.categories[name].levels) > 1:
                return None
            return "rare" if len(sample.census.levels[name]) > 1 else "constant"
        low, high = sample.census.ranges.get(name, (0.0, 0.0))
        if low == high:
            return "constant"
        if named or name == sample.plan.order_by or sample.census.kinds[name] != "number":
            return None
        is_serial = (values == np.floor(values)).all() and len(np.unique(values)) == len(values)
        return "identifier" if is_serial and _IDENTIFIER.search(name) else None

    def _feature(self, name: str) -> Feature:
        sample, spelt = self._sample, spell_name(name)
        values, kind = sample.columns[name], sample.census.kinds[name]
        if category := sample.categories.get(name):
            spelt = spelt if kind == "text" else f"C({spelt})"
            # A condition can name only what a cell holds.
            levels = category.levels
            nameable = tuple(n for n, level in enumerate(levels) if level not in (OTHER, MISSING))
            return Feature(spelt, values, len(levels), nameable if kind != "date" else ())
        values = _filled(values)
        if kind == "date":
            return Feature(spelt, values, parts=tuple(_calendar(spelt, sample.clocks[name])))
        feature = Feature(spelt, values)
        if feature.n_values == 2:
            return replace(feature, nameable=(values.min(), values.max()))
        # Over a narrow range a log is a straight line.
        low, high = sample.census.ranges.get(name, (-1.0, -1.0))
        if not 0 <= 2 * low <= high or feature.n_values <= 4 or _skewness(values) < _SKEWED:
            return feature
        offset = self._offset(name, values)
        inside = f"{spelt} + {label(offset, 'number')}" if offset else spelt
        return replace(feature, logged=Feature(f"log({inside})", np.log(values + offset)))

    def _offset(self, name: str, values: Vector) -> float:
        """What lets a column that holds zeros have a log: a small one of its other values."""
        if self._sample.census.ranges[name][0] > 0:
            return 0.0
        small = float(np.quantile(values[values > 0], 0.1))
        return roundest(small / 2, small * 2)

    def spelt(self, term: Term) -> str:
        names = [feature.name for feature in term.features]
        if term.kind == "plain":
            return names[0]
        if term.kind == "jump":
            return f"I({' & '.join(self._conditions(term))})"
        curved = [one.n_values for one in term.features if one.bends]
        default = KNOTS_A_SIDE if term.is_pair else KNOTS
        if curved and min(term.knots, max(curved)) != min(default, max(curved)):
            names.append(f"k={term.knots}")
        return f"s({', '.join(names)})"

    def _conditions(self, term: Term) -> Iterator[str]:
        number, *groups = term.features
        name, kinds = self.column[number], self._sample.census.kinds
        values = self._logs[number].feature.values if number in self._logs else number.values
        is_date = kinds[name] == "date"
        if is_date:  # A condition reads a date off its own clock.
            values = _filled(self._sample.clocks[name])
        is_over = number.values > term.cut
        inside = groups[0].values == term.level if groups else np.ones(len(values), dtype=bool)
        below, above = sorted([values[inside & ~is_over].max(), values[inside & is_over].min()])
        cut = (_roundest_time if is_date else roundest)(float(below), float(above))
        spelt = spell_string(label(cut, "date")) if is_date else label(cut, "number")
        yield f"{spell_name(name)} {'>' if cut == below else '>='} {spelt}"
        for name in (self.column[group] for group in groups):
            category = self._sample.categories.get(name)
            level = category.levels[int(term.level)] if category else label(term.level, kinds[name])
            bare = level.upper() if kinds[name] == "boolean" else level
            yield f"{spell_name(name)} == {spell_string(level) if kinds[name] == 'text' else bare}"

    def limits(self, terms: list[Term], log_target: bool) -> dict[str, list[float | str | None]]:
        """For `clip`. They keep a log inside its domain, and an exponential from exploding."""
        limits: dict[str, list[float | str | None]] = {}
        for feature in (f for term in terms for f in term.features if not f.n_levels):
            name, logged = self.column[feature], self._logs.get(feature)
            kind = self._sample.census.kinds[name]
            if (log_target or logged) and kind != "boolean":
                bends = any(t.kind == "smooth" and feature in t.features for t in terms)
                low, high = self._widened(name, bends)
                if logged:
                    least = self._sample.census.ranges[name][0]
                    low = roundest(least * 0.5, least * 0.75)
                ends = [low, high if log_target else None]
                limits[name] = [label(e, kind) if e and kind == "date" else e for e in ends]
        return limits

    def _widened(self, name: str, bends: bool) -> tuple[float, float]:
        sample = self._sample
        low, high = sample.census.ranges[name]
        is_time = sample.census.kinds[name] == "date" or name == sample.plan.order_by
        margin = (high - low) * (_TREND_MARGIN if is_time and not bends else _MARGIN)
        near, far = 0.9 * margin, 1.1 * margin
        return roundest(low - far, low - near), roundest(high + near, high + far)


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


def _filled(values: Vector) -> Vector:
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    return np.where(gaps, 0.0 if gaps.all() else np.median(values[~gaps]), values)


def _skewness(values: Vector) -> float:
    scores = (values - values.mean()) / np.ptp(values)
    return float(np.mean(scores * scores * scores) / scores.std() ** 3)


def _calendar(spelt: str, days: Vector) -> Iterator[Feature]:
    days = _filled(days)
    for part, cycle in _CYCLES.items():
        numbers = DATE_PARTS[part](days)
        levels, codes = np.unique(numbers, return_inverse=True)
        if len(levels) > 1 and np.ptp(days) >= _LEAST_CYCLES * cycle:
            yield Feature(f"{part}({spelt})", codes, len(levels), numbers=numbers)
