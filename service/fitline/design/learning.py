"""Learns a design spec from the training rows: levels, ranges and contrasts."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from fitline.design.dataset import Partitions, add_up
from fitline.design.encoding import filled, values_of
from fitline.design.frame import Frame
from fitline.design.medians import medians
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec, Input, TermSpec
from fitline.design.terms import Category, Variable, columns_used
from fitline.design.terms.category import Level, raw_levels
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_COEFFICIENTS
from fitline.tables.table import Convention, Kind, Reading, TextColumn
from fitline.wording import quote


class Census:
    """The pass that finds what the training rows hold."""

    def __init__(self, plan: Plan, most_levels: int | None = None) -> None:
        self.n, self.most_levels = 0, most_levels
        self.kinds: dict[str, Kind] = {}
        self.readings: dict[str, Reading] = {}
        self.conventions: dict[str, Convention | None] = {}
        self.ranges: dict[str, tuple[float, float]] = {}
        counted = [v.expression.name for v in plan.formula.variables if isinstance(v, Category)]
        counted += [] if plan.cluster is None else [plan.cluster]
        self.levels: dict[str, Counter[Level]] = {name: Counter() for name in counted}

    def add(self, frame: Frame) -> None:
        self.n += len(frame)
        for name, cells in frame.columns.items():
            self.kinds[name] = "text" if isinstance(cells, TextColumn) else cells.kind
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
            levels, positions = raw_levels(frame.columns[name])
            for level, n in zip(levels, np.bincount(positions).tolist(), strict=False):
                if n:
                    counts[level] += n
        self._check_levels()

    def merge(self, later: Self) -> None:
        self.n += later.n
        self.kinds |= later.kinds
        self.readings |= later.readings
        self.conventions |= later.conventions
        for name, ends in later.ranges.items():
            self._widen(name, *ends)
        for name, counts in self.levels.items():
            counts.update(later.levels[name])
        self._check_levels()

    def _widen(self, name: str, low: float, high: float) -> None:
        known = self.ranges.get(name, (low, high))
        self.ranges[name] = (min(low, known[0]), max(high, known[1]))

    def _check_levels(self) -> None:
        for name, levels in self.levels.items():
            if self.most_levels and len(levels) > self.most_levels:
                raise TooLargeError(
                    "too_many_levels",
                    f"{quote(name)} has over {self.most_levels:,} distinct values, the limit for a "
                    "category or for `cluster` in a streamed fit. Use a coarser column.",
                )


def learn(
    plan: Plan, training: Partitions[Frame], census: Census, min_level_count: int, streamed: bool
) -> DesignSpec:
    """Reads the rows again only for medians, and for variables that learn from their values."""
    variables, fills, gathered = plan.formula.variables, {}, {}
    if plan.missing == "fill":
        names = columns_used(v for v in variables if not isinstance(v, Category))
        fills = medians(training, census.ranges, names, census.n if streamed else 0)
    if any(variable.learns for variable in variables):
        gathered = add_up(training, partial(_gather, variables, fills))
    return freeze(plan, census, min_level_count, fills, gathered)


def _gather(
    variables: Sequence[Variable], fills: Mapping[str, float], frame: Frame
) -> dict[int, Any]:
    learners = {n: v for n, v in enumerate(variables) if v.learns and len(frame)}
    inputs = {
        name: filled(frame, name, fills.get(name)) for name in columns_used(learners.values())
    }
    return {n: v.gather(values_of(v.expression, inputs, frame)) for n, v in learners.items()}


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
            name = variable.expression.name
            return variable.with_levels(census.levels[name], census.kinds[name], min_level_count)
        return variable.learn(gathered[number]) if variable.learns else variable

    def described(name: str) -> Input:
        low, high = census.ranges.get(name, (None, None))
        kind, reading = census.kinds[name], census.readings.get(name)
        markers, convention = plan.na_values[name], census.conventions[name]
        return Input(name, kind, markers, reading, low, high, fills.get(name), convention)

    spec = DesignSpec(
        inputs=tuple(map(described, dict.fromkeys([*plan.features, *plan.never_filled]))),
        variables=tuple(learnt(*numbered) for numbered in enumerate(formula.variables)),
        terms=_coded_terms(formula.terms, formula.variables, formula.intercept),
        intercept=formula.intercept,
        target=formula.target,
        weights=plan.weights,
        positions=plan.positions,
    )
    check_width(spec)
    return spec


def _coded_terms(
    terms: Sequence[tuple[int, ...]], variables: Sequence[Variable], intercept: bool
) -> tuple[TermSpec, ...]:
    """R's rule: a category drops its baseline only if an earlier term covers the rest of its term.
    Without an intercept, the first category that would drop it keeps it."""
    users: defaultdict[int, set[int]] = defaultdict(set)
    coded = []
    for index, term in enumerate(terms):
        with_baseline = []
        for number in (n for n in term if isinstance(variables[n], Category)):
            rest = [users[other] for other in term if other != number]
            covered = not rest or bool(set.intersection(*rest))
            if not covered or not intercept:
                with_baseline.append(number)
            intercept = intercept or covered
        coded.append(TermSpec(term, tuple(with_baseline)))
        for number in term:
            users[number].add(index)
    return tuple(coded)


def check_width(spec: DesignSpec) -> None:
    """Counts the coefficients without listing them."""
    widths = [math.prod(map(len, spec.choices(term))) for term in spec.terms]
    if sum(widths) > MAX_COEFFICIENTS:
        widest = int(np.argmax([min(width, 10**18) for width in widths]))
        raise InvalidError(
            "too_many_terms",
            f"The model would have {sum(widths):,} coefficients, and the limit is "
            f"{MAX_COEFFICIENTS:,}. The widest term is {quote(spec.term_labels[widest])}, with "
            f"{widths[widest]:,}. Leave terms out, or pool rare levels with `min_level_count`.",
        )
