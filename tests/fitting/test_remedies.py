"""Remedies are judged here as a caller would: by a new fit, on rows that neither fit saw."""

import numpy as np
import polars as pl
import pytest

from benchmarks.planted import FAULTY, draw
from tests.streams.helpers import in_memory, streamed, write_parts
from tests.support.fitting import codes, finding, fit, merge_patch, predict


def table(n, seed=0):
    """Synthetic features, noise, and a target of each kind that bends along x."""
    generator = np.random.default_rng(seed)
    x, z, noise = generator.uniform(0, 6, n), *generator.normal(size=(2, n))
    signal = np.sin(x) + 0.5 * z
    return {
        "x": x,
        "z": z,
        "noise": noise,
        "g": generator.choice(["a", "b", "c"], n),
        "w": generator.uniform(1, 3, n),
        "y": 5 + signal + 0.5 * noise,
        "yes": (generator.random(n) < 1 / (1 + np.exp(-2 * signal))) * 1.0,
        "count": generator.poisson(np.exp(signal)) * 1.0,
        "amount": generator.gamma(5, np.exp(signal) / 5),
    }


ROWS, FRESH = table(1500), table(20_000, seed=1)


def mended(rows, request, code="nonlinearity"):
    before = fit(rows, **request)
    found = finding(before, code)
    return before, found, fit(rows, **merge_patch(request, found.remedy))


def rmse(model, rows, actual):
    return np.sqrt(np.mean((np.array(predict(model, rows).predictions) - actual) ** 2))


def assert_effect_holds(before, found, after, rows, actual):
    effect = found.remedy_effect
    met = [rmse(model, rows, actual) for model in (before, after)]
    assert [effect.before, effect.after] == pytest.approx(met, rel=0.07)
    assert met[1] < met[0]


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({}, "y ~ s(x) + z"),
        ({"select": "bic"}, "y ~ s(x) + z"),
        ({"solver": "ridge"}, "y ~ s(x) + z"),
        ({"solver": "lasso"}, "y ~ ns(x, 4) + z"),
        ({"solver": "pls"}, "y ~ ns(x, 4) + z"),
        ({"solver": "robust"}, "y ~ ns(x, 4) + z"),
    ],
)
def test_the_effect_is_what_new_rows_meet(options, formula):
    before, found, after = mended(ROWS, {"formula": "y ~ x + z", **options})
    assert found.remedy["formula"] == formula
    assert_effect_holds(before, found, after, FRESH, FRESH["y"])


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        (lambda r: 2.0 * (r["x"] > 4), "I(x >= 3.99)"),
        (lambda r: 3.0 * (r["x"] > 2) * (r["g"] == "b"), 'I(x >= 2 & g == "b")'),
        (lambda r: 0.5 * r["x"] * r["z"], "x:z"),
        (lambda r: 2 * np.sin(r["x"]) * np.tanh(2 * r["z"]), "s(x, z"),
    ],
)
def test_jumps_and_pairs_are_found(shape, term):
    rows, fresh = (r | {"y": r["x"] + shape(r) + r["noise"]} for r in (ROWS, FRESH))
    before, found, after = mended(rows, {"formula": "y ~ x + z + g"})
    assert term in found.remedy["formula"]
    assert before.result().verdict.predictions == "care"
    assert_effect_holds(before, found, after, fresh, fresh["y"])


def test_p_values_are_sound_only_on_rows_that_did_not_choose_the_terms():
    rows, fresh = (r | {"y": r["x"] + 0.2 * r["x"] * r["z"] + r["noise"]} for r in (ROWS, FRESH))
    _, found, after = mended(rows, {"formula": "y ~ x + z"})
    verdict = after.result().verdict
    assert (verdict.predictions, verdict.intervals) == ("sound", "sound")
    assert (verdict.coefficients, verdict.p_values) == ("care", "do_not_trust")
    assert fit(fresh, found.remedy["formula"]).result().verdict.p_values == "sound"


