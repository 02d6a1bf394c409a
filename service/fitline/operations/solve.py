"""`solve_for`: the value of a feature at which the model predicts each row's target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import PredictOptions, Scale
from fitline.contract.predict import Predictions
from fitline.design.derivatives import moves_with
from fitline.design.encoding import Encoded
from fitline.design.expression import COMPARISONS, Expression, column, evaluate
from fitline.design.points import Points, computed
from fitline.design.replay import extrapolation_notices
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms import Curve, columns_used
from fitline.engine import inversion
from fitline.engine.linalg import Indices, Matrix, Vector, slices
from fitline.errors import InvalidError, TooLargeError
from fitline.fitting.pairings import refuse_pairings
from fitline.limits import MAX_SOLVED_CELLS
from fitline.model import Model
from fitline.operations.intervals import Intervals
from fitline.operations.rows import (
    Rows,
    dependency_notices,
    for_each_row,
    replay_with,
    table_to_predict,
)
from fitline.tables.names import find
from fitline.wording import count, listing, quote, quoted, some_rows

# The predictions for some rows, and then the lower and upper ends of any interval.
Predict = Callable[[Model, Encoded, Intervals | None, Scale], list[Vector]]

_SCANNED_AT_ONCE = 2_000_000


def solve(model: Model, rows: Rows, options: PredictOptions, predict: Predict) -> Predictions:
    spec, scale = model.design, options.scale or model.equation.scale
    if model.groups:
        refuse_pairings({"`by`", "`solve_for`"})
    if options.scale == "link":
        detail = "`solve_for` takes the target as a mean or probability. Remove `scale`."
        raise InvalidError("invalid_field", detail)
    known = _solvable(spec, options.solve_for or "")
    intervals = Intervals.of(model, options) if options.interval else None
    if model.family and spec.target.is_condition:
        detail = f"Rows cannot carry a probability of {quote(spec.target.spelt())}. Make it a "
        raise InvalidError("cannot_solve", detail + "column of its own, and fit again.")
    curves, notices, n_sent = _read(model, rows, known, options, predict)
    curves = replace(curves, intervals=intervals if intervals and intervals.method else None)
    scan = inversion.Scan.of(known.low or 0.0, known.high or 0.0, list(_corners(spec, known.name)))
    width = 1 if curves.is_shared else 8 + len(spec.variables)
    step = 1 + _SCANNED_AT_ONCE // (len(scan.places) * width)
    found = _Solutions(len(curves.goals))
    for here in slices(len(curves.goals), step):
        found.add(scan, curves, np.arange(len(curves.goals))[here])

    numbers, solved = curves.encoded.rows, np.flatnonzero(np.isfinite(found.answers))
    notices += found.notices(numbers, known.name, has_band=curves.intervals is not None)
    there = curves.at(solved, found.answers[solved])
    alone = replace(there, inputs={known.name: found.answers[solved]})
    notices += extrapolation_notices(alone, model.request.get("order_by"))
    notices += dependency_notices(model, there) + model.warnings_with("not_converged")
    notices += intervals.warnings(there.weights is not None) if intervals else []
    return Predictions.model_construct(
        **model.identity,
        warnings=notices,
        predictions=for_each_row(found.answers, numbers, n_sent),
        lower=for_each_row(found.lower, numbers, n_sent) if intervals else None,
        upper=for_each_row(found.upper, numbers, n_sent) if intervals else None,
        interval_method=intervals.method if intervals else None,
        scale="model" if model.family else scale,
        solve_for=known.name,
    )


def _solvable(spec: DesignSpec, typed: str) -> Input:
    fixed = {*columns_used(spec.categories.values()), *spec.target.columns()}
    fixed |= {name for factor in spec.absorbed for name in factor.columns}
    names = [
        name
        for name in spec.numeric_features
        if spec.input[name].kind == "number" and name not in fixed
        if any(moves_with(one, column(name)) for one in computed(spec))
    ]
    if (name := find(typed, names, "`solve_for`")) is None:
        raise InvalidError(
            "cannot_solve",
            f"`solve_for` names {quote(typed)}, but needs a feature of numbers that the prediction "
            "changes gradually with, and that is in no category or target. This model has "
            f"{quoted(names) or 'none'}.",
        )
    return spec.input[name]


def _corners(spec: DesignSpec, name: str) -> Iterator[float]:
    for variable in spec.used_variables.values():
        if isinstance(variable, Curve) and variable.expression == column(name):
            yield from variable.knots
    for part in (part for one in computed(spec) for part in one.parts()):
        if part.operation in COMPARISONS and column(name) in part.operands:
            yield from (side.number for side in part.operands if side.operation == "number")


@dataclass(frozen=True)
class _Curves:
    """Each row's prediction as a function of the one feature."""

    model: Model
    name: str
    encoded: Encoded
    points: Points  # with the target's columns, which weights may use
    goals: Vector
    scale: Scale
    weighting: Expression | None  # if the weight moves with the feature, as 1/x^2 does
    predict: Predict
    intervals: Intervals | None = None

    @property
    def is_shared(self) -> bool:
        uses = {*self.model.features, *(self.weighting.columns() if self.weighting else ())}
        return uses == {self.name} and self.encoded.weights is None

    def at(self, rows: Indices, places: Vector) -> Encoded:
        """Where a term has no value, as a log has none below zero, it is NaN."""
        spec, encoded = self.encoded.spec, self.encoded.take(rows)
        points = self.points.take(rows).with_values({self.name: places})

        def value(expression: Expression) -> Vector:
            cells = points.values.__getitem__
            return evaluate(expression, points.inputs, len(rows), cells, strict=False)

        moved = (n for n in encoded.numbers if self.name in spec.variables[n].expression.columns())
        offsets = zip(spec.offset_terms(), map(value, spec.offsets), strict=True)
        return replace(
            encoded,
            numbers={**encoded.numbers, **{n: value(spec.variables[n].expression) for n in moved}},
            inputs={**encoded.inputs, self.name: points.inputs[self.name]},
            offsets={**encoded.offsets, **dict(offsets)},
            weights=value(self.weighting) if self.weighting else encoded.weights,
        )

    def heights(self, rows: Indices, places: Vector) -> Matrix:
        return np.array(self.predict(self.model, self.at(rows, places), self.intervals, self.scale))

    def scanned(self, rows: Indices, places: Vector) -> Matrix:
        """By side, row and place: how far above the goal."""
        own = rows[:1] if self.is_shared else rows
        heights = self.heights(np.repeat(own, len(places)), np.tile(places, len(own)))
        return heights.reshape(-1, len(own), len(places)) - self.goals[rows, None]


