"""Short ways to ask for effects."""

import numpy as np

from fitline.contract.effects import EffectsOptions, Estimate
from fitline.operations import effects as operation
from tests.support.fitting import table


def effects(model, rows=None, **options):
    return operation.effects(
        model, None if rows is None else table(rows), EffectsOptions(**options)
    )


def numbers(entries):
    """A row for each: estimate, error, p value and interval, with NaN for null."""
    return np.array([[getattr(e, name) for name in Estimate.model_fields] for e in entries], float)
