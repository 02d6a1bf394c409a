"""Findings and the verdict, for faults that were planted in a panel."""

import numpy as np
import pytest

from tests.support.fitting import column, finding, fit, merge_patch
from tests.support.panels import panel, rows_of

FORMULA = "y ~ x + z | firm + year"
DATA = panel(firms=150)


def mended(data, code):
    request = {"formula": FORMULA}
    return fit(data, **merge_patch(request, finding(fit(data, **request), code).remedy))


@pytest.mark.parametrize("shape", [(150, 6), (600, 2), (5000, 4), (12, 700)])
def test_a_healthy_panel_has_no_findings(shape):
    assert fit(panel(*shape), FORMULA).summary.findings == []


def test_a_curve_is_found_in_the_feature_as_it_was_sent():
    data = DATA | {"y": DATA["y"] + 0.3 * DATA["x"] ** 2}
    better = mended(data, "nonlinearity")
    assert better.summary.formula.endswith("| firm + year")
    assert "nonlinearity" not in better.summary.findings


def test_uneven_spread_gets_errors_that_hold_for_the_effects():
    data = DATA | {"y": DATA["mean"] + (DATA["y"] - DATA["mean"]) * np.exp(DATA["z"] / 2)}
    assert finding(fit(data, FORMULA), "heteroscedasticity").remedy == {"covariance": "hc1"}
    unasked = [row.robust.std_error for row in fit(data, FORMULA).summary.coefficients]
    assert unasked == pytest.approx(column(fit(data, FORMULA, covariance="hc1"), "std_error"))


@pytest.mark.parametrize("shuffled", [False, True])
def test_errors_that_drift_within_a_firm_are_clustered_in_any_row_order(shuffled):
    generator, data = np.random.default_rng(1), panel(firms=80, years=20, share=1)
    x, errors = generator.normal(size=(2, 80, 20)).cumsum(axis=2).reshape(2, -1)
    data |= {"x": x, "y": x + errors}
    data = rows_of(data, generator.permutation(1600)) if shuffled else data
    clustered = mended(data, "clustered_errors")
    assert clustered.options.cluster == "firm"
    unasked = [row.robust.std_error for row in fit(data, FORMULA).summary.coefficients]
    assert unasked == pytest.approx(column(clustered, "std_error"))


def test_idle_slopes_do_not_count_against_what_the_effects_predict():
    data = panel(firms=50, years=12)
    result = fit(data | {"y": data["y"] - 2 * data["x"] + data["z"]}, FORMULA).result()
    assert result.metrics.f_p_value > 0.05
    assert (result.verdict.predictions, result.verdict.coefficients) == ("sound", "care")
    spread = np.sqrt(result.metrics.tss / result.n_obs)
    assert f"the mean misses by {spread:.3g}" in result.verdict_reasons.predictions[0]


@pytest.mark.parametrize("steers", [False, True])
def test_an_outlier_counts_against_the_slopes_only_if_it_moves_them(steers):
    data = panel(firms=150)
    data["x"][7] += 25 * steers
    data["y"][7] += 9
    model, without = fit(data, FORMULA), fit(data, FORMULA, exclude_rows=[7])
    assert 7 in finding(model, "influential_rows").evidence["rows"]
    moved = np.abs(column(model) - column(without)) / column(model, "std_error")
    assert (moved.max() > 1) == steers
    assert (model.result().verdict.coefficients == "sound") != steers


def test_a_slope_that_rests_on_one_row_is_named():
    data = DATA | {"once": (np.arange(len(DATA["y"])) == 11) * 2.5}
    model = fit(data, "y ~ x + z + once | firm + year")
    assert finding(model, "influential_rows").evidence["rows"] == [11]
