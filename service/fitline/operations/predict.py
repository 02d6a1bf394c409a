"""Predictions, their intervals, and each term's part in them."""

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.design.encoding import Encoded
from fitline.design.spec import INTERCEPT
from fitline.engine.blocks import Block, dense_positions
from fitline.engine.inference.covariance import t_quantile
from fitline.engine.linalg import Matrix, Vector
from fitline.errors import InvalidError, TooLargeError
from fitline.limits import MAX_EXPLAINED_CELLS
from fitline.model import Model
from fitline.operations.rows import Rows, by_block, encode_rows, for_each_row, rescale
from fitline.wording import count, quote, some_rows

_PREDICTION_HARMS = {
    "heteroscedasticity": "The errors are not equally spread (heteroscedasticity), so these "
    "prediction intervals are too narrow for some rows and too wide for others. Robust errors "
    "do not mend that; `weights` or a log target can.",
    "non_normal_residuals": "The errors are not normal, so these prediction intervals will miss "
    "their stated coverage, at least on one side.",
}
_CONFIDENCE_HARMS = {
    "heteroscedasticity": "The errors are not equally spread (heteroscedasticity), so these "
    "confidence intervals are off. Fit again with `covariance: hc3`.",
    "autocorrelation": "Neighbouring rows have related errors, so these confidence intervals are "
    "off. Fit again with `covariance: hac`.",
}
_NONLINEARITY = (
    "The model misses a curve in the data, so these intervals are centred wrongly over parts of "
    "the range. Its `nonlinearity` finding has the remedy."
)


# A row far outside the training range may overflow. That gives null and a warning.
@np.errstate(all="ignore")
def predict(model: Model, rows: Rows, options: PredictOptions) -> Predictions:
    if options.explain and options.scale != "model" and model.design.target.operation != "column":
        raise InvalidError(
            "invalid_field",
            f"Contributions add up only on the scale of {quote(model.summary.target)}. "
            "Send `explain` with `scale: model`.",
        )
    replayed = encode_rows(
        model, rows, options, labelled=False, weighted=options.interval == "prediction"
    )
    encoded, notices = replayed.encoded, replayed.notices
    fitted = by_block(encoded, model.predictor.predict)
    answers = {"predictions": rescale(model, fitted, options.scale)}
    if options.interval is not None:
        ends = (np.full(len(fitted), np.nan),) * 2
        if model.equation.inference:
            variance = by_block(encoded, model.predictor.variance)
            ends = interval_ends(model, fitted, variance, encoded.weights, options)
        answers["lower"], answers["upper"] = ends
        notices += interval_warnings(model, options.interval, encoded.weights is not None)
    promised = answers.values() if model.equation.inference else [answers["predictions"]]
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
        scale=options.scale,
        contributions=_contributions(model, encoded, replayed.n_sent) if options.explain else None,
    )


def interval_ends(
    model: Model, fitted: Vector, variance: Vector, weights: Vector | None, options: PredictOptions
) -> tuple[Vector, Vector]:
    inference, scale = model.equation.inference, options.scale
    assert inference is not None
    if options.interval == "prediction":
        variance = variance + inference.error_variance / (1.0 if weights is None else weights)
        # A single observation's range is the same whether its mean or its median is reported.
        scale = "original" if scale == "original_mean" else scale
    margin = t_quantile(options.level or model.summary.level, inference.df) * np.sqrt(variance)
    if scale == "model":
        return fitted - margin, fitted + margin
    below, above = rescale(model, fitted - margin, scale), rescale(model, fitted + margin, scale)
    falling = below > above
    return np.where(falling, above, below), np.where(falling, below, above)


def interval_warnings(model: Model, interval: str, has_weights: bool) -> list[Notice]:
    """Says when an interval should not be taken at its word."""
    inference = model.equation.inference
    if inference is None:
        message = "`lower` and `upper` are null: this model has no standard errors. "
        message += "Its own warnings say why."
        return [Notice(code="no_intervals", message=message)]
    predicting = interval == "prediction"
    harms = {
        "nonlinearity": _NONLINEARITY,
        **(_PREDICTION_HARMS if predicting else _CONFIDENCE_HARMS),
    }
    messages = {
        finding.code: harms[finding.code]
        for finding in model.faults
        if finding.code in harms and (predicting or not finding.treated)
    }
    if predicting and inference.robust and "heteroscedasticity" not in messages:
        messages["constant_variance_assumed"] = (
            "Robust errors cover the uncertainty of the fitted mean only. These prediction "
            "intervals still take every row's error to have the same variance."
        )
    if predicting and model.design.weights is not None and not has_weights:
        messages["weights_assumed"] = (
            f"The rows have no {quote(model.design.weights)} column, so these prediction "
            "intervals are for a weight of 1. Send it to get each row's own."
        )
    if model.diagnostics.quantiles is None:
        messages["residuals_unchecked"] = (
            "Rows were appended to this model, so its errors have not been checked for the uneven "
            "spread, curvature or shape that would make these intervals wrong."
        )
    kept = model.warnings_with("post_selection_inference")
    return [Notice(code=code, message=message) for code, message in messages.items()] + kept


def _contributions(model: Model, encoded: Encoded, n_sent: int) -> list[dict[str, float] | None]:
    spec = model.design
    skip = int(not spec.intercept)
    labels = [INTERCEPT, *spec.term_labels][skip:]
    if n_sent * len(labels) > MAX_EXPLAINED_CELLS:
        raise TooLargeError(
            "too_much_to_explain",
            f"Explaining {count(n_sent, 'row')} by {count(len(labels), 'term')} is over the limit "
            f"of {MAX_EXPLAINED_CELLS:,} values. Send fewer rows at a time.",
        )
    explained: list[dict[str, float] | None] = [None] * n_sent
    for block in encoded.blocks():
        parts = _by_term(model, block)[skip:].T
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
    dense_terms = term_of[dense_positions(len(term_of), spec.wide)]
    for term, column, slope in zip(dense_terms, block.columns, predictor.slopes, strict=True):
        parts[term + 1] += column * slope
    if spec.wide_term is not None and predictor.by_level is not None:
        parts[spec.wide_term + 1] = predictor.by_level[block.codes]
    return parts
