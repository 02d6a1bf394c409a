"""Learns a design spec from the training rows: levels, ranges, fills and contrasts."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fitline.contract.base import Notice
from fitline.design.frame import Frame
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec, Input, TermSpec
from fitline.design.variable import MISSING, OTHER, Variable, canonical, folded
from fitline.errors import InvalidError
from fitline.limits import MAX_COEFFICIENTS
from fitline.tables.labels import label
from fitline.tables.table import Column, Kind, Reading, TextColumn
from fitline.wording import listing, quote, quoted

# A level as the table holds it; None is a gap.
Level = str | float | None


@dataclass
class Census:
    """What the training rows hold. Those of two batches of rows add up."""

    kinds: dict[str, Kind] = field(default_factory=dict)
    readings: dict[str, Reading] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    levels: dict[str, Counter[Level]] = field(default_factory=dict)

    def __add__(self, other: "Census") -> "Census":
        ranges = dict(self.ranges)
        for name, (low, high) in other.ranges.items():
            known = ranges.get(name, (low, high))
            ranges[name] = (min(low, known[0]), max(high, known[1]))
        names = {*self.levels, *other.levels}
        levels = {n: self.levels.get(n, Counter()) + other.levels.get(n, Counter()) for n in names}
        return Census(self.kinds | other.kinds, self.readings | other.readings, ranges, levels)


def take_census(variables: Sequence[Variable], frame: Frame) -> Census:
    census = Census()
    categories = {v.expression.name for v in variables if v.is_category}
    for name, cells in frame.columns.items():
        census.kinds[name] = "text" if isinstance(cells, TextColumn) else cells.kind
        if name in categories:
            census.levels[name] = _count_levels(cells)
        if not isinstance(cells, TextColumn) and len(frame):
            if cells.reading:
                census.readings[name] = cells.reading
            low, high = frame.extents[name]
            if math.isnan(low):
                low, high = float(np.fmin.reduce(cells.values)), float(np.fmax.reduce(cells.values))
            if not math.isnan(low):
                census.ranges[name] = (low, high)
    return census


def _count_levels(cells: Column) -> Counter[Level]:
    levels: Sequence[Level]
    if isinstance(cells, TextColumn):
        levels, counts = [None, *map(canonical, cells.levels)], np.bincount(cells.codes + 1)
    else:
        values, counts = np.unique(cells.values, return_counts=True)
        levels = [None if math.isnan(value) else value for value in values.tolist()]
    found: Counter[Level] = Counter()
    for level, n in zip(levels, counts.tolist(), strict=False):
        found[level] += n
    return +found


def medians(plan: Plan, frame: Frame) -> dict[str, float]:
    numeric = (v for v in plan.formula.variables if not v.is_category)
    found = {}
    for name in {name for variable in numeric for name in variable.expression.columns()}:
        present = frame.numbers(name)[~frame.gaps(name)]
        if len(present) == 0:
            detail = f"{quote(name)} has no values to fill its gaps from. Leave it out."
            raise InvalidError("too_many_missing", detail)
        with np.errstate(over="ignore"):
            found[name] = float(np.clip(np.median(present), present.min(), present.max()))
    return found


def freeze(
    plan: Plan, census: Census, min_level_count: int | None, fills: Mapping[str, float]
) -> DesignSpec:
    formula = plan.formula
    variables = tuple(
        _with_levels(v, census, min_level_count or 1) if v.is_category else v
        for v in formula.variables
    )

    def learnt(name: str) -> Input:
        low, high = census.ranges.get(name, (None, None))
        kind, reading = census.kinds[name], census.readings.get(name)
        return Input(name, kind, plan.na_values[name], reading, low, high, fills.get(name))

    spec = DesignSpec(
        inputs=tuple(map(learnt, dict.fromkeys([*plan.features, *plan.never_filled]))),
        variables=variables,
        terms=_coded_terms(formula.terms, variables, formula.intercept),
        intercept=formula.intercept,
        target=formula.target,
        weights=plan.weights,
    )
    check_width(spec)
    return spec


def _with_levels(variable: Variable, census: Census, min_count: int) -> Variable:
    name = variable.expression.name
    counts, kind = census.levels[name], census.kinds[name]
    # Numbers sort as numbers, and text by code point, whatever the machine's locale.
    words = sorted(level for level in counts if isinstance(level, str))
    numbers = sorted(level for level in counts if isinstance(level, float))
    sizes = {word: counts[word] for word in words} | {label(n, kind): counts[n] for n in numbers}
    pooled = [level for level, size in sizes.items() if size < min_count]
    levels = [level for level, size in sizes.items() if size >= min_count]
    levels += [OTHER] * bool(pooled) + [MISSING] * (None in counts)
    levels = list(dict.fromkeys(levels))
    if variable.baseline is not None:
        baseline = _find_baseline(variable.baseline, levels, name)
        levels = [baseline, *(level for level in levels if level != baseline)]
    return replace(variable, levels=tuple(levels), pooled=tuple(pooled))


def _find_baseline(wanted: str, levels: Sequence[str], name: str) -> str:
    alike = [level for level in levels if folded(wanted) in (folded(level), f"{level}.0")]
    if wanted in levels or len(alike) == 1:
        return wanted if wanted in levels else alike[0]
    raise InvalidError(
        "unknown_level",
        f"The baseline {quote(wanted)} is not a level of {quote(name)}. "
        f"Its levels are {quoted(levels, 20)}.",
    )


def _coded_terms(
    terms: Sequence[tuple[int, ...]], variables: Sequence[Variable], intercept: bool
) -> tuple[TermSpec, ...]:
    """R's rule: a category drops its baseline only if an earlier term covers the rest of its term.
    Without an intercept, the first category that would drop it keeps it."""
    users: defaultdict[int, set[int]] = defaultdict(set)
    coded = []
    for index, term in enumerate(terms):
        with_baseline = []
        for number in (n for n in term if variables[n].is_category):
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


def level_notices(spec: DesignSpec) -> list[Notice]:
    pooled, lookalikes = [], []
    for variable in spec.variables:
        if variable.pooled:
            pooled.append(f"{quoted(variable.pooled, 5)} of {quote(variable.label)}")
        spellings = defaultdict(list)
        for level in variable.levels:
            spellings[folded(level)].append(level)
        twins = [quoted(group, 3) for group in spellings.values() if len(group) > 1]
        lookalikes += [f"{group} in {quote(variable.label)}" for group in twins]
    notices = []
    if pooled:
        message = f"Pooled rare levels into `{OTHER}`: {listing(pooled)}."
        notices.append(Notice(code="levels_pooled", message=message))
    if lookalikes:
        message = "Levels that differ only in case, spacing or a final stop were kept apart: "
        message += f"{listing(lookalikes)}. If they mean the same, spell them alike and fit again."
        notices.append(Notice(code="similar_levels", message=message))
    return notices
