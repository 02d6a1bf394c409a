"""Metrics of the training fit, and of a model on rows that the caller sends."""

import numpy as np

from fitline.contract.metrics import Score, TrainingMetrics
from fitline.contract.options import ScoreOptions
from fitline.engine.inference.errors import ErrorSums
from fitline.errors import InvalidError
from fitline.fitting.validation import family_sums, scores_of
from fitline.model import Model
from fitline.model.answers import error_fields
from fitline.operations.groups import predict as grouped
from fitline.operations.rows import Rows, by_block, encode_rows, for_groups, rescale

# The fit's warnings that also explain nulls in `/metrics`.
_METRIC_CODES = (
    "approximate_inference",
    *("constant_target", "exact_fit", "no_residual_df", "uncentred_r2", "undefined_statistic"),
    *("not_converged", "loose_tolerance", "no_inference", "no_classical_inference"),
    *("post_selection_inference", "needs_earlier_rows", "sums_left_out", "not_counts"),
)


def training_metrics(model: Model) -> TrainingMetrics:
    warnings = model.warnings_with(*_METRIC_CODES)
    return TrainingMetrics(
        **model.identity,
        warnings=warnings,
        smooths=model.summary.smooths,
        **dict(model.summary.metrics),
    )


@np.errstate(all="ignore")
def score(model: Model, rows: Rows, options: ScoreOptions) -> Score:
    if options.scale == "link":
        raise InvalidError("invalid_field", "`scale: link` is for /predict. Omit `scale`.")
    if model.family and options.scale is None:  # whatever the fit's default
        options = options.model_copy(update={"scale": "model"})
    replayed = encode_rows(model, rows, options, labelled=True)
    encoded, scale = replayed.encoded, options.scale or model.equation.scale
    # On the model's scale both are less any offset, so that R² means what it does in the fit.
    actual, model = encoded.y, for_groups(model, replayed.groups, scale)
    if model.groups:
        predicted = grouped.fitted_values(model, replayed)
    else:
        predicted = by_block(encoded, model.predictor.predict)
    if scale != "model" and not model.family:
        actual = encoded.raw_target
        predicted = rescale(model, encoded.with_offset(predicted), scale)
    if model.family:
        sums, deviances = family_sums(encoded, predicted)
    else:
        sums, deviances = ErrorSums.of(actual, predicted, encoded.weights), None
    scores, caveats = scores_of(sums, replayed.n_sent, "sent", deviances)
    return Score(
        **model.identity,
        warnings=[*replayed.notices, *(caveat.notice() for caveat in caveats)],
        **error_fields(scores),
        rows_dropped=scores.skipped,
        scale=scale,
    )
