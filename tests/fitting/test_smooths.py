"""`s()` from the formula to the answers. tests/reference/test_mgcv.py has the numbers."""

import numpy as np
import polars as pl
import pytest

from fitline.contract.options import PredictOptions
from fitline.engine import summary
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.operations.predict_one import predict_one
from fitline.operations.score import training_metrics
from tests.streams.helpers import assert_same_model, in_memory, streamed, write_parts
from tests.support.fitting import (
    codes,
    column,
    finding,
    fit,
    merge_patch,
    predict,
    scored,
    table,
    terms,
)

EVERY_KIND = "y ~ p + h + s(x) + s(z) + s(g) + s(x, z) + s(z):h + s(x, g)"


def synthetic(n, seed=0, levels=8):
    generator = np.random.default_rng(seed)
    x, z = generator.uniform(0, 6, n), generator.uniform(-1, 1, n)
    p, noise = generator.normal(size=(2, n))
    g, h = generator.integers(levels, size=n), generator.integers(2, size=n)
    return {
        **{"x": x, "z": z, "p": p, "g": [f"g{one}" for one in g], "h": ["ab"[one] for one in h]},
        "y": np.sin(x) + (1 + h) * z**2 + np.cos(x) * z + p + np.sin(3.0 * g) + 0.3 * noise,
    }


