"""Predictions, intervals and contributions from each row's own group."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import IntervalMethod, PredictOptions
from fitline.contract.predict import Predictions
from fitline.design.keys import UNKNOWN
from fitline.design.replay import Replayed
from fitline.engine.groups import lines
from fitline.engine.groups.checks import FAULTS, FOUND
from fitline.engine.linalg import Indices, Matrix, Vector
from fitline.fitting.groups.rows import Grouped
from fitline.fitting.groups.state import Groups
from fitline.fitting.pairings import refuse_pairings
from fitline.model import Model
from fitline.operations.groups.routing import BEYOND, borrowed_notices, leverages, mean_weights
from fitline.operations.intervals import Intervals
from fitline.operations.rows import for_groups, rescale
from fitline.tables.labels import EXACT_INTEGERS
from fitline.tables.types.cells import MARKERS
from fitline.wording import quote, some_rows

_FIRST_ROW = np.zeros(1, dtype=np.intp)
# By whether it is a prediction interval: the faults that mislead it.
_HARMS = {
    True: ("nonlinearity", "heteroscedasticity", "non_normal_residuals"),
    False: ("nonlinearity", "heteroscedasticity", "autocorrelation"),
}


@dataclass(frozen=True)
class GroupIntervals(Intervals):
    """Classical, from each group's own errors and degrees of freedom."""

    groups: Groups
    found: Indices
    rows: Indices

    @classmethod
    def at(cls, model: Model, options: PredictOptions, found: Indices, rows: Indices) -> Self:
        assert model.groups is not None
        if options.interval_method == "calibrated":
            refuse_pairings({"`by`", "`interval_method: calibrated`"})
        predicting, level = (
            options.interval == "prediction",
            options.level or model.statistics.level,
        )
        known = predicting or model.groups.has_sums
        method: IntervalMethod | None = "classical" if known else None
        return cls(model, predicting, level, method, "classical", model.groups, found, rows)

    def margin(self, leverage: Vector, weights: Vector | None) -> Vector:
        if self.method is None:
            return np.full(len(leverage), np.nan)
        if self.predicting and weights is None:
            weights = mean_weights(self.groups, self.found, self.model.equation.mean_weight)
        if self.predicting and weights is not None:
            leverage = leverage + 1 / weights
        return self.quantiles() * np.sqrt(self.groups.lines.variance[self.found] * leverage)

    def quantiles(self) -> Vector:
        return self.groups.lines.quantiles(self.found, self.level)

    def warnings(self, has_weights: bool) -> list[Notice]:
        if self.method is None:
            message = "`lower` and `upper` are null: the model was exported without its sums."
            return [Notice(code="no_intervals", message=message)]
        messages, states = {}, self.groups.outcomes.state[self.found]
        for code in _HARMS[self.predicting] if (states == FOUND).any() else ():
            if (at := (states[:, FAULTS.index(code)] == FOUND) & (self.found != UNKNOWN)).any():
                messages[code] = (
                    f"The group at {some_rows(self.rows[at])} has the finding `{code}`, so its "
                    "intervals may miss their stated coverage."
                )
        if self.predicting and (weights := self.model.design.weights) and not has_weights:
            messages["weights_assumed"] = (
                f"The rows have no {quote(weights)} column, so these prediction intervals are for "
                "their group's mean weight. Send it to get each row's own."
            )
        if not self.groups.has_sums:
            messages["sums_left_out"] = (
                "The model was exported without its sums, so these intervals take every row's "
                "leverage to be the usual one. They are too narrow for an unusual mix of values."
            )
        return [Notice(code=code, message=message) for code, message in messages.items()]


def fitted_values(model: Model, replayed: Replayed) -> Vector:
    """Less any offset."""
    groups, rows = _routed(model, replayed)
    return rows.predict(groups.lines.coefficients)


def fitted_and_ends(
    model: Model, replayed: Replayed, options: PredictOptions
) -> tuple[Matrix, Intervals | None]:
    """On the model's scale."""
    (groups, rows), encoded = _routed(model, replayed), replayed.encoded
    fitted = fitted_values(model, replayed)
    if options.interval is None:
        return encoded.with_offset(fitted[None]), None
    intervals = GroupIntervals.at(model, options, rows.groups, encoded.rows)
    margin = intervals.margin(leverages(groups, rows), encoded.weights)
    if (averaged := encoded.averaged).any():
        spread = np.sqrt(_variance_between_levels(groups, rows))
        margin = np.where(averaged, np.hypot(margin, intervals.quantiles() * spread), margin)
    return encoded.with_offset(np.array([fitted, fitted - margin, fitted + margin])), intervals