def _read(
    model: Model, rows: Rows, known: Input, options: PredictOptions, predict: Predict
) -> tuple[_Curves, list[Notice], int]:
    spec, name, targets = model.design, known.name, list(model.design.target.columns())
    rows = table_to_predict(spec, rows, name)
    weighted, weighting = options.interval == "prediction", None
    if weighted and name in spec.weight_columns:
        weighted, weighting = False, spec.weighting or column(name)
    # A mean is solved for in the target's own units. A median needs no turning back.
    is_mean = not model.family and (options.scale or model.equation.scale) == "original_mean"
    stand_in = {name: max(known.low or 0.0, known.high or 0.0, key=abs)}
    replayed, frame = replay_with(
        model, rows, stand_in, options.unseen, labelled=True, weighted=weighted
    )
    encoded, size = replayed.encoded, len(model.equation.theta)
    if replayed.n_sent * size > MAX_SOLVED_CELLS:
        raise TooLargeError(
            "too_much_to_solve",
            f"Solving {count(replayed.n_sent, 'row')} by {count(size, 'coefficient')} is over the "
            f"limit of {MAX_SOLVED_CELLS:,}. Send fewer rows at a time.",
        )
    points = Points.of(encoded, frame)
    points = points.with_values(
        {one: frame.numbers(one)[np.isin(frame.rows, encoded.rows)] for one in targets}
    )
    if weighting and not points.values.keys() >= set(weighting.columns()):
        detail = f"The weights, {quote(spec.weights)}, mix {quote(name)} with a column that is no "
        raise InvalidError("cannot_solve", detail + "feature. Ask for `interval: confidence`.")
    goals = encoded.raw_target if is_mean else points.value(spec.target)
    if model.family:  # A probability of 1 is reached only by rounding.
        goals = np.where(np.isfinite(model.family.link(goals)), goals, np.nan)
    scale: Scale = "original_mean" if is_mean else "model"
    curves = _Curves(model, name, encoded, points, goals, scale, weighting, predict)
    return curves, replayed.notices, replayed.n_sent


class _Solutions:
    def __init__(self, n: int) -> None:
        self.answers, self.lower, self.upper = np.full((3, n), np.nan)
        self.counts, self.is_split = np.zeros(n, dtype=np.intp), np.zeros(n, dtype=bool)
        self.several: Vector | None = None  # the roots of the first row that has more than one

    def add(self, scan: inversion.Scan, curves: _Curves, rows: Indices) -> None:
        def gaps(own: Indices, places: Vector) -> Matrix:
            return curves.heights(rows[own], places) - curves.goals[rows[own]]

        middle, *band = curves.scanned(rows, scan.places)
        roots = inversion.roots(scan, middle, gaps)
        self.counts[rows] = counts = np.bincount(roots.rows, minlength=len(rows))
        alone = counts[roots.rows] == 1
        self.answers[rows[roots.rows[alone]]] = roots.places[alone]
        if self.several is None and not alone.all():
            self.several = roots.places[roots.rows == roots.rows[~alone][0]]
        if band:
            ends = inversion.ends(scan, band[0], band[1], self.answers[rows], gaps)
            self.lower[rows], self.upper[rows], self.is_split[rows] = ends

    def notices(self, numbers: Indices, name: str, *, has_band: bool) -> list[Notice]:
        name, solved = quote(name), self.counts == 1
        several = listing((f"{x:.6g}" for x in ([] if self.several is None else self.several)), 4)
        is_endless = np.isinf(self.lower) | np.isinf(self.upper)
        causes = {
            "no_solution": (
                self.counts == 0,
                f"no value of {name} gives that target, within the training range or as the curve "
                "goes on from there.",
            ),
            "several_solutions": (
                self.counts > 1,
                f"several values of {name} give that target; for the first such row, {several}. "
                "Fit only the range where the curve rises, or only where it falls.",
            ),
            "unbounded_interval": (
                is_endless,
                "the interval has no end on the side that is null. The curve is too flat or too "
                f"uncertain to rule out any {name} there.",
            ),
            "split_interval": (
                self.is_split & ~is_endless & solved,
                f"separate stretches of {name} agree with the target. The interval spans them all.",
            ),
            "undefined_prediction": (
                solved & np.isnan(self.lower + self.upper) & ~is_endless & has_band,
                "the interval is null, since the model has none around the answer.",
            ),
        }
        return [
            Notice(code=code, message=f"At {some_rows(numbers[rows])}, {cause}")
            for code, (rows, cause) in causes.items()
            if rows.any()
        ]
