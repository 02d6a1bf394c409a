"""Learns a design spec from the training rows: levels, ranges and contrasts."""

import math
import sys
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from fitline.design.absorbed import Absorbed
from fitline.design.centres import Totals
from fitline.design.contrasts import coded_terms
from fitline.design.dataset import Partitions, add_up
from fitline.design.formula.kinds import used_as_numbers
from fitline.design.frame import Frame
from fitline.design.medians import medians, quantiles
from fitline.design.plan import Plan
from fitline.design.settling import with_moments, with_spellings
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms import OF_A_COLUMN, Category, Derived, Variable
from fitline.design.terms.category import Level, raw_levels
from fitline.design.values import kind_of, level_cells, numbers_for, values_of, zones_of
from fitline.engine.linalg import Vector
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_ABSORBED_FACTORS, MAX_COEFFICIENTS
from fitline.tables.table import Column, Convention, Kind, NumberColumn, Reading, TextColumn
from fitline.wording import quote

# From this many columns on, a model that is too wide is shown with the category absorbed.
_WORTH_ABSORBING = 100


class Census:
    """The pass that finds what the training rows hold."""

    def __init__(self, plan: Plan, most_levels: int | None = None) -> None:
        self.totals = Totals(plan)
        self.n, self.most_levels = 0, most_levels
        self.kinds: dict[str, Kind] = {}
        self.readings: dict[str, Reading] = {}
        self.conventions: dict[str, Convention | None] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        variables, expressions = plan.formula.variables, plan.formula.expressions
        clocks = (p for one in expressions for p in one.parts() if p.operation == "clock")
        self.zones: dict[str, set[float]] = {part.operands[0].name: set() for part in clocks}
        counted = [v.expression.name for v in variables if type(v) in OF_A_COLUMN]
        counted += [p.operands[0].name for one in expressions for p in one.parts() if p.tests_text]
        counted += plan.clusters
        self.levels: dict[str, Counter[Level]] = {name: Counter() for name in counted}
        self.derived: dict[Derived, Counter[Level]] = {
            variable: Counter() for variable in variables if isinstance(variable, Derived)
        }

    def levels_of(self, category: Category) -> tuple[Counter[Level], Kind]:
        if isinstance(category, Derived):
            return self.derived[category], category.cell_kind
        return self.levels[category.expression.name], self.kinds[category.expression.name]

    def add(self, frame: Frame) -> None:
        self.n += len(frame)
        self.totals.add(frame)
        for name, cells in frame.columns.items():
            self.kinds[name] = kind_of(cells)
            self.conventions[name] = cells.convention
            if not isinstance(cells, TextColumn) and len(frame):
                if cells.reading:
                    self.readings[name] = cells.reading
                low, high = frame.extents[name]
                if math.isnan(low):
                    low, high = np.fmin.reduce(cells.values), np.fmax.reduce(cells.values)
                if not math.isnan(low):
                    self._widen(name, float(low), float(high))
        for name, counts in self.levels.items():
            counts.update(_counted(frame.columns[name]))
        for category, counts in self.derived.items():
            counts.update(_counted(level_cells(category, frame)))
        for name, zones in self.zones.items():
            zones.update(np.unique(zones_of(frame, name)[~frame.gaps(name)]).tolist())
        self._check_levels()

    def merge(self, later: Self) -> None:
        self.n += later.n
        self.totals.merge(later.totals)
        self.kinds |= later.kinds
        self.readings |= later.readings
        self.conventions |= later.conventions
        for name, ends in later.ranges.items():
            self._widen(name, *ends)
        for name, counts in self.levels.items():
            counts.update(later.levels[name])
        for category, counts in self.derived.items():
            counts.update(later.derived[category])
        for name, zones in self.zones.items():
            zones.update(later.zones[name])
        self._check_levels()

    def _widen(self, name: str, low: float, high: float) -> None:
        known = self.ranges.get(name, (low, high))
        self.ranges[name] = (min(low, known[0]), max(high, known[1]))

    def _check_levels(self) -> None:
        derived = ((category.label, counts) for category, counts in self.derived.items())
        for name, levels in [*self.levels.items(), *derived]:
            if self.most_levels and len(levels) > self.most_levels:
                raise TooLargeError(
                    "too_many_levels",
                    f"{quote(name)} has over {self.most_levels:,} distinct values, the limit for a "
                    "category or for `cluster` in a streamed fit. Use a coarser column.",
                )


def _counted(cells: Column) -> dict[Level, int]:
    levels, positions = raw_levels(cells)
    counts: Counter[Level] = Counter()
    for level, n in zip(levels, np.bincount(positions).tolist(), strict=False):
        counts[level] += n
    return +counts


