"""Compares new rows with those that a model was fitted on, to tell when to fit it again."""

import numpy as np

from fitline.contract.drift import Drift
from fitline.model import Model
from fitline.operations.drift.review import Review
from fitline.operations.rows import Rows
from fitline.parallel import one_blas_thread


@one_blas_thread()
@np.errstate(all="ignore")
def drift(model: Model, rows: Rows) -> Drift:
    return Review(model, rows).answer()