def test_a_log_target_keeps_the_units_of_predictions():
    rows, fresh = (
        r | {"y": np.exp(0.5 * r["x"] + 0.4 * r["z"] + 0.2 * r["noise"])} for r in (ROWS, FRESH)
    )
    before, found, after = mended(rows, {"formula": "y ~ x + z"})
    assert (found.remedy["formula"], found.remedy["scale"]) == ("log(y) ~ x + z", "original_mean")
    assert "searched" not in found.remedy
    assert rmse(after, fresh, fresh["y"]) < 0.6 * rmse(before, fresh, fresh["y"])
    assert predict(after, {"x": np.array([1e4]), "z": np.zeros(1)}).predictions[0] < 1e3
    as_written = finding(fit(rows, "y ~ x + z", scale="model"), "nonlinearity")
    assert as_written.remedy["formula"].startswith("y ~")


@pytest.mark.parametrize("scale", ["model", "original", "original_mean"])
def test_the_effect_is_in_the_units_of_predictions(scale):
    request = {"formula": "log(amount) ~ x + z", "scale": scale}
    actual = np.log(FRESH["amount"]) if scale == "model" else FRESH["amount"]
    before, found, _ = mended(ROWS, request)
    assert found.remedy_effect.before == pytest.approx(rmse(before, FRESH, actual), rel=0.1)


DEVIANCES = {
    "binomial": ("yes", lambda y, mean: -2 * np.log(np.where(y == 1, mean, 1 - mean))),
    "poisson": ("count", lambda y, mean: 2 * (y * np.log(np.maximum(y, 1) / mean) - y + mean)),
    "gamma": ("amount", lambda y, mean: 2 * (y / mean - 1 - np.log(y / mean))),
}


@pytest.mark.parametrize("family", DEVIANCES)
def test_a_family_is_judged_by_deviance(family):
    target, deviance = DEVIANCES[family]
    before, found, after = mended(ROWS, {"formula": f"{target} ~ x + z", "family": family})
    met = [
        deviance(FRESH[target], np.array(predict(m, FRESH).predictions)) for m in (before, after)
    ]
    effect = found.remedy_effect
    assert (effect.metric, found.remedy["formula"]) == ("deviance", f"{target} ~ s(x) + z")
    assert [effect.before, effect.after] == pytest.approx([one.mean() for one in met], rel=0.07)
    assert "nonlinearity" not in after.summary.findings


def test_another_family_is_tried_and_comes_first():
    before, found, after = mended(ROWS, {"formula": "count ~ x + z"}, "wrong_family")
    assert before.summary.findings[0] == "wrong_family"
    assert_effect_holds(before, found, after, FRESH, FRESH["count"])


def test_absorbed_effects_and_offsets_are_kept():
    def panel(rows):
        firm = np.arange(len(rows["x"])) % 100
        return rows | {"firm": firm, "y": rows["y"] + firm % 7 + rows["w"]}

    request = {"formula": "y ~ x + z + offset(w) | firm + g"}
    before, found, after = mended(panel(ROWS), request)
    assert found.remedy["formula"] == "y ~ ns(x, 4) + z + offset(w) | firm + g"
    assert_effect_holds(before, found, after, panel(FRESH), panel(FRESH)["y"])


def test_a_model_too_wide_for_the_folds_is_still_tried():
    def wide(rows):
        level = np.arange(len(rows["x"])) % 500
        return rows | {"level": level, "y": rows["y"] + level % 5}

    before, found, after = mended(wide(table(4000)), {"formula": "y ~ x + z + C(level)"})
    assert_effect_holds(before, found, after, wide(FRESH), wide(FRESH)["y"])


@pytest.mark.parametrize("options", [{}, {"weights": "w", "test_size": 0.2}])
def test_a_streamed_fit_tries_the_same_rows(tmp_path, options):
    frame = pl.DataFrame(FRESH)
    write_parts(tmp_path, frame, "parquet")
    request = {"formula": "y ~ x + z + g", **options}
    whole, parted = (
        finding(model, "nonlinearity")
        for model in (in_memory(frame, **request), streamed(tmp_path, **request))
    )
    assert parted.remedy == whole.remedy == {"formula": "y ~ s(x) + z + g", "searched": True}
    assert dict(parted.remedy_effect) == pytest.approx(dict(whole.remedy_effect))
    assert parted.remedy_effect.n_held_out < 6500


