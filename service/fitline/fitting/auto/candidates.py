"""The columns as the search's features, and its terms as a formula writes them."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitline.design.clipping import Limits
from fitline.design.dates import DATE_PARTS
from fitline.design.formula.syntax import spell_name
from fitline.design.plan import LeftOut
from fitline.design.terms.category import MISSING, OTHER
from fitline.engine.linalg import Vector
from fitline.engine.search.terms import Feature, Term
from fitline.fitting import spelling
from fitline.fitting.auto.sample import Sample
from fitline.fitting.spelling import roundest
from fitline.tables.labels import label

# `id`, `order_id`, `CustomerID`, `Row No.`, `Unnamed: 0`
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|key|idx|index|no|nr|number|row|rownames?|rowid|obs|case)\W*$|^id[\W_])"
    r"|[a-z](Id|ID|No|Key|Number)$|^Unnamed: \d+$"
)
# Values are far if they pass this quantile by this share of the range of the others.
_TAIL, _FAR = 0.005, 0.25
# A calendar effect needs dates that cover its cycle, of so many days, more than once.
_CYCLES = {"hour": 1, "weekday": 7, "month": 365}
_LEAST_CYCLES = 1.4


class Candidates:
    def __init__(self, sample: Sample, named: bool) -> None:
        """Columns that the caller `named` are not taken for identifiers."""
        self._sample = sample
        self.left_out: list[LeftOut] = [*sample.plan.left_out]
        self.features: list[Feature] = []
        self.column: dict[Feature, str] = {}
        self._before_log: dict[Feature, Vector] = {}
        self._caps: dict[Feature, Limits] = {}
        # A limit on one of these would change the offset too.
        self._in_offset = {name for one in sample.plan.formula.offsets for name in one.columns()}
        for name in sample.candidates:
            # Without such a column the fit would have other rows, or split them another way.
            required = name in sample.gappy or name == sample.plan.cluster
            if not required and (why := self._why_useless(name, named)):
                self.left_out.append((name, why, 0, 0))
                continue
            # All the rows may show an effect that is too small for a sample.
            self.features.append(self._feature(name, required or not sample.is_whole))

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

    def _feature(self, name: str, required: bool) -> Feature:
        sample, spelt = self._sample, spell_name(name)
        values, kind = sample.columns[name], sample.census.kinds[name]
        if category := sample.categories.get(name):
            spelt = spelt if kind == "text" else f"C({spelt})"
            # A condition can name only what a cell holds.
            levels = category.levels
            nameable = tuple(n for n, level in enumerate(levels) if level not in (OTHER, MISSING))
            nameable = nameable if kind != "date" else ()
            return self._of(name, Feature(spelt, values, len(levels), nameable, required))
        feature = Feature(spelt, values := filled(values), required=required)
        if kind == "date":
            parts = tuple(self._of(name, part) for part in _calendar(spelt, sample.clocks[name]))
            return self._of(name, replace(feature, parts=parts))
        if feature.n_values == 2:
            return self._of(name, replace(feature, nameable=(values.min(), values.max())))
        capped = None
        if (
            name != sample.plan.order_by
            and name not in (*sample.plan.clip, *self._in_offset)
            and (caps := _caps(values))
        ):
            capped = self._with_log(
                name, replace(feature, values=np.clip(values, caps[0], caps[1]))
            )
            self._caps |= {one: caps for one in (capped, capped.logged) if one}
        return self._with_log(name, replace(feature, capped=capped))

    def _of(self, name: str, feature: Feature) -> Feature:
        self.column[feature] = name
        return feature

    def _with_log(self, name: str, feature: Feature) -> Feature:
        values, (low, high) = feature.values, self._sample.census.ranges.get(name, (-1.0, -1.0))
        if feature.n_values > 4 and spelling.suits_a_log(values, low, high):
            offset = spelling.offset_for_log(values, low)
            inside = f"{feature.name} + {label(offset, 'number')}" if offset else feature.name
            logged = Feature(f"log({inside})", np.log(values + offset), required=feature.required)
            self._before_log[logged] = values
            feature = replace(feature, logged=self._of(name, logged))
        return self._of(name, feature)

    def spelt(self, term: Term) -> str:
        if term.kind == "plain":
            return term.features[0].name
        if term.kind == "jump":
            return f"I({' & '.join(self._conditions(term))})"
        return spelling.smooth_call(term)

    def _conditions(self, term: Term) -> Iterator[str]:
        number, *groups = term.features
        name, kinds = self.column[number], self._sample.census.kinds
        values = self._before_log.get(number, number.values)
        is_date = kinds[name] == "date"
        if is_date:  # A condition reads a date off its own clock.
            values = filled(self._sample.clocks[name])
        is_over = number.values > term.cut
        inside = groups[0].values == term.level if groups else np.ones(len(values), dtype=bool)
        yield spelling.threshold(spell_name(name), values[inside], is_over[inside], is_date)
        for name in (self.column[group] for group in groups):
            category = self._sample.categories.get(name)
            level = category.levels[int(term.level)] if category else label(term.level, kinds[name])
            yield spelling.equality(spell_name(name), level, kinds[name])

    def limits(self, terms: list[Term], log_target: bool) -> dict[str, list[float | str | None]]:
        """For `clip`. They keep a log inside its domain, and an exponential from exploding."""
        limits: dict[str, list[float | str | None]] = {}
        for feature in (f for term in terms for f in term.features if not f.n_levels):
            name, low, high = self.column[feature], None, None
            kind = self._sample.census.kinds[name]
            if log_target and kind != "boolean":
                bends = any(t.kind == "smooth" and feature in t.features for t in terms)
                low, high = self._widened(name, bends)
            if feature in self._before_log:
                low = spelling.floor_for_log(self._sample.census.ranges[name][0])
            caps = self._caps.get(feature, (None, None))
            ends = [end if cap is None else cap for end, cap in zip((low, high), caps, strict=True)]
            if ends != [None, None] and name not in self._in_offset:
                limits[name] = spelling.as_clip(ends[0], ends[1], kind)
        return limits

    def _widened(self, name: str, bends: bool) -> tuple[float, float]:
        sample = self._sample
        is_time = sample.census.kinds[name] == "date" or name == sample.plan.order_by
        return spelling.widened(*sample.census.ranges[name], is_time and not bends)


def _caps(values: Vector) -> Limits | None:
    """Round limits just outside the bulk of the values, at each end where some lie far off."""
    ordered, tail = np.sort(values), max(2, int(_TAIL * len(values)))
    if len(ordered) < 10 * tail:
        return None
    low, high = float(ordered[tail]), float(ordered[-1 - tail])
    reach = _FAR * (high - low)
    caps = (
        roundest(low - reach / 5, low) if 0 < reach < low - ordered[0] else None,
        roundest(high, high + reach / 5) if 0 < reach < ordered[-1] - high else None,
    )
    return None if caps == (None, None) else caps


def filled(values: Vector) -> Vector:
    gaps = np.isnan(values)
    if not gaps.any():
        return values
    return np.where(gaps, 0.0 if gaps.all() else np.median(values[~gaps]), values)


def _calendar(spelt: str, days: Vector) -> Iterator[Feature]:
    days = filled(days)
    for part, cycle in _CYCLES.items():
        numbers = DATE_PARTS[part](days)
        levels, codes = np.unique(numbers, return_inverse=True)
        if len(levels) > 1 and np.ptp(days) >= _LEAST_CYCLES * cycle:
            yield Feature(f"{part}({spelt})", codes, len(levels), numbers=numbers)