def _routed(model: Model, replayed: Replayed) -> tuple[Groups, Grouped]:
    assert model.groups is not None
    assert replayed.groups is not None
    return model.groups, Grouped(replayed.encoded, replayed.groups)


def _variance_between_levels(groups: Groups, rows: Grouped) -> Vector:
    """Where the average level stands in: how the group's prediction varies over the known ones."""
    encoded, variance = rows.encoded, np.zeros(len(rows.groups))
    for number, codes in encoded.codes.items():
        if (at := codes < 0).any():
            part = rows.take(at)
            mean = part.predict(groups.lines.coefficients)
            for code, share in enumerate(encoded.spec.categories[number].shares):
                chosen = {**part.encoded.codes, number: np.full(len(mean), code)}
                level = Grouped(replace(part.encoded, codes=chosen), part.groups)
                variance[at] += share * np.square(level.predict(groups.lines.coefficients) - mean)
    return variance


def by_term(model: Model, replayed: Replayed, chosen: Indices) -> Matrix:
    """Coefficient times value, summed over each term's columns. The intercept comes first."""
    groups, rows = _routed(model, replayed)
    rows, terms = rows.take(chosen), model.design.engine_terms
    parts = np.zeros((len(terms) + 1, len(chosen)))
    for here, columns in rows.slabs():
        own = groups.lines.coefficients[rows.groups[here]]
        parts[0, here] = own[:, 0]
        for part, term in zip(parts[1:], terms, strict=True):
            part[here] = sum(columns[column] * own[:, column + 1] for column in term.columns)
    return parts


def predict_one(
    model: Model, groups: Groups, cells: Mapping[str, object], options: PredictOptions
) -> Predictions | None:
    """Exactly what `predict` gives for this row, or None if the row needs `predict` itself."""
    spec, encoder = model.design, model.row_encoder
    group = groups.keys.find_one(_label(cells.get(name), spec.input[name].kind) for name in spec.by)
    if group == UNKNOWN or groups.aliased_within or not groups.has_sums:
        return None
    if (encoded := encoder.encode(cells)) is None or len(encoded[0]) < len(spec.column_names):
        return None
    leverage = groups.lines.leverage_of_one(group, encoded[0])
    borrows = groups.lines.cause[group] > 0
    if not borrows and not leverage * groups.weight_sum[group] < groups.training.n[group] / BEYOND:
        return None
    fitted = lines.predict_one(groups.lines.coefficients, group, encoded[0])
    offset = encoder.offset(cells) if spec.offsets else 0.0
    values, scale, intervals = [fitted + offset], options.scale or model.equation.scale, None
    notices = list(borrowed_notices(groups, np.array([group]), _FIRST_ROW)) if borrows else []
    if options.interval or scale != "model":
        if options.interval == "prediction" and spec.weights is not None:
            return None
        found = np.array([group])
        model = for_groups(model, found, scale)
        with np.errstate(all="ignore"):
            arrays = [rescale(model, np.array(values), scale)]
            if options.interval:
                intervals = GroupIntervals.at(model, options, found, _FIRST_ROW)
                margin = intervals.margin(np.array([leverage]), None)
                arrays += intervals.on_scale(
                    fitted - margin + offset, fitted + margin + offset, scale
                )
                notices += intervals.warnings(False)
        values = [float(array[0]) for array in arrays]
    if values[0] < model.floor or not all(map(math.isfinite, values)):
        return None
    return Predictions(
        **model.identity,
        warnings=notices,
        predictions=values[:1],
        lower=values[1:2] or None,
        upper=values[2:] or None,
        interval_method=intervals.method if intervals else None,
        scale=scale,
    )


def _label(cell: object, kind: str) -> str:
    """Empty, which is no key, for a cell that would have to be read."""
    if type(cell) is int and abs(cell) < EXACT_INTEGERS and kind in ("number", "text"):
        return str(cell)
    return cell if type(cell) is str and kind == "text" and cell.casefold() not in MARKERS else ""
