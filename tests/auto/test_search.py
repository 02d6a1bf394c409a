"""What `auto` finds, what it leaves alone, and whether the error that it reports is true."""

from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit, cross_val_predict

from fitline.fitting.auto import choice
from fitline.model import storage
from tests.auto.planted import actions, auto, planted, predictions, rmse
from tests.support.fitting import codes, fit, predict, scored

FOUND = {
    "curve": "s(x)",
    "jump": 'I(x >= 5 & g == "b")',
    "pair": "s(x, z)",
    "log": "log(y) ~ x + z",
    "transform": "log(x)",
    "cap": " + z",
    "shrink": "s(g)",
    "ridge": "x0",
    "calendar": "weekday(day) + month(day)",
}


@cache
def chosen_for(kind):
    return auto(planted(kind)[0])


@pytest.mark.parametrize("kind", FOUND)
def test_planted_structure_is_found_and_predicts_new_rows(kind):
    model, (fresh, mean) = chosen_for(kind), planted(kind, 4000, seed=1)
    found = model.summary.auto
    assert kind in actions(model)
    assert FOUND[kind] in found.formula
    assert all(later.rmse < earlier.rmse for earlier, later in pairwise(found.steps))
    plain = predictions(fit(planted(kind)[0]), fresh, unseen="average")
    assert rmse(predictions(model, fresh) - mean) < 0.9 * rmse(plain - mean)
    assert found.chosen == pytest.approx(scored(model, fresh).rmse, rel=0.25)
    assert found.chosen < found.baseline
    assert "post_selection_inference" in codes(model)


@pytest.mark.parametrize("kind", FOUND)
def test_the_formula_and_options_give_the_model_again(kind):
    model, fresh = chosen_for(kind), planted(kind, 50, seed=1)[0]
    found = model.summary.auto
    again = fit(planted(kind)[0], found.formula, **found.options)
    assert again.summary.formula == model.summary.formula
    assert "post_selection_inference" in codes(again)
    np.testing.assert_allclose(predictions(again, fresh), predictions(model, fresh), rtol=1e-9)
    loaded = storage.load(storage.export(model))
    assert loaded.summary.auto == found
    assert predictions(loaded, fresh).tolist() == predictions(model, fresh).tolist()


@pytest.mark.parametrize("kind", sorted(set(FOUND) - {"ridge"}))
def test_the_search_judges_the_model_that_is_then_fitted(kind, monkeypatch):
    outcomes, search = [], choice.search
    monkeypatch.setattr(choice, "search", lambda *a: outcomes.append(search(*a)) or outcomes[-1])
    data = planted(kind)[0]
    model = auto(data)
    gap = rmse(outcomes[-1].chosen.predictions - predictions(model, data))
    assert gap < 0.03 * model.summary.auto.chosen


@pytest.mark.parametrize("kind", ["line", "noise"])
def test_chance_rarely_bends_the_model(kind):
    models = [auto(planted(kind, 120, seed)[0]) for seed in range(20)]
    assert sum(set(actions(model)) <= {"drop", "ridge"} for model in models) >= 18


def test_a_few_real_columns_are_picked_from_many():
    data = planted("ridge")[0]
    data["y"] = data["x3"] - data["x7"] + np.random.default_rng(5).normal(size=400)
    assert {"x3", "x7"} <= set(features := auto(data).features)
    assert len(features) <= 6


def test_the_same_request_gives_the_same_answer():
    assert auto(planted("jump")[0]).summary.auto == chosen_for("jump").summary.auto


def test_the_reported_error_does_not_flatter_a_search_among_noise():
    reported, own = [], []
    for seed in range(8):
        columns = np.random.default_rng(seed).normal(size=(21, 60))
        found = auto(dict(zip([*"abcdefghijklmnopqrst", "y"], columns, strict=True))).summary.auto
        reported.append(found.chosen / columns[-1].std())
        own.append(found.steps[-1].rmse / columns[-1].std())
    assert np.mean(reported) > max(1, np.mean(own))


def test_the_baseline_keeps_clusters_whole():
    data, site = planted("line", 200)[0], np.arange(200) % 5
    data = {"x": data["x"] + site, "y": data["y"] + 5 * np.sin(site), "site": site}
    x = data["x"][:, None]
    held = cross_val_predict(LinearRegression(), x, data["y"], groups=site, cv=LeaveOneGroupOut())
    model = auto(data, cluster="site")
    assert model.summary.auto.baseline == pytest.approx(rmse(held - data["y"]))
    assert model.summary.covariance == "cluster"


def test_a_column_that_only_names_the_cluster_gets_no_curve():
    random = np.random.default_rng(0)
    site = np.arange(600) % 15
    y = random.normal(0, 3, 15)[site] + random.normal(size=600)
    data = {"height": random.uniform(size=15)[site], "y": y}
    assert auto(data).summary.auto.chosen < 2
    assert auto(data | {"site": site}, cluster="site").summary.auto.chosen > 2