def test_a_missing_intercept_is_not_taken_for_curves():
    rows = ROWS | {"y": 5 + ROWS["x"] + ROWS["noise"]}
    *_, after = mended(rows, {"formula": "y ~ x + z", "fit_intercept": False})
    assert (after.summary.formula, after.summary.findings) == ("y ~ x + z", [])


def test_whole_clusters_are_held_out():
    """Each site has one value of x, so a curve can learn its effect, but not a new site's."""
    generator, site = np.random.default_rng(0), np.arange(1200) % 12
    rows = {"x": generator.normal(size=12)[site], "site": site}
    rows["y"] = generator.normal(size=12)[site] + 0.3 * generator.normal(size=1200)
    assert finding(fit(rows, "y ~ x"), "nonlinearity").remedy
    clustered = fit(rows, "y ~ x", cluster="site").checks.findings
    assert not any(one.remedy_effect for one in clustered)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
def test_under_order_by_only_the_past_is_fitted(order):
    """Waves in time can be filled in, but not forecast."""
    t = np.arange(1500.0)
    rows = {"t": t, "x": ROWS["x"], "y": ROWS["y"] + 2 * np.sin(t / 50)}
    rows = {name: values[order] for name, values in rows.items()}
    assert "s(t" in finding(fit(rows, "y ~ t + x"), "nonlinearity").remedy["formula"]
    forecast = finding(fit(rows, "y ~ t + x", order_by="t"), "nonlinearity")
    assert forecast.remedy["formula"] == "y ~ t + s(x)"
    assert forecast.remedy_effect.n_held_out == 1000


@pytest.mark.parametrize("seed", range(5))
def test_drift_is_no_pattern(seed):
    rows, options = draw(FAULTY["autocorrelation"]["AR(1), 0.8, with a trend"], 1000, seed)
    assert "nonlinearity" not in fit(rows, **options).summary.findings


def test_a_bend_that_no_term_follows_has_no_remedy():
    generator = np.random.default_rng(0)
    columns = generator.normal(size=(40, 500))
    rows = {f"x{j}": column for j, column in enumerate(columns)}
    rows["y"] = np.tanh(columns.sum(axis=0) / 3) + 0.1 * generator.normal(size=500)
    found = finding(fit(rows), "nonlinearity")
    assert (found.remedy, found.remedy_effect) == (None, None)
    assert "there is no remedy" in found.message


def test_a_drop_is_named_and_a_costly_one_is_not_offered():
    rows = ROWS | {"twin": ROWS["z"] + 0.2 * FRESH["z"][:1500]}
    rows["y"] = rows["z"] + rows["noise"]
    found = finding(fit(rows, "y ~ z + twin"), "multicollinearity")
    assert (found.remedy, 'It drops "twin"' in found.message) == ({"select": "vif"}, True)
    assert "selection_costs_accuracy" not in codes(fit(rows, "y ~ z + twin", select="vif"))

    rows["y"] = 10 * (rows["twin"] - rows["z"]) + rows["noise"]
    found = finding(fit(rows, "y ~ z + twin"), "multicollinearity")
    assert (found.remedy, found.remedy_effect) == (None, None)
    assert 'Dropping "twin" was tried' in found.message
    assert "selection_costs_accuracy" in codes(fit(rows, "y ~ z + twin", select="vif"))


def test_the_term_that_matters_is_the_one_that_is_kept():
    rows = ROWS | {"twin": ROWS["z"] + 0.3 * FRESH["z"][:1500]}
    rows["y"] = 3 * rows["twin"] + rows["noise"]
    assert mended(rows, {"formula": "y ~ z + twin"}, "multicollinearity")[1].remedy == {
        "formula": "y ~ twin"
    }


