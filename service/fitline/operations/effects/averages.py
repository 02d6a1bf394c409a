"""The mean or the slope in each cell of a question, averaged over a grid or over rows."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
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

_CHUNK_CELLS = 100_000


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

    @property
    def parts(self) -> list[int]:
        """The terms that the answer depends on, by number. Those past the last are offsets."""
        spec, subject = self.model.design, self.subject
        every = range(len(spec.terms) + len(spec.offsets))
        if subject is None or not self.response.is_straight:
            return list(every)
        return [n for n in every if any(moves_with(one, subject) for one in self.expressions(n))]

    def variables(self, part: int) -> tuple[int, ...]:
        terms = self.model.design.terms
        return terms[part].variables if part < len(terms) else ()

    def expressions(self, part: int) -> list[Expression]:
        spec = self.model.design
        own = [spec.variables[number].expression for number in self.variables(part)]
        return own or [spec.offsets[part - len(spec.terms)]]

    def blank(self, n: int) -> NDArray[np.float64]:
        """The columns at n points, and then their slopes, with a row for each offset."""
        size = len(self.model.equation.theta) + len(self.model.design.offsets)
        layers = np.zeros((1 if self.subject is None else 2, size, n))
        layers[0, 0] = 1.0
        return layers

    def pieces(self, part: int, points: Points) -> Iterable[tuple[int, int, Vector]]:
        """Each of the part's columns and slopes, with its layer and its row there."""
        spec, shift, subject = self.model.design, self.model.equation.shift, self.subject
        if part >= len(spec.terms):
            [offset], row = self.expressions(part), len(shift) + part - len(spec.terms)
            yield 0, row, points.value(offset)
            yield from [(1, row, points.slope(offset, subject))] if subject else ()
            return
        positions = spec.engine_terms[part].columns
        if subject is None or not self.response.is_straight:
            for at, values in zip(positions, points.columns(part), strict=True):
                yield 0, at + 1, values - shift[at]
        for at, values in zip(
            positions, points.slopes(part, subject) if subject else (), strict=False
        ):
            yield 1, at + 1, values

    def evaluated(self, layers: NDArray[np.float64], *, summed: bool) -> tuple[Matrix, Matrix]:
        """For each point, or for their sum: the rows of `Averages.linear` and `.response`."""
        equation, size = self.model.equation, len(self.model.equation.theta)
        sums = equation.theta @ layers[:, :size] + layers[:, size:].sum(axis=1)
        linear, slope, ones = sums[0] + equation.shift[-1], sums[-1], np.ones(layers.shape[-1])
        value, first, second = self.response(linear)

        def rows(values: Vector, *weights: tuple[int, Vector]) -> Matrix:
            if summed:
                return np.append(values.sum(), sum(layers[n, :size] @ w for n, w in weights))
            return np.vstack([values, sum(layers[n, :size] * w for n, w in weights)]).T

        if self.subject is None:
            return rows(linear, (0, ones)), rows(value, (0, first))
        return rows(slope, (1, ones)), rows(first * slope, (0, second * slope), (1, first))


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
        by_name, layers = dict(zip(self.asked, cells, strict=True)), design.blank(cells.shape[1])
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
            for layer, row, values in design.pieces(part, points):
                layers[layer, row] = values.reshape(math.prod(sizes), -1).mean(axis=1)[places]
        return Averages(*design.evaluated(layers, summed=False), cells)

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
    parts, layers, sums = design.parts, design.blank(rows.n), []
    moving = [
        part
        for part in parts
        if keys
        & {*design.variables(part), *(n for e in design.expressions(part) for n in e.columns())}
    ]
    for change in changes.T:
        points = rows.with_values(values_at(changed, np.repeat(change[:, None], rows.n, axis=1)))
        for part in parts:
            for layer, row, values in design.pieces(part, points):
                layers[layer, row] = values
        sums.append(design.evaluated(layers, summed=True))
        parts = moving
    return np.array(sums)
