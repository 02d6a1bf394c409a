"""Metrics of the training fit, and of a model on rows that the caller sends."""

import numpy as np

from fitline.contract.metrics import Score, TrainingMetrics
from fitline.contract.options import ScoreOptions
from fitline.engine.inference.errors import ErrorSums
from fitline.fitting.validation import scores_of
from fitline.model import Model
from fitline.model.answers import error_fields
from fitline.operations.rows import Rows, by_block, encode_rows, rescale

# The fit's warnings that also explain nulls in `/metrics`.
_METRIC_CODES = (
    "approximate_inference",
    *("constant_target", "exact_fit", "no_residual_df", "uncentred_r2", "undefined_statistic"),
    *("not_converged", "loose_tolerance", "no_inference", "no_classical_inference"),
    *("post_selection_inference", "needs_earlier_rows", "sums_left_out"),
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
    replayed = encode_rows(model, rows, options, labelled=True)
    encoded, scale = replayed.encoded, options.scale or model.equation.scale
    # On the model's scale both are less any offset, so that R² means what it does in the fit.
    actual, predicted = encoded.y, by_block(encoded, model.predictor.predict)
    if scale != "model":
        actual = encoded.raw_target
        predicted = rescale(model, encoded.with_offset(predicted), scale)
    sums = ErrorSums.of(actual, predicted, encoded.weights)
    scores, caveats = scores_of(sums, replayed.n_sent, "sent")
    return Score(
        **model.identity,
        warnings=[*replayed.notices, *(caveat.notice() for caveat in caveats)],
        **error_fields(scores),
        rows_dropped=scores.skipped,
        scale=scale,
    )
