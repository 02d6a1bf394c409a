"""Predictions, their intervals, and each term's part in them."""

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import PredictOptions, Scale
from fitline.contract.predict import Predictions
from fitline.design.encoding import Encoded
from fitline.design.replay import Replayed
from fitline.design.spec import INTERCEPT
from fitline.engine.blocks import Block
from fitline.engine.linalg import Matrix, Vector
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_EXPLAINED_CELLS
from fitline.model import Model
from fitline.operations.groups import predict as grouped
from fitline.operations.intervals import Intervals
from fitline.operations.keep import as_lists, kept_columns
from fitline.operations.new_levels import widened
from fitline.operations.rows import (
    Rows,
    encode_rows,
    for_each_row,
    for_groups,
    rescale,
    table_to_predict,
)
from fitline.operations.solve import solve
from fitline.wording import count, quote, some_rows


def predict(model: Model, rows: Rows, options: PredictOptions) -> Predictions:
    if options.spreadsheet:
        detail = (
            "`spreadsheet` is for an answer in CSV, but JSON was asked for. Remove one of them."
        )
        raise InvalidError("invalid_field", detail)
    if not options.keep:
        return _predict(model, rows, options)
    table = table_to_predict(model.design, rows, options.solve_for)
    kept = kept_columns(table, options.keep)
    return _predict(model, table, options).model_copy(update={"kept": as_lists(kept)})


# A row far outside the training range may overflow. That gives null and a warning.
@np.errstate(all="ignore")
def _predict(model: Model, rows: Rows, options: PredictOptions) -> Predictions:
    if options.solve_for is not None:
        return solve(model, rows, options, _answers)
    scale = options.scale or model.equation.scale
    intervals = Intervals.of(model, options) if options.interval else None
    notices = _contributions_scale(model, options) if options.explain else []
    replayed = encode_rows(
        model, rows, options, labelled=False, weighted=options.interval == "prediction"
    )
    encoded, notices = replayed.encoded, replayed.notices + notices
    if replayed.groups is None:
        fitted, *ends = encoded.with_offset(_fitted_and_ends(model, encoded, intervals))
    else:
        model = for_groups(model, replayed.groups, scale)
        (fitted, *ends), intervals = grouped.fitted_and_ends(model, replayed, options)
    answers = {"predictions": rescale(model, fitted, scale)}
    if intervals:
        answers["lower"], answers["upper"] = intervals.on_scale(ends[0], ends[1], scale)
        notices += intervals.warnings(encoded.weights is not None)
    if (negative := answers["predictions"] < model.floor).any():
        message = (
            f"The prediction is negative at {some_rows(encoded.rows[negative])}, though the target "
            "never was in training. A log target, or `family: gamma` or `poisson`, keeps "
            "predictions positive."
        )
        notices.append(Notice(code="negative_prediction", message=message))
    promised = answers.values() if intervals and intervals.method else [answers["predictions"]]
    undefined = ~np.logical_and.reduce([np.isfinite(values) for values in promised])
    if undefined.any():
        message = (
            f"A value is null for {some_rows(encoded.rows[undefined])}: it overflows, has no "
            "counterpart on the original scale, or is an interval that needs a positive weight or "
            "rests on a training row of leverage 1, which robust errors cannot judge."
        )
        notices.append(Notice(code="undefined_prediction", message=message))
    lists = {
        name: for_each_row(values, encoded.rows, replayed.n_sent)
        for name, values in answers.items()
    }
    return Predictions.model_construct(
        **model.identity,
        warnings=notices,
        predictions=lists["predictions"],
        lower=lists.get("lower"),
        upper=lists.get("upper"),
        interval_method=intervals.method if intervals else None,
        scale=scale,
        contributions=_contributions(model, replayed) if options.explain else None,
    )


def _answers(
    model: Model, encoded: Encoded, intervals: Intervals | None, scale: Scale
) -> list[Vector]:
    fitted, *ends = encoded.with_offset(_fitted_and_ends(model, encoded, intervals))
    bounds = intervals.on_scale(ends[0], ends[1], scale) if intervals else ()
    return [rescale(model, fitted, scale), *bounds]


def _fitted_and_ends(model: Model, encoded: Encoded, intervals: Intervals | None) -> Matrix:
    parts = [np.zeros((3 if intervals else 1, 0))]
    for block in encoded.blocks():
        fitted = model.predictor.predict(block)
        margins = intervals.margins(block, fitted) if intervals else ()
        parts.append(np.array([fitted, *(fitted + margin for margin in margins)]))
    ends = np.hstack(parts)
    return widened(model, encoded, ends, intervals.level) if intervals else ends


def _contributions_scale(model: Model, options: PredictOptions) -> list[Notice]:
    scale = options.scale or model.equation.scale
    if model.family and scale != "link":
        message = f"Contributions add up to the {model.family.link_name} of each prediction, "
        message += "which `scale: link` gives."
        return [Notice(code="contributions_on_link_scale", message=message)]
    if model.family or scale == "model" or model.design.target.operation == "column":
        return []
    message = f"Contributions add up only on the scale of {quote(model.summary.target)}. "
    if options.scale:
        raise InvalidError("invalid_field", message + "Send `explain` with `scale: model`.")
    message += "Send `scale: model` for predictions on that scale too."
    return [Notice(code="contributions_on_model_scale", message=message)]


def _contributions(model: Model, replayed: Replayed) -> list[dict[str, float] | None]:
    spec, encoded, n_sent = model.design, replayed.encoded, replayed.n_sent
    skip, factors = int(not spec.intercept), [factor.spelt() for factor in spec.absorbed]
    labels = [INTERCEPT, *spec.term_labels, *factors, *encoded.offsets][skip:]
    if n_sent * len(labels) > MAX_EXPLAINED_CELLS:
        raise TooLargeError(
            "too_much_to_explain",
            f"Explaining {count(n_sent, 'row')} by {count(len(labels), 'term')} is over the limit "
            f"of {MAX_EXPLAINED_CELLS:,} values. Send fewer rows at a time.",
        )
    explained: list[dict[str, float] | None] = [None] * n_sent
    for block in encoded.blocks():
        here = np.searchsorted(encoded.rows, block.rows)
        offsets = (values[here] for values in encoded.offsets.values())
        effects = own.effects.parts(block.absorbed) if (own := model.equation.absorbed) else []
        terms = grouped.by_term(model, replayed, here) if model.groups else _by_term(model, block)
        parts = np.vstack([terms[skip:], *effects, *offsets]).T
        defined = np.isfinite(parts).all(axis=1)
        for row, values in zip(block.rows[defined], parts[defined].tolist(), strict=True):
            explained[row] = entry = dict.fromkeys(labels, 0.0)
            for label, value in zip(labels, values, strict=True):
                entry[label] += value  # two terms can share a label
    return explained


def _by_term(model: Model, block: Block) -> Matrix:
    """Coefficient times value, summed over each term's columns. The intercept comes first."""
    spec, predictor = model.design, model.predictor
    term_of = np.repeat(np.arange(len(spec.terms)), [len(columns) for columns in spec.recipes])
    parts = np.zeros((len(spec.terms) + 1, len(block.y)))
    parts[0] = model.equation.intercept
    for column, part in predictor.parts(block):
        parts[term_of[column] + 1] += part
    return parts
