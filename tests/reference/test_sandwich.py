"""The robust errors that come unasked, against R's sandwich and against a refit."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline.client.notebook import render_html
from fitline.client.summary import Style, render_summary
from fitline.errors import InvalidError
from fitline.fitting import robust_errors
from fitline.model import Model, storage
from fitline.operations.append import append
from fitline.operations.diagnose import diagnose
from tests.support.fitting import column, finding, fit, linear_data, merge_patch, table

HERE = Path(__file__).parent
ROWS = pl.read_csv(HERE / "synthetic_errors.csv")
R = json.loads((HERE / "sandwich_answers.json").read_text())
FIGURES = ("std_error", "p_value", "ci_low", "ci_high")
CASES = {
    "fanned": ({"formula": "fanned ~ x + z", "weights": "w"}, "heteroscedasticity", "hc3"),
    "serial": ({"formula": "serial ~ x + z", "order_by": "day"}, "autocorrelation", "hac"),
    "pooled": ({"formula": "panel ~ trend + z"}, "clustered_errors", "cluster"),
    "within": ({"formula": "panel ~ trend + z + firm"}, "clustered_errors", "cluster"),
    "count": ({"formula": "count ~ x + z", "family": "poisson"}, "overdispersion", "hc3"),
}


def rows(shuffled=False):
    return ROWS.sample(fraction=1, shuffle=shuffled, seed=1).to_dict(as_series=False)


def robust(model, field):
    return np.array([getattr(row.robust, field) for row in model.summary.coefficients], float)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_they_are_rs_and_a_refits_and_the_classical_ones_stay(name, shuffled):
    options, code, covariance = CASES[name]
    model = fit(rows(shuffled), **options)
    first = model.summary.coefficients[0].robust
    expected = R[name]
    assert (first.covariance, model.summary.covariance) == (covariance, "classical")
    assert column(model, "std_error") == pytest.approx(expected["classical"], rel=1e-8)
    refit = fit(rows(shuffled), **merge_patch(options, finding(model, code).remedy))
    for field in FIGURES:
        assert robust(model, field) == pytest.approx(expected[field], rel=1e-7)
        assert robust(model, field) == pytest.approx(column(refit, field), rel=1e-9)
    assert all(one.treated for one in refit.checks.findings if one.code == code)
    assert refit.robust_errors is None


def test_a_smooth_models_plain_terms_get_them_too():
    model, refit = (fit(rows(), "fanned ~ s(x) + z", covariance=kind) for kind in (None, "hc3"))
    assert robust(model, "std_error") == pytest.approx(column(refit, "std_error"), rel=1e-9)


def test_the_verdict_says_which_it_judges():
    result = fit(rows(), "fanned ~ x + z").result()
    assert result.verdict.p_values == "care"
    assert result.verdict_reasons.p_values[0].startswith("Go by the `robust` ones, from robust")


def test_there_are_none_if_the_classical_ones_hold_or_were_chosen():
    chosen = fit(rows(), "fanned ~ x + z", covariance="classical")
    for model in (fit(linear_data()), chosen, fit(rows(), "fanned ~ x + z", solver="ridge")):
        assert all(row.robust is None for row in model.summary.coefficients)
    assert chosen.result().verdict.p_values == "do_not_trust"


def test_those_that_would_be_slow_are_left_to_the_remedy(monkeypatch):
    monkeypatch.setattr(robust_errors, "_MOST_WORK", 10)
    model = fit(rows(), "fanned ~ x + z")
    assert (model.robust_errors, model.result().verdict.p_values) == (None, "do_not_trust")


def test_they_are_stored_but_outlast_neither_the_sums_nor_an_append():
    model = fit(rows(), "panel ~ trend + z")
    for document in (storage.dump(model), storage.export(model, sums=True)):
        assert storage.load(document).summary.coefficients == model.summary.coefficients
    assert storage.load(storage.export(model, sums=False)).robust_errors is None
    assert append(model, table(rows())).robust_errors is None
    short = replace(model.robust_errors, std_errors=np.ones(2))
    with pytest.raises(InvalidError, match="`robust_errors` is damaged"):
        storage.load(storage.dump(Model(**model.parts | {"robust_errors": short})))


def test_the_summary_and_the_notebook_lead_with_them():
    model = fit(rows(), "panel ~ trend + z")
    result, diagnostics = model.result(), diagnose(model)
    for text in (render_summary(result, diagnostics, Style(200)), render_html(result, diagnostics)):
        assert f"{R['pooled']['std_error'][1]:#.4g}" in text
        assert f"{R['pooled']['classical'][1]:#.4g}" not in text
        assert "The table has errors clustered by" in text
        assert "Take care. Go by the" in text
