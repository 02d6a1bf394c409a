"""`solver: robust` on synthetic tables with planted outliers."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fitline.client.summary import describe_fit
from fitline.engine.mm import solve
from fitline.errors import FitlineError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.report.page import render_report
from tests.streams.helpers import assert_same_model, in_memory, sales, streamed, write_parts
from tests.support.fitting import (
    codes,
    column,
    finding,
    fit,
    linear_data,
    message,
    predict,
    row_diagnostics,
    scored,
    table,
)


def robust(data, formula=None, **options):
    return fit(data, formula, solver="robust", **options)


def spoilt(n=300, every=10, by=50.0, seed=0):
    data = linear_data(n, seed=seed)
    data["y"][::every] += by
    return data


def shift_the_target(data, rows):
    data["y"][rows] += 30


def blow_up_the_target(data, rows):
    data["y"][rows] *= 1e30


def blow_up_a_feature(data, rows):
    data["x2"][rows] = 1e12 * (1 + np.abs(data["x2"][rows]))


def gather_far_out(data, rows):
    data["x1"][rows] += 15
    data["y"][rows] -= 15


@pytest.mark.parametrize(("n", "p"), [(150, 3), (900, 25), (9000, 6)])
@pytest.mark.parametrize(
    "spoil", [shift_the_target, blow_up_the_target, blow_up_a_feature, gather_far_out]
)
def test_a_third_of_the_rows_may_be_wrong(spoil, n, p):
    data = linear_data(n, p)
    data["g"] = np.array(list("abcde"))[np.arange(n) % 5]
    data["y"] += 20 * (data["g"] == "c")
    spoil(data, wrong := np.arange(n // 3))
    model, clean = robust(data), fit(data, exclude_rows=wrong.tolist())
    assert (np.abs(column(model) - column(clean)) < column(clean, "std_error")).all()
    assert_allclose(column(model, "std_error"), column(clean, "std_error"), rtol=0.35)
    assert model.summary.robust_fit.n_set_aside == n // 3
    assert model.summary.robust_fit.rows_set_aside == wrong[:1000].tolist()


def test_small_levels_of_a_large_table_follow_their_own_majority():
    n = 30_000
    data, level = linear_data(n, 1), np.minimum(np.arange(n) // 30, 40)
    data |= {"g": level, "y": data["y"] + 10.0 * level + 40 * (np.arange(n) % 3 == 0)}
    model = robust(data, "y ~ x1 + C(g)")
    assert_allclose(column(model)[2:], 10.0 * np.arange(1, 41), atol=1.5)
    assert model.summary.robust_fit.n_set_aside == n // 3


def test_a_level_that_rests_on_one_row_has_no_standard_error():
    data = linear_data() | {"g": np.array(["lone", "pair", "pair", *"a" * 197])}
    data["y"][2] += 100
    model = robust(data)
    assert np.isnan(column(model, "std_error")).tolist() == [False] * 4 + [True] * 2
    assert model.summary.robust_fit.rows_set_aside in ([1], [2])
    assert "unsupported_coefficients" in codes(model)


def test_an_aliased_column_has_no_coefficient():
    data = spoilt()
    model = robust(data | {"twice": 2 * data["x1"]})
    assert_allclose(column(model, "t"), [*column(robust(data), "t"), np.nan], rtol=1e-6)


@pytest.mark.parametrize("n", [30, 6000])
def test_an_exact_majority_is_followed_and_not_trusted(n):
    x = np.arange(n) / 7
    y = 1e6 + 0.3 * x + (np.arange(n) % 5 < 2) * (1 + np.cos(x) ** 2)
    model = robust({"x": x, "y": y})
    assert_allclose(column(model), [1e6, 0.3], rtol=1e-9)
    assert (model.summary.robust_fit.scale, model.summary.robust_fit.n_set_aside) == (0, 0.4 * n)
    assert np.isnan(column(model, "std_error")).all()
    assert "exact_majority" in codes(model)
    assert "exact_fit" not in codes(model)
    assert model.result().verdict.predictions == "do_not_trust"


@pytest.mark.parametrize(("share", "exact"), [(0.499, False), (0.501, True)])
@pytest.mark.parametrize("seed", range(3))
def test_all_the_rows_decide_whether_the_fit_is_exact(share, exact, seed):
    data = linear_data(10_000, 1)
    data["y"] = np.where(np.arange(10_000) < share * 10_000, 0.0, np.abs(data["y"]) + 1)
    model = robust(data, seed=seed)
    assert model.summary.robust_fit.converged
    assert ("exact_majority" in codes(model)) == exact


@pytest.mark.parametrize(("slope", "code"), [(2.0, "exact_fit"), (0.0, "constant_target")])
def test_a_table_without_errors_answers_as_least_squares_does(slope, code):
    data = {"x": np.arange(30) / 3, "y": 0.1 + slope * np.arange(30) / 3}
    model = robust(data)
    assert_allclose(column(model), [0.1, slope], atol=1e-13)
    assert (codes(model), model.summary.metrics.rss) == ([code], 0)


def test_a_fit_that_does_not_settle_says_so(monkeypatch):
    monkeypatch.setattr(solve, "MOST_PASSES", 1)
    model = robust(spoilt())
    assert "robust_not_converged" in codes(model)
    assert np.isnan(column(model, "std_error")).all()
    assert model.result().verdict.coefficients == "do_not_trust"


def test_metrics_count_every_row():
    model = robust(data := spoilt())
    own, again = model.summary.metrics, scored(model, data)
    assert (own.n_obs, own.rmse, own.mae, own.r2) == pytest.approx(
        (300, again.rmse, again.mae, again.r2)
    )
    assert own.aic is None
    with pytest.raises(FitlineError, match="cannot be ranked"):
        compare([model, fit(data)])


def test_each_fold_is_fitted_robustly():
    data = spoilt(every=3, by=1000.0)
    model = robust(data, cv=5, test_size=0.2)
    # Least squares would miss every row, by 444 on average.
    assert model.summary.cv_metrics.mae == pytest.approx(model.summary.metrics.mae, abs=0.1)
    assert model.summary.cv_metrics.r2 < 0
    assert model.result().verdict.predictions == "care"


def test_the_checks_are_of_the_rows_kept():
    model = robust(data := spoilt(every=20))
    verdict = model.result().verdict
    assert model.summary.findings == []
    assert (verdict.predictions, verdict.coefficients, verdict.p_values) == ("care", *["sound"] * 2)
    assert "15 of 300 rows as outliers: rows 0, 20, 40" in message(model, "rows_set_aside")
    assert "nonlinearity" in robust(data | {"y": data["y"] + data["x1"] ** 2}).summary.findings
    uneven = spoilt(2000)
    uneven["y"] += 3 * (uneven["x1"] > 0) * linear_data(2000, seed=1)["x1"]
    assert finding(robust(uneven), "heteroscedasticity").treated


def test_a_row_of_little_weight_does_not_steer_it():
    data = linear_data(60, 1)
    data["x1"][0], data["y"][0] = 2.5, 3.5 + 4.2
    assert "influential_rows" in fit(data).summary.findings
    model = robust(data)
    assert model.summary.robust_fit.n_set_aside == 0
    assert "influential_rows" not in model.summary.findings


def test_a_clean_table_is_sound():
    assert set(dict(robust(linear_data(500)).result().verdict).values()) == {"sound"}


def test_rows_are_checked_in_the_order_of_time():
    data, order = spoilt(), np.random.default_rng(0).permutation(300)
    data["y"] += 2 * np.sin(np.arange(300) / 9)
    shuffled = {name: values[order] for name, values in data.items()} | {"t": order}
    model = robust(shuffled, "y ~ x1 + x2 + x3", order_by="t")
    expected = robust(data).checks.residuals.durbin_watson
    assert model.checks.residuals.durbin_watson == pytest.approx(expected, rel=1e-6)


def coverage(model, data, **options):
    answer = predict(model, data, interval="prediction", **options)
    covered = (answer.lower <= data["y"]) & (data["y"] <= answer.upper)
    return covered.mean(), np.median(np.subtract(answer.upper, answer.lower)), codes(answer)


def test_prediction_intervals_allow_for_outliers_as_often_as_they_came():
    rare, common = ({"n": 4000, "every": every, "by": 1e6} for every in (100, 4))
    share, width, _ = coverage(robust(spoilt(**rare)), spoilt(**rare, seed=1))
    assert (share, width) == (pytest.approx(0.95, abs=0.015), pytest.approx(4.2, abs=0.3))
    model = robust(spoilt(**common))
    assert coverage(model, spoilt(**common, seed=1))[0] == pytest.approx(0.95, abs=0.025)
    share, _, warnings = coverage(model, linear_data(4000, seed=1), interval_method="classical")
    assert share == pytest.approx(0.95, abs=0.015)
    assert "rows_set_aside" in warnings


def test_row_diagnostics_give_each_weight():
    model = robust(data := spoilt() | {"w": np.arange(300) % 4 + 1.0}, weights="w")
    answer = row_diagnostics(model, data)
    sizes = np.sqrt(data["w"]) * answer.residual / model.summary.robust_fit.scale / 4.685061
    assert_allclose(answer.robustness_weight, np.maximum(1 - sizes**2, 0) ** 2, atol=1e-9)
    assert answer.cooks_distance is None


@pytest.mark.parametrize("sums", [True, False])
def test_an_export_answers_alike(sums):
    model = robust(data := spoilt())
    imported = storage.from_document(json.loads(storage.export(model, sums)))
    assert imported.summary.robust_fit == model.summary.robust_fit
    assert predict(imported, data).predictions == predict(model, data).predictions
    assert (imported.summary.coefficients == model.summary.coefficients) == sums
    assert "Set aside 30 of 300 rows" in render_report(imported)
    assert describe_fit(imported.result())[1].startswith("Set aside 30 rows. Robust scale 1.")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ x + region", "cv": 3, "test_size": 0.1},
        {"formula": "log(y) ~ x + C(shop)", "weights": "w", "exclude_rows": [1]},
    ],
)
def test_a_streamed_fit_is_the_fit_in_memory(tmp_path, kind, options):
    wrong = (pl.int_range(pl.len()) % 9 == 0) | (pl.int_range(pl.len()) < 4)
    frame = sales(3600).with_columns(y=pl.when(wrong).then(1000 * pl.col.y).otherwise("y"))
    write_parts(tmp_path, frame, kind)
    options = {"solver": "robust", **options}
    assert_same_model(streamed(tmp_path, **options), in_memory(frame, **options), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"formula": "y ~ s(x1)"}, "unsupported_combination"),
        ({"formula": "y ~ x1", "cluster": "x2"}, "unsupported_combination"),
        ({"formula": "y ~ C(x1)"}, "design_too_large"),
        ({"formula": "y ~ x1", "exclude_rows": list(range(597))}, "too_few_rows"),
    ],
)
def test_refusals(options, code):
    with pytest.raises(FitlineError) as caught:
        robust(linear_data(600), **options)
    assert caught.value.code == code


def test_an_append_is_refused():
    with pytest.raises(FitlineError, match="needs all the rows"):
        append(robust(spoilt()), table(spoilt()))
