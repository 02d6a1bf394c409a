"""What each feature, and each pair that interacts, adds to the prediction. It needs no rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitline.design.dates import rounded
from fitline.design.expression import Expression, UndefinedError, column, evaluate
from fitline.design.spec import DesignSpec
from fitline.design.terms import Category, Curve, Shrunk, Variable
from fitline.design.terms.category import OTHER
from fitline.design.terms.spline import NaturalSpline
from fitline.design.values import passes
from fitline.engine.bordered import row_norms
from fitline.engine.inference.covariance import t_quantile
from fitline.engine.linalg import Indices, Matrix, Vector, norms
from fitline.model import Model
from fitline.tables.table import Kind

MOST_EFFECTS = 24
_ALONG_A_CURVE, _ALONG_A_SURFACE = 160, 40
# Levels of a category that interacts: those with the most rows.
_MOST_CROSSED_LEVELS = 12
# Where the knots around a point hold fewer rows than this, the fit there is only a guess.
_LEAST_ROWS = 0.5


@dataclass(frozen=True)
class Axis:
    """The values of a feature at which an effect is worked out: numbers, or levels."""

    subject: Expression
    name: str
    kind: Kind
    grid: Vector
    levels: tuple[str, ...] = ()
    n_levels: int = 0  # with any that `levels` leaves out
    is_ordered: bool = False  # as months are


@dataclass(frozen=True)
class Effect:
    """The sum of the terms in one or two features, less its mean over the training rows."""

    axes: tuple[Axis, ...]  # a number before a category
    values: Matrix  # a dimension for each axis; NaN where the rows are too few
    margins: Matrix  # of the confidence band; NaN if there is none
    size: float  # the standard deviation over the rows; for a pair, of the interaction alone

    @property
    def title(self) -> str:
        return " and ".join(axis.name for axis in self.axes)


# What a variable is drawn against: an expression, and a category's label if it stands for one.
_Subject = tuple[Expression, str | None]
_Group = frozenset[_Subject]


class FeatureEffects:
    def __init__(self, model: Model) -> None:
        self.model, self.spec = model, model.design
        self._covariance = model.covariance()
        self.subjects = {n: _subjects(v, self.spec) for n, v in self.spec.used_variables.items()}
        self.groups: dict[_Group, list[int]] = {}
        self.undrawn: list[str] = []
        for index, term in enumerate(self.spec.terms):
            found = frozenset(one for number in term.variables for one in self.subjects[number])
            if len(found) > 2:
                self.undrawn.append(self.spec.term_labels[index])
            elif not any(map(self._is_constant, found)):
                self.groups.setdefault(found, []).append(index)

    def _is_constant(self, subject: _Subject) -> bool:
        known = self.spec.input[subject[0].name] if subject[0].operation == "column" else None
        return subject[1] is None and known is not None and known.low == known.high

    def largest(self) -> Iterator[Effect]:
        """Features, then pairs, each from the largest down."""
        sizes = {group: self._size(group) for group in self.groups}
        chosen = sorted(sizes, key=lambda group: -sizes[group])[:MOST_EFFECTS]
        return filter(None, (self._effect(one, sizes[one]) for one in sorted(chosen, key=len)))

    def can_draw(self) -> bool:
        return any(self.largest())

    def _positions(self, terms: Sequence[int]) -> Indices:
        columns = [c for index in terms for c in self.spec.engine_terms[index].columns]
        return np.array(columns, dtype=np.intp) + 1

    def _within(self, group: _Group) -> list[int]:
        return [index for part, own in self.groups.items() if part <= group for index in own]

    @cached_property
    def _additive_parts(self) -> dict[_Group, tuple[Indices, Matrix]]:
        """By pair: its features' own columns, and its columns regressed on those over the rows.

        A feature's effect takes in this part of each pair. Without it, the effect would be that at
        a baseline, or an average over combinations that never occur.
        """
        summary, parts = self.model.state.summary, {}
        for pair, terms in self.groups.items():
            if len(pair) == 2:
                mains = self._positions([i for i in self._within(pair) if i not in terms])
                lengths = np.where(summary.spreads > 0, summary.spreads, 1.0)[mains - 1]
                crossed = summary.deviations(self._positions(terms) - 1)
                rows = summary.deviations(mains - 1) / lengths, crossed
                parts[pair] = mains, np.linalg.lstsq(*rows, rcond=1e-6)[0] / lengths[:, None]
        return parts

    def _combinations(self, group: _Group, centred: Matrix) -> Matrix:
        """From rows of the group's columns, the multiples of θ that make its effect there."""
        combinations = np.zeros((len(centred), len(self.model.equation.theta)))
        combinations[:, self._positions(self._within(group))] = centred
        for pair, (mains, slopes) in self._additive_parts.items():
            if pair != group and pair & group:
                combinations[:, self._positions(self.groups[pair])] = (
                    combinations[:, mains] @ slopes
                )
        return combinations

    def _size(self, group: _Group) -> float:
        summary, theta = self.model.state.summary, self.model.equation.theta
        combination, own = np.zeros(len(theta) + 1), self._positions(self.groups[group])
        if group in self._additive_parts:
            mains, slopes = self._additive_parts[group]
            combination[own], combination[mains] = theta[own], -slopes @ theta[own]
        else:
            combination[own] = self._combinations(group, np.eye(len(own))) @ theta
        values = summary.deviations_of(combination)
        return float(norms(values[:, None], axis=0)[0]) / math.sqrt(summary.weight_sum)

    def _effect(self, group: _Group, size: float) -> Effect | None:
        first = self.spec.terms[self.groups[group][0]].variables
        subjects = list(dict.fromkeys(one for number in first for one in self.subjects[number]))
        subjects.sort(key=lambda subject: subject[1] is not None)
        terms = self._within(group)
        used = {n: self.spec.variables[n] for i in terms for n in self.spec.terms[i].variables}
        axes = tuple(self._axis(subject, subjects, used) for subject in subjects)
        shape = tuple(len(axis.grid) for axis in axes)
        meshes = np.meshgrid(*(axis.grid for axis in axes), indexing="ij")
        grids = {
            s: (axis, mesh.ravel()) for s, axis, mesh in zip(subjects, axes, meshes, strict=True)
        }
        try:
            values = {
                n: _values(one, [grids[s] for s in self.subjects[n]]) for n, one in used.items()
            }
        except UndefinedError:  # A term such as 1/x may have no value between two rows.
            return None
        columns = {index: self._columns(index, values) for index in terms}
        effect, margins = self._estimate(group, np.vstack(list(columns.values())))
        for index in self.groups[group] if len(group) > 1 else ():
            effect[self._is_empty(index, columns[index])] = np.nan
        if not np.isfinite(effect).any():
            return None
        return Effect(axes, effect.reshape(shape), margins.reshape(shape), size)

    def _axis(self, subject: _Subject, both: Sequence[_Subject], used: dict[int, Variable]) -> Axis:
        expression, label = subject
        if label is not None:
            return self._levels(subject, label, _MOST_CROSSED_LEVELS if len(both) > 1 else None)
        curves = (v for v in used.values() if isinstance(v, Curve) and v.expression == expression)
        knots = [knot for curve in curves for knot in curve.knots]
        known = self.spec.input.get(expression.name) if expression.operation == "column" else None
        low, high = (known.low or 0.0, known.high or 0.0) if known else (min(knots), max(knots))
        kind = known.kind if known else "number"
        is_surface = len(both) > 1 and both[1][1] is None
        points = 2 if kind == "boolean" else _ALONG_A_SURFACE if is_surface else _ALONG_A_CURVE
        grid = np.union1d(np.linspace(low, high, points), [k for k in knots if low < k < high])
        return Axis(expression, expression.spelt(), kind, grid)

    def _levels(self, subject: _Subject, label: str, most: int | None) -> Axis:
        categories = self.spec.categories
        number = next((n for n in categories if self.subjects[n] == [subject]), None)
        if number is None:  # The text is only tested, so all its other levels are alike.
            tests = (test.operands for test in self.spec.text_tests)
            named = (*dict.fromkeys(level.name for of, level in tests if of == subject[0]), OTHER)
            return Axis(
                subject[0],
                label,
                "text",
                np.arange(len(named[:most]) + 0.0),
                named[:most],
                len(named),
            )
        category = categories[number]
        levels = category.levels[: -1 if isinstance(category, Shrunk) else None]
        alone = [i for i, term in enumerate(self.spec.terms) if term.variables == (number,)]
        shares = self.model.state.summary.means[self._positions(alone) - 1].tolist()
        shares = [1 - sum(shares)] * (len(levels) - len(shares)) + shares  # the baseline's
        commonest = sorted(range(len(levels)), key=lambda at: -shares[at])[:most]
        shown = tuple(levels[at] for at in sorted(commonest))
        name = category.expression.name
        is_ordered = not name or self.spec.input[name].kind != "text"
        grid = np.arange(len(shown), dtype=float)
        return Axis(category.expression, label, "text", grid, shown, len(levels), is_ordered)

    def _columns(self, index: int, values: dict[int, NDArray[Any]]) -> Matrix:
        spec, term = self.spec, self.spec.terms[index]
        pieces = {
            (number, choice): piece
            for number, choices in zip(term.variables, spec.choices(term), strict=True)
            for choice, piece in zip(
                choices, spec.variables[number].columns(values[number], choices), strict=True
            )
        }
        return np.array([math.prod(map(pieces.__getitem__, one)) for one in spec.recipes[index]])

    def _estimate(self, group: _Group, columns: Matrix) -> tuple[Vector, Vector]:
        model, summary = self.model, self.model.state.summary
        centred = columns.T - summary.means[self._positions(self._within(group)) - 1]
        combinations = self._combinations(group, centred)
        effect, margins = combinations @ model.equation.theta, np.full(len(centred), np.nan)
        if self._covariance is not None:
            spread = self._covariance.of(combinations)
            margins = spread.std_errors * t_quantile(model.statistics.level, spread.df)
            if len(group) > 1:  # Less is known here than one row would tell.
                effect[row_norms(spread.hat) ** 2 * summary.weight_sum > summary.n] = np.nan
        return effect, margins

    def _is_empty(self, index: int, columns: Matrix) -> NDArray[np.bool_]:
        """Hats and indicators add up to one in each row, so their means say where the rows are."""
        summary = self.model.state.summary
        shares = summary.means[self._positions([index]) - 1]
        sides = self.spec.variables_of(self.spec.terms[index])
        counts_rows = all(isinstance(side, Curve | Category) for side in sides)
        covered = columns.sum(axis=0) > 0.5  # a baseline has no columns
        return np.asarray(counts_rows & covered & (shares @ columns * summary.n < _LEAST_ROWS))


