"""Smooths against mgcv's `gam`, given the same basis and penalties. See make_mgcv_answers.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tests.support.fitting import column, fit, predict, row_diagnostics

HERE = Path(__file__).parent
ROWS = HERE / "synthetic_smooths.csv"
ANSWERS = json.loads((HERE / "mgcv_answers.json").read_text())
CASES = {
    "additive": {"formula": "y ~ p + s(x) + s(z) + s(g)", "weights": "w"},
    "by_level": {"formula": "y ~ s(x):h"},
    "surface": {"formula": "y ~ p + s(z, u)"},
}


def close(expected):
    return pytest.approx(expected, rel=2e-4, abs=1e-5)


@pytest.mark.parametrize("case", CASES)
def test_a_fit_is_mgcvs(case):
    model, expected = fit(ROWS, **CASES[case]), ANSWERS[case]
    summary = model.summary
    assert [smooth.edf for smooth in summary.smooths] == close(expected["edf"])
    assert column(model) == close(expected["estimate"])
    assert column(model, "std_error") == close(expected["std_error"])
    assert [summary.metrics.rse] == close(expected["sigma"])
    assert [summary.metrics.df_resid] == close(expected["df_resid"])
    assert row_diagnostics(model, ROWS).leverage[:8] == close(expected["leverage"])

    answer = predict(model, ROWS, interval="confidence")
    margins = np.subtract(answer.upper, answer.predictions)[:8]
    assert answer.predictions[:8] == close(expected["fitted"])
    assert margins / stats.t.ppf(0.975, int(*expected["df_resid"])) == close(
        expected["fitted_error"]
    )


@pytest.mark.parametrize("case", ["by_level", "surface"])
def test_robust_errors_are_mgcvs_sandwich(case):
    model = fit(ROWS, **CASES[case], covariance="hc1")
    assert column(model, "std_error") == close(ANSWERS[case]["robust_error"])
