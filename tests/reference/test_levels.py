"""Many-level categories against R's `lm` and car. `make_levels_answers.R` made the answers."""

import json
from pathlib import Path

import numpy as np
import pytest

from fitline.engine.bordered import Bordered
from tests.support.fitting import column, fit

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "levels_answers.json").read_text())


@pytest.mark.parametrize("formula", ANSWERS)
def test_many_levels_give_r_s_answers_and_alias_the_same_columns(formula):
    model = fit((HERE / "synthetic_levels.csv").read_bytes(), formula, weights="w")
    assert isinstance(model.state.r, Bordered)
    found = {
        "estimate": column(model),
        "std_error": column(model, "std_error"),
        "leverage": model.sample.leverage[:20],
        "f": model.diagnostics.anova[:, 2],
        "vif": model.diagnostics.vif[:, 0],
    }
    for name, expected in ANSWERS[formula].items():
        if expected:  # car refuses aliased models
            np.testing.assert_allclose(found[name], np.array(expected, float), 1e-9, err_msg=name)