def is_curved_or_searched(model: Model) -> bool:
    """Whether its coefficients alone would not show what it does."""
    variables = model.design.used_variables.values()
    curved = any(one.penalised or isinstance(one, NaturalSpline) for one in variables)
    return curved or model.summary.auto is not None


def _subjects(variable: Variable, spec: DesignSpec) -> list[_Subject]:
    expression, names = variable.expression, dict.fromkeys(variable.expression.columns())
    if isinstance(variable, Category):
        return [(expression, expression.spelt() if variable.penalised else variable.label)]
    if isinstance(variable, Curve) and len(names) > 1:
        return [(expression, None)]
    return [(column(name), name if spec.input[name].kind == "text" else None) for name in names]


def _values(variable: Variable, grids: Sequence[tuple[Axis, Vector]]) -> NDArray[Any]:
    axis, grid = grids[0]
    if isinstance(variable, Category):
        return np.array([variable.code_of(level) for level in axis.levels])[grid.astype(np.intp)]
    if variable.expression == axis.subject:
        return grid
    by_name = {one.subject.name: (one, values) for one, values in grids}

    def from_cells(part: Expression) -> Vector:
        one, values = by_name[part.operands[0].name]
        if not one.levels:
            return rounded(values)
        return np.array([passes(part, level) for level in one.levels], float)[
            values.astype(np.intp)
        ]

    inputs = {name: values for name, (_, values) in by_name.items()}
    return evaluate(variable.expression, inputs, len(grid), from_cells)
