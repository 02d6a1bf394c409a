"""Metrics of the training fit, and of a model on rows that the caller sends."""

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.metrics import Score, TrainingMetrics
from fitline.contract.options import ScoreOptions
from fitline.design.replay import Replayed
from fitline.engine.inference.errors import error_sums
from fitline.model import Model
from fitline.operations.answering import by_block, meet, rescale
from fitline.operations.fit_warnings import METRIC_CODES
from fitline.operations.held_out import error_fields, error_notices
from fitline.operations.rows import Rows
from fitline.wording import quote


def training_metrics(model: Model) -> TrainingMetrics:
    warnings = [notice for notice in model.warnings if notice.code in METRIC_CODES]
    return TrainingMetrics(**model.identity, warnings=warnings, **dict(model.summary.metrics))


@np.errstate(all="ignore")
def score(model: Model, rows: Rows, options: ScoreOptions) -> Score:
    met = meet(model, rows, options, labelled=True, weighted=True)
    encoded = met.encoded
    predicted = rescale(model, by_block(encoded, model.predictor.predict), options.scale)
    actual = encoded.y if options.scale == "model" else encoded.raw_target
    sums = error_sums(actual, predicted, encoded.weights)
    return Score(
        **model.identity,
        warnings=[
            *met.notices,
            *unweighted_notices(model, met),
            *error_notices(sums, "these rows"),
        ],
        **error_fields(sums),
        rows_dropped=met.n_sent - sums.n,
        scale=options.scale,
    )


def unweighted_notices(model: Model, met: Replayed) -> list[Notice]:
    if model.design.weights is None or met.encoded.weights is not None:
        return []
    message = f"The rows have no {quote(model.design.weights)} column, so each has a weight of 1."
    return [Notice(code="weights_assumed", message=message)]