def test_the_baseline_trains_only_on_the_past():
    random = np.random.default_rng(0)
    t = np.arange(240.0)
    y = np.cumsum(random.normal(size=240))
    errors = [
        LinearRegression().fit(t[past, None], y[past]).predict(t[then, None]) - y[then]
        for past, then in TimeSeriesSplit(5).split(t)
    ]
    order = random.permutation(240)
    found = auto({"t": t[order], "y": y[order]}, order_by="t").summary.auto
    assert (found.baseline, found.n_held_out) == (pytest.approx(rmse(errors)), 200)
    assert found.chosen > 2 * auto({"t": t, "y": y}).summary.auto.chosen


def test_series_that_only_wander_are_not_forecast_worse_than_by_the_plain_model():
    undone = 0
    for seed in range(6):
        x, z, y = np.cumsum(np.random.default_rng(seed).normal(size=(3, 200)), axis=1)
        model = auto({"t": np.arange(200), "x": x, "z": z, "y": y}, order_by="t")
        assert model.summary.auto.chosen <= 1.1 * model.summary.auto.baseline
        undone += "search_did_not_help" in codes(model) and not actions(model)
    assert undone


def test_the_search_never_sees_the_test_rows():
    data = planted("curve")[0] | {"t": np.arange(400)}
    spoilt = data | {"y": np.where(data["t"] < 300, data["y"], 1e3)}
    first, second = (auto(one, order_by="t", test_size=0.25).summary for one in (data, spoilt))
    assert first.auto == second.auto
    assert first.test_metrics.rmse < 2 < 900 < second.test_metrics.rmse


def test_held_out_metrics_are_in_the_units_of_the_target():
    summary = auto(planted("log", 600)[0], cv=3, test_size=0.25).summary
    assert summary.target == "log(y)"
    assert (summary.cv_metrics.n_obs, summary.cv_metrics.rmse) == (450, summary.auto.chosen)
    assert summary.test_metrics.rmse == pytest.approx(summary.auto.chosen, rel=0.5)


def test_weights_guide_the_search():
    data, mean = planted("curve", 600)
    noisy = np.arange(600) % 3 > 0
    data["y"] = mean + (data["y"] - mean) * np.where(noisy, 40, 1)
    model = auto(data | {"w": np.where(noisy, 1 / 1600, 1)}, weights="w")
    assert rmse(predictions(model, data) - mean) < 0.5
    assert model.summary.auto.chosen == pytest.approx(1, abs=0.15)


def test_a_log_model_stays_sane_far_from_its_rows():
    model = chosen_for("log")
    far = {"x": [10.0, 1e3, 1e9, -1e9], "z": [5.0] * 4, "g": ["a"] * 4}
    answer = predict(model, far, interval="prediction")
    near, beyond, further, below = answer.predictions
    assert near == pytest.approx(np.exp(5.5), rel=0.1)
    assert 0 < below < near < beyond == further < planted("log")[0]["y"].max()
    assert max(answer.upper) < 1e4
    assert {"extrapolation", "values_clipped"} <= set(codes(answer))


def test_values_that_have_no_log_are_still_answered():
    rows = {"x": [0.0, -3.0], "z": [5.0, 5.0], "g": ["a", "a"], "y": [0.0, -1.0]}
    assert np.isfinite(predictions(chosen_for("transform"), rows)).all()
    errors = predictions(chosen_for("log"), rows) - rows["y"]
    assert scored(chosen_for("log"), rows).rmse == pytest.approx(rmse(errors))


def test_a_straight_line_goes_on_straight():
    far = {"x": [1000.0], "z": [0.0], "g": ["a"]}
    assert predictions(chosen_for("line"), far)[0] == pytest.approx(2000, rel=0.03)


def test_the_jump_in_the_insurance_charges(shared_data):
    frame = pl.read_csv(shared_data / "real" / "insurance.csv")
    model = auto(frame.to_dict(as_series=False), target="charges")
    assert '30 & smoker == "yes")' in model.summary.formula
    assert model.summary.metrics.rmse < 4451


def test_a_remedy_does_not_clear_the_p_values_of_a_search():
    generator = np.random.default_rng(0)
    x, z = generator.uniform(1, 10, (2, 600))
    noise = generator.normal(size=600) * (0.2 + z / 5)
    data = {"x": x, "z": z, "y": x * z - 30 + noise}
    findings = auto(data).checks.findings
    remedy = next(one.remedy for one in findings if one.code == "heteroscedasticity")
    assert fit(data, **remedy).result().verdict.p_values == "do_not_trust"
    assert fit(data, **remedy | {"searched": None}).result().verdict.p_values == "sound"
