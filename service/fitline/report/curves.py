"""The fitted curves of a model with one numeric feature: one for each combination of levels."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.contract.options import PredictOptions
from fitline.design.spec import Input
from fitline.engine.linalg import Indices, Matrix, Vector
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.report.cells import Cell, categories, level_cell, number_cell, predict_cells

MOST_CURVES = 6
_GRID_POINTS = 160


@dataclass(frozen=True)
class Curves:
    model: Model
    feature: Input
    grid: Vector
    groups: list[tuple[str, dict[str, Cell]]]  # each curve's name, and its categories' cells

    def at(
        self, x: Vector, interval: Literal["confidence", "prediction"] | None = None
    ) -> tuple[Matrix, Matrix, Matrix]:
        """Predictions and their lower and upper ends, a row for each curve. NaN if undefined."""
        cells = [number_cell(self.feature, value) for value in x.tolist()]
        columns = {self.feature.name: cells * len(self.groups)}
        for name in self.groups[0][1]:
            columns[name] = [group[name] for _, group in self.groups for _ in cells]
        answer = predict_cells(
            self.model, columns, PredictOptions(interval=interval, scale="model")
        )
        middle, lower, upper = (
            np.array(values or answer.predictions, dtype=float).reshape(len(self.groups), -1)
            for values in (answer.predictions, answer.lower, answer.upper)
        )
        return middle, lower, upper

    def group_of(self, x: Vector, fitted: Vector) -> Indices:
        """The curve that each fitted value lies on, or −1 where curves meet and it is unclear.

        The sample keeps no levels, but a row's fitted value identifies its level.
        """
        if len(self.groups) == 1:
            return np.zeros(len(x), dtype=np.intp)
        tolerance = 1e-7 * np.ptp(fitted) + 1e-12 * np.abs(fitted).max()
        on_curve = np.abs(self.at(x)[0] - fitted) <= tolerance
        return np.where(on_curve.sum(axis=0) == 1, on_curve.argmax(axis=0), -1)


def fitted_curves(model: Model) -> Curves | None:
    spec, by_column = model.design, categories(model.design)
    if len(spec.numeric_features) != 1 or spec.numeric_features[0] in by_column:
        return None
    # The sample holds the target less its offset, and a curve needs every other feature's cell.
    if spec.offsets or {*spec.derived_features, *spec.features} - {
        *spec.numeric_features,
        *by_column,
    }:
        return None
    feature = spec.input[spec.numeric_features[0]]
    if feature.low is None or feature.high is None or feature.low == feature.high:
        return None
    if (
        math.prod(len(variable.levels) - variable.penalised for variable in by_column.values())
        > MOST_CURVES
    ):
        return None
    points = 2 if feature.kind == "boolean" else _GRID_POINTS
    curves = Curves(model, feature, np.linspace(feature.low, feature.high, points), _groups(model))
    try:
        curves.at(curves.grid)
    except InvalidError:  # A term such as 1/x may have no value between two training rows.
        return None
    return curves


def _groups(model: Model) -> list[tuple[str, dict[str, Cell]]]:
    choices = [
        [
            (name, level, level_cell(model.design.input[name], v, level))
            for level in v.levels[: -1 if v.penalised else None]
        ]
        for name, v in categories(model.design).items()
    ]
    return [
        (", ".join(level for _, level, _ in mix), {name: cell for name, _, cell in mix})
        for mix in itertools.product(*choices)
    ]