def learn(
    plan: Plan, training: Partitions[Frame], census: Census, min_level_count: int, streamed: bool
) -> DesignSpec:
    """Reads the rows again only for medians, and for variables that learn from their values."""
    formula, fills, held = plan.formula, {}, census.n if streamed else 0
    if plan.missing == "fill":
        computed = [v.expression for v in formula.variables if not isinstance(v, Category)]
        names = [name for one in [*computed, *formula.offsets] for name in used_as_numbers(one)]
        fills = medians(training, census.ranges, list(dict.fromkeys(names)), held)
    formula = with_spellings(formula, census.levels)
    formula = with_moments(formula, training, fills)
    learners = {number: v for number, v in enumerate(formula.variables) if v.learns}
    gathered: dict[int, Any] = {}
    if summed := {n: v for n, v in learners.items() if not v.quantile_shares}:
        gathered = add_up(training, partial(_gather, summed, fills))
    if ranked := {str(n): v for n, v in learners.items() if v.quantile_shares}:
        shares = {key: variable.quantile_shares for key, variable in ranked.items()}
        ranges = dict.fromkeys(ranked, (-sys.float_info.max, sys.float_info.max))
        found = quantiles(training.map(partial(_as_columns, ranked, fills)), ranges, shares, held)
        gathered |= {int(key): values for key, values in found.items()}
    return freeze(replace(plan, formula=formula), census, min_level_count, fills, gathered)


def _gather(
    learners: Mapping[int, Variable], fills: Mapping[str, float], frame: Frame
) -> dict[int, Any]:
    return {n: v.gather(_values(v, fills, frame)) for n, v in learners.items() if len(frame)}


def _as_columns(
    learners: Mapping[str, Variable], fills: Mapping[str, float], frame: Frame
) -> Frame:
    columns = {key: NumberColumn(_values(v, fills, frame)) for key, v in learners.items()}
    return replace(frame, columns=columns)


def _values(variable: Variable, fills: Mapping[str, float], frame: Frame) -> Vector:
    return values_of(variable.expression, numbers_for(variable.expression, frame, fills), frame)


def freeze(
    plan: Plan,
    census: Census,
    min_level_count: int,
    fills: Mapping[str, float],
    gathered: Mapping[int, Any],
) -> DesignSpec:
    formula = plan.formula

    def learnt(number: int, variable: Variable) -> Variable:
        if isinstance(variable, Category):
            return variable.with_levels(*census.levels_of(variable), min_level_count)
        return variable.learn(gathered[number]) if variable.learns else variable

    def described(name: str) -> Input:
        low, high = census.ranges.get(name, (None, None))
        kind, reading = census.kinds[name], census.readings.get(name)
        markers, convention = plan.na_values[name], census.conventions[name]
        zones = tuple(sorted(census.zones.get(name, ())))
        fill, clip = fills.get(name), plan.clip.get(name)
        return Input(name, kind, markers, reading, low, high, fill, convention, zones, clip)

    spec = DesignSpec(
        inputs=tuple(map(described, dict.fromkeys([*plan.features, *plan.never_filled]))),
        variables=tuple(learnt(*numbered) for numbered in enumerate(formula.variables)),
        terms=coded_terms(formula.terms, formula.variables, formula.intercept),
        intercept=formula.intercept,
        target=formula.target,
        weights=plan.weights,
        positions=plan.positions,
        offsets=formula.offsets,
        weighting=plan.weighting,
        by=plan.by,
        family=plan.family,
        outcomes=plan.outcomes,
        absorbed=tuple(map(Absorbed, formula.absorbed)),
    )
    check_width(spec)
    return _without_pooled_ranges(spec)


def _without_pooled_ranges(spec: DesignSpec) -> DesignSpec:
    """The least or greatest of a category's numbers may be a pooled level."""
    pooling = {one.expression.name for one in spec.categories.values() if one.n_pooled}
    hidden = pooling and pooling - {*spec.numeric_features, *spec.target.columns()}
    inputs = (
        replace(one, low=None, high=None) if one.name in hidden else one for one in spec.inputs
    )
    return replace(spec, inputs=tuple(inputs)) if hidden else spec


def check_width(spec: DesignSpec) -> None:
    """Counts the coefficients without listing them."""
    widths = [math.prod(map(len, spec.choices(term))) for term in spec.terms]
    if sum(widths) > MAX_COEFFICIENTS:
        widest = int(np.argmax([min(width, 10**18) for width in widths]))
        advice = "Leave terms out, or pool rare levels with `min_level_count`."
        if formula := _absorbing(spec, widths):
            advice = f"Absorb the large categories, which then need no coefficients: {formula}"
        raise InvalidError(
            "too_many_terms",
            f"The model would have {sum(widths):,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. The widest term is {quote(spec.term_labels[widest])}, with "
            f"{widths[widest]:,}. {advice}",
            {"formula": formula} if formula else None,
        )


def _absorbing(spec: DesignSpec, widths: list[int]) -> str | None:
    """The formula with its large categories after a |, if that can be fitted."""
    moved = {
        index: Absorbed(tuple(one.expression.name for one in variables))
        for index, term in enumerate(spec.terms)
        if {*map(type, variables := spec.variables_of(term))} == {Category}
        and widths[index] >= _WORTH_ABSORBING
    }
    rest = [index for index in range(len(widths)) if index not in moved]
    factors = (*spec.absorbed, *(one for one in moved.values() if one not in spec.absorbed))
    fits = sum(widths[index] for index in rest) <= MAX_COEFFICIENTS
    plain = spec.family == "gaussian" and not any(one.penalised for one in spec.variables)
    if not (fits and plain) or len(factors) > MAX_ABSORBED_FACTORS:
        return None
    return replace(spec.keeping(rest), absorbed=factors, intercept=True).formula
