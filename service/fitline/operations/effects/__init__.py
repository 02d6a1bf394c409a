"""Slopes, adjusted means, contrasts and hypotheses, all without a refit."""

import numpy as np

from fitline.contract.effects import Effects, EffectsOptions
from fitline.errors import InvalidError
from fitline.fitting.margins import sums_needed
from fitline.fitting.pairings import refuse_pairings
from fitline.model import Model
from fitline.operations.effects.hypotheses import hypothesis_tests
from fitline.operations.effects.variable import effects_of_variable
from fitline.operations.rows import Rows


# A point far outside the training range may overflow. That gives null and a warning.
@np.errstate(all="ignore")
def effects(model: Model, rows: Rows | None, options: EffectsOptions) -> Effects:
    if model.groups:
        refuse_pairings({"`by`", "/effects"})
    if model.state.left_out and model.equation.unestimated:
        raise sums_needed()  # Only they tell which effects the aliased terms leave unknown.
    if options.hypotheses is None:
        return effects_of_variable(model, rows, options)
    if rows is not None:
        detail = "`hypotheses` are about the coefficients, so they take no rows. Remove the rows."
        raise InvalidError("invalid_request", detail)
    return hypothesis_tests(model, options.hypotheses, options.level or model.statistics.level)
