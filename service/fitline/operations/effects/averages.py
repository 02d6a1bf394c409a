"""The mean or the slope in each cell of a question, averaged over a grid or over rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitline.design.derivatives import moves_with
from fitline.design.expression import Expression
from fitline.design.points import Key, Points
from fitline.engine.linalg import Indices, Matrix, Vector, slices
from fitline.errors import TooLargeError
from fitline.limits import MAX_AVERAGED_CELLS, MAX_GRID_POINTS
from fitline.model import Model
from fitline.operations.effects.features import Feature, Features
from fitline.operations.effects.response import Response
from fitline.wording import count, quoted

_CHUNK_CELLS = 300_000


class Averages(NamedTuple):
    """A row for each cell: its value, and then that value's derivatives with respect to θ."""

    linear: Matrix  # on the scale of the linear predictor
    response: Matrix
    cells: Indices  # for each feature of the question, each cell's position among its values
    n_rows: list[int] | None = None


@dataclass(frozen=True)
class Design:
    """Columns of the shifted design, one in each row: ones first, and the offsets' sum last."""

    model: Model
    response: Response
    subject: Expression | None  # of a slope

    @cached_property
    def parts(self) -> list[int]:
        """The terms that the answer depends on, by number. Those past the last are offsets."""
        spec = self.model.design
        if self.subject is not None and self.response.is_straight:
            return self._sloping
        return list(range(len(spec.terms) + len(spec.offsets)))

    @cached_property
    def _sloping(self) -> list[int]:
        spec, subject = self.model.design, self.subject
        if subject is None:
            return []
        every = range(len(spec.terms) + len(spec.offsets))
        return [n for n in every if any(moves_with(one, subject) for one in self.expressions(n))]

    @cached_property
    def _multiples(self) -> Vector:
        return np.append(self.model.equation.theta, np.ones(len(self.model.design.offsets)))

    @cached_property
    def _slope_rows(self) -> dict[int, int]:
        """By a column's row, that of its slope. Most columns are flat, and have none."""
        rows = (row for part in self._sloping for row in self._rows(part))
        return {row: at for at, row in enumerate(rows, len(self._multiples))}

    def _rows(self, part: int) -> list[int]:
        spec = self.model.design
        if part < len(spec.terms):
            return [at + 1 for at in spec.engine_terms[part].columns]
        return [len(self.model.equation.theta) + part - len(spec.terms)]

    def variables(self, part: int) -> tuple[int, ...]:
        terms = self.model.design.terms
        return terms[part].variables if part < len(terms) else ()

    def expressions(self, part: int) -> list[Expression]:
        spec = self.model.design
        own = [spec.variables[number].expression for number in self.variables(part)]
        return own or [spec.offsets[part - len(spec.terms)]]

    def blank(self, n: int) -> Matrix:
        """The columns at n points, with a row for each offset, and then their slopes."""
        table = np.zeros((len(self._multiples) + len(self._slope_rows), n))
        table[0] = 1.0
        return table

    def pieces(self, part: int, points: Points) -> Iterable[tuple[int, Vector, float]]:
        """Each of the part's columns and slopes, with its row and the shift to take off it."""
        shift, rows = self.model.equation.shift, self._rows(part)
        subject = self.subject if rows and rows[0] in self._slope_rows else None
        if part >= len(self.model.design.terms):
            [offset], [row] = self.expressions(part), rows
            yield row, points.value(offset), 0.0
            if subject:
                yield self._slope_rows[row], points.slope(offset, subject), 0.0
            return
        if self.subject is None or not self.response.is_straight:
            for row, values in zip(rows, points.columns(part), strict=True):
                yield row, values, shift[row - 1]
        for row, values in zip(rows, points.slopes(part, subject) if subject else (), strict=False):
            yield self._slope_rows[row], values, 0.0

    def evaluated(self, table: Matrix, *, summed: bool) -> tuple[Matrix, Matrix]:
        """For each point, or for their sum: the rows of `Averages.linear` and `.response`."""
        equation, multiples, sloping = self.model.equation, self._multiples, [*self._slope_rows]
        columns, slopes = np.split(table, [len(multiples)])
        linear, ones = multiples @ columns + equation.shift[-1], np.ones(table.shape[1])
        value, first, second = self.response(linear)

        def rows(values: Vector, on_columns: Vector | None, on_slopes: Vector | None) -> Matrix:
            weighed = np.matmul if summed else np.multiply
            found = np.zeros(len(columns) if summed else columns.shape)
            if on_columns is not None:
                found += weighed(columns, on_columns)
            if on_slopes is not None:
                found[sloping] += weighed(slopes, on_slopes)
            head = [values.sum() if summed else values]
            return np.concatenate([head, found[: len(equation.theta)]]).T

        if self.subject is None:
            return rows(linear, ones, None), rows(value, first, None)
        slope = multiples[sloping] @ slopes
        return rows(slope, None, ones), rows(first * slope, second * slope, first)


def all_cells(features: Sequence[Feature]) -> Indices:
    """The last feature varies fastest."""
    sizes = [len(feature) for feature in features]
    return np.indices(sizes).reshape(len(sizes), math.prod(sizes))