ROWS, FRESH = synthetic(800), synthetic(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return fit(ROWS, EVERY_KIND)


def edf(model):
    return {smooth.term: smooth.edf for smooth in model.summary.smooths}


def test_each_smooth_is_one_line_in_every_answer(model):
    smooths = ["s(x)", "s(z)", "s(g)", "s(x, z)", "s(z):h", "s(x, g)"]
    assert terms(model) == ["Intercept", "p", "h[b]"]
    assert list(edf(model)) == smooths
    assert training_metrics(model).smooths == model.summary.smooths
    assert model.summary.metrics.df_model == pytest.approx(2 + sum(edf(model).values()))
    found = diagnose(model)
    assert [row.term for row in found.anova] == ["p", "h", *smooths]
    assert found.collinearity.correlation.terms == ["p", "h[b]", *smooths]
    assert all(1 <= row.vif < 4 for row in found.collinearity.vif)
    assert (found.findings, found.collinearity.aliased) == ([], [])


def test_it_learns_what_is_there_and_little_else(model):
    assert scored(model, FRESH).rmse < 0.33
    assert edf(model)["s(x, g)"] < 4 < edf(model)["s(x, z)"]
    assert edf(fit(ROWS, "y ~ s(p) + s(x, z) + g + s(z):h"))["s(p)"] < 2


@pytest.mark.parametrize(
    ("written", "spelt"),
    [
        ("s(x, z)", "s(x) + s(z) + s(x, z)"),
        ("x + s(x, z, k=8)", "x + s(z) + s(x, z, k=8)"),
        ("h:s(x, 5)", "h + s(x, k=5):h"),
        ("s(x, k=4):s(z, k=5)", "s(x) + s(z) + s(x, k=4):s(z, k=5)"),
        ("s(g, h) + s(C(g))", "s(g) + s(h) + s(g, h)"),
        ("s(g):x", "s(g) + x + s(g):x"),
        ("s(sqrt(x)):p", "p + s(sqrt(x)):p"),
    ],
)
def test_the_formula_in_the_answer_gives_the_same_model(written, spelt):
    first = fit(ROWS, f"y ~ {written}")
    assert first.summary.formula == f"y ~ {spelt}"
    again = predict(fit(ROWS, first.summary.formula), FRESH).predictions
    assert again == pytest.approx(predict(first, FRESH).predictions, abs=1e-6)


@pytest.mark.parametrize(
    "term",
    [
        "s(x, k=2)",
        "s(x, k=1e999)",
        "s(x, bs=3)",
        "s(x, z, p)",
        "s(x, x)",
        "s(x, z):h",
        "log(s(x))",
        "s(k=3)",
    ],
)
def test_a_misspelt_smooth_is_refused(term):
    with pytest.raises(InvalidError) as caught:
        fit(ROWS, f"y ~ {term}")
    assert caught.value.code == "invalid_formula"


def test_beyond_its_range_a_curve_goes_on_straight():
    model = fit(ROWS, "y ~ s(x)")
    top = float(ROWS["x"].max())
    answer = predict(model, {"x": [top - 0.01, top, top + 1, top + 100]}, interval="confidence")
    slopes = np.diff(answer.predictions) / [0.01, 1, 99]
    assert slopes == pytest.approx([slopes[0]] * 3)
    assert (np.diff(np.subtract(answer.upper, answer.lower)) > 0).all()
    assert "extrapolation" in codes(answer)


@pytest.mark.parametrize("levels", [8, 40])
def test_an_unseen_level_gets_the_average_and_a_wider_interval(levels):
    model = fit(synthetic(800, levels=levels), "y ~ p + s(g)")
    names = [*(f"g{one}" for one in range(levels)), "new"]
    answer = predict(model, {"g": names, "p": [0] * len(names)}, interval="confidence")
    *known, unseen = answer.predictions
    assert unseen == pytest.approx(np.mean(known))
    margin = answer.upper[-1] - unseen
    assert margin == pytest.approx(1.96 * np.std(known), rel=0.25)
    assert "unseen_levels" in codes(answer)


def test_one_row_an_export_and_the_contributions_agree_with_a_batch(model):
    batch = predict(model, FRESH, interval="confidence", explain=True)
    reloaded = predict(storage.load(storage.export(model)), FRESH, interval="confidence")
    assert (reloaded.predictions, reloaded.upper) == (batch.predictions, batch.upper)
    for at, row in enumerate(pl.DataFrame(FRESH)[:10].to_dicts()):
        one = predict_one(model, row, PredictOptions(interval="confidence"))
        assert (one.predictions, one.upper) == ([batch.predictions[at]], [batch.upper[at]])
        assert sum(batch.contributions[at].values()) == pytest.approx(batch.predictions[at])
    trained = predict(model, ROWS, explain=True).contributions
    assert np.mean([row["s(x)"] for row in trained]) == pytest.approx(0, abs=1e-9)


def test_held_out_scores_are_near_the_error_on_fresh_rows(model):
    checked = fit(ROWS, EVERY_KIND, cv=4, test_size=0.25).summary
    for held_out in (checked.cv_metrics, checked.test_metrics):
        assert held_out.rmse == pytest.approx(scored(model, FRESH).rmse, rel=0.15)
    assert checked.cv_metrics.rmse > 1.02 * checked.metrics.rmse


def test_a_level_in_one_fold_alone_is_still_scored():
    rows = ROWS | {"g": ["lone", *ROWS["g"][1:]]}
    assert fit(rows, "y ~ s(g)", cv=3).summary.cv_metrics.n_obs == 800


@pytest.mark.parametrize("options", [{}, {"missing": "fill", "test_size": 0.2, "weights": "w"}])
def test_a_stream_gives_the_same_model(tmp_path, options):
    frame = pl.DataFrame(ROWS | {"w": 1 + ROWS["x"]})
    frame = frame.with_columns(z=pl.when(pl.col("p") < 2).then("z"))
    write_parts(tmp_path, frame, "parquet")
    options = options | {"formula": "y ~ p + s(x) + s(g) + s(z):h"}
    assert_same_model(streamed(tmp_path, **options), in_memory(frame, **options), rtol=1e-5)


def test_an_append_tunes_again_and_takes_new_levels():
    def rounded(rows):
        return pl.DataFrame(rows).with_columns(pl.col("x").round())

    first, second = rounded(ROWS), rounded(synthetic(300, seed=2, levels=10))
    formula = "y ~ p + s(x) + s(g) + s(x):h"
    grown = append(in_memory(first, formula=formula), table(second.to_dicts()))
    whole = in_memory(pl.concat([first, second]), formula=formula)
    expected = predict(whole, second.to_dicts()).predictions
    assert predict(grown, second.to_dicts()).predictions == pytest.approx(expected, abs=1e-4)
    assert "settings_frozen" in codes(grown)


def test_units_and_origin_change_nothing():
    moved = ROWS | {"x": 1.7e9 + 86400 * ROWS["x"], "y": 1e-40 * ROWS["y"]}
    expected = predict(fit(ROWS, "y ~ s(x, z)"), ROWS).predictions
    found = predict(fit(moved, "y ~ s(x, z)"), moved).predictions
    assert np.multiply(found, 1e40) == pytest.approx(expected, abs=1e-6)


def test_ridge_shrinks_plain_columns_beside_a_smooth():
    generator = np.random.default_rng(3)

    def rows(n):
        x, noise = generator.uniform(0, 6, n), generator.normal(size=(121, n))
        y = 3 * np.sin(x) + 0.03 * noise[1:].sum(axis=0) + 0.3 * noise[0]
        return {"x": x, "y": y} | {f"c{j}": noise[j] for j in range(1, 121)}

    training = rows(100)
    with pytest.raises(InvalidError, match="122 coefficients from 100 rows"):
        fit(training, "y ~ . - x + s(x)")
    model = fit(training, "y ~ . - x + s(x)", solver="ridge")
    assert scored(model, rows(500)).rmse < 0.6
    assert np.isnan(column(model, "p_value")).all()


def test_a_tuned_ridge_does_not_depend_on_the_columns_units():
    moved = ROWS | {"p": 1e30 * ROWS["p"], "z": 1e-30 * ROWS["z"]}
    first, second = (fit(rows, "y ~ p + z + h + s(x)", solver="ridge") for rows in (ROWS, moved))
    assert predict(second, moved).predictions == pytest.approx(predict(first, ROWS).predictions)


def test_alpha_means_what_it_does_without_smooths():
    rows = ROWS | {"same": np.ones(800)}
    options = {"solver": "ridge", "alpha": 0.7}
    expected = predict(fit(rows, "y ~ p + h", **options), rows).predictions
    found = predict(fit(rows, "y ~ p + h + s(same)", **options), rows).predictions
    assert found == pytest.approx(expected, abs=1e-10)


def test_a_line_beside_its_own_smooth_changes_no_prediction():
    expected = predict(fit(ROWS, "y ~ s(x)"), FRESH).predictions
    assert predict(fit(ROWS, "y ~ x + s(x)"), FRESH).predictions == pytest.approx(
        expected, abs=1e-5
    )


def test_awkward_columns_and_targets():
    rows = ROWS | {"same": np.full(800, 3.0), "twice": 2 * ROWS["p"], "line": 1 + 2 * ROWS["x"]}
    model = fit(rows, "y ~ p + twice + s(x) + s(same)")
    assert (edf(model)["s(same)"], model.checks.aliased) == (0, ["twice"])
    assert "exact_fit" in codes(fit(rows, "line ~ s(x)"))
    constant = fit(rows, "same ~ s(x)")
    assert "constant_target" in codes(constant)
    assert predict(constant, {"x": [9.0]}).predictions == [3.0]


@pytest.mark.parametrize("levels", [8, 40])
def test_the_gram_matrix_of_many_rows_gives_the_fit_that_qr_does(monkeypatch, levels):
    rows, formula = synthetic(9000, levels=levels), "y ~ p + x + s(x, z) + s(g) + s(x)"
    quick = fit(rows, formula)
    monkeypatch.setattr(summary, "TALL", 10**9)
    monkeypatch.setattr("fitline.engine.elimination.TALL", 10**9)
    exact = fit(rows, formula)
    assert not np.array_equal(quick.state.r, exact.state.r)
    assert edf(quick) == pytest.approx(edf(exact), rel=1e-6)
    assert column(quick, "std_error") == pytest.approx(column(exact, "std_error"), rel=1e-6)


def test_a_nearly_exact_fit_of_many_rows_keeps_its_error():
    rows = synthetic(9000)
    model = fit(rows | {"y": 1e8 * rows["x"] + rows["p"]}, "y ~ s(x)")
    assert model.summary.metrics.rse == pytest.approx(rows["p"].std(), rel=1e-3)


def test_compare_ranks_by_aic_and_makes_no_f_test(model):
    plain = fit(ROWS, "y ~ p + h")
    comparison = compare([plain, model])
    assert [one.model_id for one in comparison.models] == [model.model_id, plain.model_id]
    assert comparison.f_tests == []


def remedied(rows, formula, code):
    request = merge_patch({"formula": formula}, finding(fit(rows, formula), code).remedy)
    return fit(rows, **request)


def test_too_few_knots_are_found_and_mended():
    rows = ROWS | {"y": np.sin(12 * ROWS["x"]) + 0.3 * ROWS["p"]}
    mended = remedied(rows, "y ~ s(x)", "nonlinearity")
    assert mended.summary.metrics.rse < 0.33


def test_a_missing_surface_is_found_and_mended():
    rows = ROWS | {"y": np.sin(ROWS["x"]) + ROWS["x"] * ROWS["z"] + 0.3 * ROWS["p"]}
    mended = remedied(rows, "y ~ s(x) + s(z)", "nonlinearity")
    assert (mended.summary.formula, mended.summary.findings) == ("y ~ s(x) + s(z) + s(x, z)", [])


def test_smooths_of_near_copies_are_collinear():
    rows = ROWS | {"copy": ROWS["x"] + 0.05 * ROWS["p"]}
    found = finding(fit(rows, "y ~ s(x) + s(copy)"), "multicollinearity")
    assert {one["term"] for one in found.evidence["terms"]} == {"s(x)", "s(copy)"}


def test_uneven_spread_is_found_along_the_smooths_column():
    rows = ROWS | {"y": np.sin(2 * ROWS["x"]) + 0.1 * ROWS["x"] * ROWS["p"]}
    assert finding(fit(rows, "y ~ s(x)"), "heteroscedasticity").evidence["term"] == "x"
    assert remedied(rows, "y ~ s(x)", "heteroscedasticity").summary.covariance == "hc3"


def test_rows_sorted_by_a_shrunk_category_are_not_taken_for_a_series():
    levels = np.repeat([f"g{one:02}" for one in range(30)], 4)
    noises = np.random.default_rng(0).normal(size=(6, 120))
    for noise in noises:
        rows = {"g": levels, "y": np.repeat(ROWS["p"][:30], 4) + noise}
        assert "autocorrelation" not in fit(rows, "y ~ s(g)").summary.findings
    drifting = ROWS | {"y": np.sin(ROWS["x"]) + np.cumsum(ROWS["p"]) / 10}
    assert "autocorrelation" in fit(drifting, "y ~ s(x)").summary.findings