def test_overlap_with_groups_is_no_reason_to_drop():
    rows = ROWS | {"x": np.unique(ROWS["g"], return_inverse=True)[1] + 0.1 * ROWS["z"]}
    found = finding(fit(rows | {"y": ROWS["noise"]}, "y ~ x + g"), "multicollinearity")
    assert (found.remedy, "no reason to drop" in found.message) == (None, True)


def test_the_most_useful_remedy_comes_first():
    rows = ROWS | {"twin": ROWS["z"] + 0.1 * FRESH["z"][:1500]}
    assert fit(rows, "y ~ x + z + twin").summary.findings == ["nonlinearity", "multicollinearity"]


def test_a_leak_is_dropped_although_the_error_rises():
    model = fit(ROWS | {"leak": ROWS["y"] + 1e-3 * FRESH["z"][:1500]}, "y ~ x + z + leak")
    first = model.checks.findings[0]
    assert (first.code, first.remedy) == ("leakage", {"formula": "y ~ x + z"})
    assert first.remedy_effect.after > 100 * first.remedy_effect.before


def test_outliers_that_new_rows_will_hold_count_in_the_trial():
    """One row in seven lies 20 higher. Setting those aside makes every mean too low."""
    rows = ROWS | {"y": ROWS["x"] + ROWS["noise"] + 20 * (np.arange(1500) % 7 == 0)}
    found = finding(fit(rows, "y ~ x"), "influential_rows")
    assert (found.remedy, "`solver: robust` was tried" in found.message) == (None, True)


def test_other_errors_have_no_effect_to_show():
    rows, options = draw(FAULTY["heteroscedasticity"]["spread ∝ feature"], 1000, seed=0)
    found = finding(fit(rows, **options), "heteroscedasticity")
    assert (found.remedy, found.remedy_effect) == ({"covariance": "hc3"}, None)


@pytest.mark.parametrize(
    ("name", "target", "kept"),
    [("diamonds", "price", "carat"), ("Auto", "mpg", "weight")],
)
def test_no_public_table_loses_its_best_feature(shared_data, name, target, kept):
    path = shared_data / f"real/{name}.csv"
    for found in fit(path, target=target).checks.findings:
        if effect := found.remedy_effect:
            assert effect.after <= 1.02 * effect.before
            assert "select" not in found.remedy
            assert kept in found.remedy.get("formula", kept)
    assert "selection_costs_accuracy" in codes(fit(path, target=target, select="vif"))


def test_the_beer_tax_stays(shared_data):
    formula = "I(fatal/pop*10000) ~ beertax + state + C(year)"
    model = fit(shared_data / "real/Fatalities.csv", formula)
    assert finding(model, "multicollinearity").remedy is None


def test_the_jump_among_smokers_is_found(shared_data):
    request = {"formula": "charges ~ age + bmi*smoker + region"}
    _, found, after = mended(shared_data / "real/insurance.csv", request)
    assert 'I(bmi > 30 & smoker == "yes")' in found.remedy["formula"]
    assert after.summary.metrics.rmse < 4452  # what the jump alone gives


@pytest.mark.parametrize(
    ("name", "formula", "bends"),
    [
        ("real/DNase1.csv", "density ~ conc", True),
        ("real/anscombe.csv", "y2 ~ x2", True),
        ("real/anscombe.csv", "y1 ~ x1", False),
        ("real/anscombe.csv", "y3 ~ x3", False),
        ("winequality-red.csv", "quality ~ 1", False),
    ],
)
def test_tiny_and_empty_models(shared_data, name, formula, bends):
    assert ("nonlinearity" in fit(shared_data / name, formula).summary.findings) == bends


@pytest.mark.parametrize(
    ("name", "formula", "first"),
    [
        ("phones", "calls ~ year", {"solver": "robust"}),
        ("birthwt", "low ~ age + lwt + smoke + ht + ui", {"family": "binomial"}),
    ],
)
def test_the_first_remedy_of_a_public_table(shared_data, name, formula, first):
    assert fit(shared_data / f"real/{name}.csv", formula).checks.findings[0].remedy == first