def values_at(features: Sequence[Feature], cells: Indices) -> dict[Key, NDArray[Any]]:
    pairs = zip(features, cells, strict=True)
    return {key: values for one, at in pairs for key, values in one.at(at).items()}


class Grid:
    """As in emmeans, every combination of the other features' values counts equally.

    A term's mean over that grid is its mean over the features that it has, so each term gets a
    grid of its own, and the whole is never built.
    """

    def __init__(self, features: Features, asked: Mapping[str, Feature]) -> None:
        self.features, self.asked = features, asked
        self.others: dict[str, Feature] = {}

    def averages(self, design: Design) -> Averages:
        cells = all_cells(list(self.asked.values()))
        by_name, table = dict(zip(self.asked, cells, strict=True)), design.blank(cells.shape[1])
        for part in design.parts:
            names = self._names_in(design, part)
            asked = [self.asked[name] for name in names if name in self.asked]
            own = [*asked, *(self._other(name) for name in names if name not in self.asked)]
            if (n := math.prod(map(len, own))) > MAX_GRID_POINTS:
                raise TooLargeError(
                    "too_many_effects",
                    f"{quoted(names)} have {n:,} combinations in one term, and the limit is "
                    f"{MAX_GRID_POINTS:,}. Hold some at a value with `at`, or send rows.",
                )
            points = Points(design.model.design, n, values_at(own, all_cells(own)))
            sizes = [len(feature) for feature in asked]
            places = (
                np.ravel_multi_index([by_name[one.name] for one in asked], sizes) if asked else 0
            )
            for row, values, shift in design.pieces(part, points):
                table[row] = (values - shift).reshape(math.prod(sizes), -1).mean(axis=1)[places]
        return Averages(*design.evaluated(table, summed=False), cells)

    def _names_in(self, design: Design, part: int) -> list[str]:
        spec = self.features.spec
        names: list[str] = []
        for number in design.variables(part):
            variable = spec.variables[number]
            is_named = variable.label in self.asked and variable.label not in spec.features
            stands_alone = is_named or self.features.is_averaged(number, self.asked)
            names += [variable.label] if stands_alone else variable.expression.columns()
        return list(dict.fromkeys(names or design.expressions(part)[0].columns()))

    def _other(self, name: str) -> Feature:
        if name not in self.others:
            self.others[name] = self.features.default(name)
        return self.others[name]


def over_rows(
    design: Design, rows: Points, groups: Sequence[Feature], changed: Sequence[Feature]
) -> Averages:
    """Each group's own rows, with the changed features set to each of their values in turn."""
    changes, size = all_cells(changed), len(design.model.equation.theta)
    if rows.n * changes.shape[1] * size > MAX_AVERAGED_CELLS:
        raise TooLargeError(
            "too_many_effects",
            f"{count(rows.n, 'row')} by {count(changes.shape[1], 'value')} by "
            f"{count(size, 'coefficient')} is over the limit of {MAX_AVERAGED_CELLS:,}. Send a "
            "sample of the rows, or ask for fewer values.",
        )
    found, cells, counts = [], [], []
    members = [_members(rows, feature) for feature in groups]
    for group in all_cells(groups).T:
        tests = (places == at for places, at in zip(members, group, strict=True))
        chosen = np.flatnonzero(np.logical_and.reduce([np.ones(rows.n, dtype=bool), *tests]))
        if len(chosen):
            own = rows if len(chosen) == rows.n else rows.take(chosen)
            chunks = map(own.take, slices(own.n, _CHUNK_CELLS // size + 500))
            found.append(sum(_sums(design, one, changed, changes) for one in chunks) / len(chosen))
            cells += [[*group, *change] for change in changes.T]
            counts += [len(chosen)] * changes.shape[1]
    linear, response = np.concatenate([np.zeros((0, 2, size + 1)), *found]).transpose(1, 0, 2)
    return Averages(linear, response, np.array(cells, dtype=np.intp).T, counts)


def _members(rows: Points, feature: Feature) -> Indices:
    """Each row's position among the feature's values, or −1."""
    own = {k: rows.of_variable(k) if isinstance(k, int) else rows.values[k] for k in feature.values}
    members = np.full(rows.n, -1)
    for at in range(len(feature)):
        members[np.logical_and.reduce([own[k] == v[at] for k, v in feature.values.items()])] = at
    return members


def _sums(
    design: Design, rows: Points, changed: Sequence[Feature], changes: Indices
) -> NDArray[np.float64]:
    keys = {key for feature in changed for key in (feature.name, *feature.values)}
    parts, table, sums = design.parts, design.blank(rows.n), []
    moving = [
        part
        for part in (parts if changes.shape[1] > 1 else ())
        if keys
        & {*design.variables(part), *(n for e in design.expressions(part) for n in e.columns())}
    ]
    for change in changes.T:
        points = rows.with_values(values_at(changed, np.repeat(change[:, None], rows.n, axis=1)))
        for part in parts:
            for row, values, shift in design.pieces(part, points):
                np.subtract(values, shift, out=table[row])
        sums.append(design.evaluated(table, summed=True))
        parts = moving
    return np.array(sums)
