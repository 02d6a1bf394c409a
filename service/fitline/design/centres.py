"""Each number's plain mean over the training rows, where it stands in another's effect.

The summary has it only for a column that is a term by itself, and only without weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fitline.design.frame import Frame
from fitline.design.plan import Plan
from fitline.design.spec import DesignSpec
from fitline.design.terms import Numeric, Variable, columns_used
from fitline.engine.blocks import as_one_view
from fitline.engine.linalg import EPSILON, Vector
from fitline.engine.summary import Summary
from fitline.tables.table import NumberColumn

_FIRST_LOOK = 200


@dataclass(frozen=True)
class Centre:
    name: str
    mean: float
    two_valued: bool = False  # or constant: no row lies between the ends of its range


Centres = tuple[Centre, ...]


class Totals:
    """Gathers them during the census."""

    def __init__(self, plan: Plan) -> None:
        formula = plan.formula
        names = columns_used(formula.variables)
        names += [name for offset in formula.offsets for name in offset.columns()]
        if plan.weights is None:
            terms = set(formula.terms)
            alone = (one for n, one in enumerate(formula.variables) if (n,) in terms)
            known = {variable.expression.name for variable in alone if _is_plain(variable)}
            # `select` may drop x and keep log(x).
            known -= set(columns_used(v for v in formula.variables if not _is_plain(v)))
            names = [name for name in names if name not in known]
        self.sums = dict.fromkeys(names, 0.0)
        self.counts = dict.fromkeys(names, 0)
        self.values: dict[str, set[float]] = {name: set() for name in names}  # a few distinct ones

    def add(self, frame: Frame) -> None:
        names = [name for name in self.sums if isinstance(frame.columns.get(name), NumberColumn)]
        columns = [frame.numbers(name) for name in names]
        columns = [
            values[~frame.gaps(name)] if frame.has_gaps(name) else values
            for name, values in zip(names, columns, strict=True)
        ]
        with np.errstate(all="ignore"):  # Values that overflow are refused later.
            matrix = as_one_view(columns)
            sums = map(np.sum, columns) if matrix is None else matrix @ np.ones(len(frame))
            for name, values, total in zip(names, columns, sums, strict=True):
                self._count(name, float(total), len(values), _few_distinct(values))

    def merge(self, later: Self) -> None:
        for name in self.sums:
            self._count(name, later.sums[name], later.counts[name], later.values[name])

    def _count(self, name: str, total: float, n: int, values: set[float]) -> None:
        self.sums[name] += total
        self.counts[name] += n
        if len(self.values[name]) < 3:
            self.values[name] |= values

    def centres(self, spec: DesignSpec, n: int) -> Centres | None:
        found = self._filled(spec, n)
        return tuple(Centre(name, mean, len(values) < 3) for name, mean, values in found) or None

    def after_append(
        self, spec: DesignSpec, n: int, earlier: DesignSpec, before: Centres | None, n_before: int
    ) -> Centres | None:
        centres, known = [], {one.name: one for one in before or ()}
        for name, mean, values in self._filled(spec, n):
            if old := known.get(name):
                distinct = {*values, earlier.input[name].low, earlier.input[name].high}
                moved = old.mean + (mean - old.mean) * n / (n + n_before)
                centres.append(Centre(name, moved, old.two_valued and len(distinct) < 3))
        return tuple(centres) or None

    def _filled(self, spec: DesignSpec, n: int) -> Iterator[tuple[str, float, set[float]]]:
        for name in dict.fromkeys([*spec.numeric_features, *spec.derived_features]):
            if name in self.sums:
                total, count, values = self.sums[name], self.counts[name], self.values[name]
                if count < n and (fill := spec.input[name].fill) is not None:
                    total, count, values = total + (n - count) * fill, n, values | {fill}
                if count and np.isfinite(total):
                    yield name, total / count, values


def _is_plain(variable: Variable) -> bool:
    is_column = variable.expression.operation == "column"
    return is_column and isinstance(variable, Numeric) and variable.powers[0] == 1


def _few_distinct(values: Vector) -> set[float]:
    """All of them, or at least three."""
    found = set(values[:_FIRST_LOOK].tolist())
    while len(found) < 3 and len(values := values[~np.isin(values, list(found))]):
        found.add(float(values[0]))
    return set(sorted(found)[:3])


def all_centres(spec: DesignSpec, summary: Summary, stored: Centres | None) -> dict[str, Centre]:
    """Those that were stored, and those that the summary gives."""
    centres, means = {}, summary.means
    for term, placed in zip(spec.terms, spec.engine_terms, strict=True):
        variable, *others = spec.variables_of(term)
        if not others and _is_plain(variable) and np.isfinite(means[at := placed.columns[0]]):
            known, mean = spec.input[variable.expression.name], float(means[at])
            # No other rows within a range have as much variance as those at its two ends.
            low, high = known.low or 0.0, known.high or 0.0
            rounding = 10 * EPSILON * abs(mean) * (high - low)
            most = (mean - low) * (high - mean) - rounding
            variance = summary.spreads[at] ** 2 / summary.weight_sum
            centres[known.name] = Centre(known.name, mean, bool(variance >= most * (1 - 1e-11)))
    return centres | {one.name: one for one in stored or ()}
