"""`auto` on tables as they come, by every way in."""

import json

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

import fitline
from fitline.contract.options import FitOptions
from fitline.fitting.auto import sample
from fitline.fitting.spelling import roundest
from fitline.operations import fit as fitting
from fitline.operations.append import append
from fitline.tables.table import Arrays
from tests.auto.planted import actions, auto, planted, predictions, rmse
from tests.streams.helpers import in_memory, refusal, streamed, write_parts
from tests.support.fitting import codes, fit, message, predict, table
from tests.support.server import wait_until

CURVE, MEAN = planted("curve", 200)


def with_gaps(values, every):
    return [None if at % every == 0 else value for at, value in enumerate(values.tolist())]


def test_what_is_no_feature_is_left_out_and_named():
    data = planted("line", 200)[0]
    data |= {
        "CustomerID": np.argsort(np.argsort(data["y"])),
        "note": [f"called on day {n}" for n in range(200)],
        "country": ["NZ"] * 200,
        "version": [3] * 200,
        "blank": [None] * 200,
        "x": with_gaps(data["x"], 20),
        "g": with_gaps(data["g"], 9),
    }
    model = auto(data)
    assert (model.features, model.summary.n_obs) == (["x", "z", "g"], 200)
    reasons = {one.column: one.reason for one in model.summary.auto.left_out}
    assert set(reasons) == {"CustomerID", "note", "country", "version", "blank"}
    assert all(f'"{name}"' in message(model, "columns_left_out") for name in reasons)
    answer = predict(model, {"x": [None, 5], "z": [5, None], "g": ["new", None]})
    assert answer.predictions == pytest.approx([6, 6], abs=1.5)
    assert "unseen_levels" in codes(answer)
    assert refusal(predict, model, {"x": [1], "z": [1], "g": ["new"]}, unseen="error")
    assert "CustomerID" in auto(data, features=["CustomerID"]).features


def test_a_count_is_not_taken_for_an_id():
    year = np.arange(1950, 2020)
    model = auto({"year": year, "y": 2 * year + np.random.default_rng(0).normal(size=70)})
    assert model.features == ["year"]


def test_a_formula_gives_the_candidates_and_the_target():
    data = planted("log")[0] | {"code": np.arange(400) % 3}
    data["y"] = data["y"] * (1 + (data["code"] == 1))
    model = auto(data, 'sqrt(y) ~ log(x) + C(code) + I(g == "a")')
    assert model.summary.target == "sqrt(y)"
    assert {"x", "code"} <= set(model.features) <= {"x", "code", "g"}
    assert "C(code)" in model.summary.formula


@pytest.mark.parametrize(
    ("group", "condition"),
    [(['it\'s "b"', "c"], '== "it\'s \\"b\\""'), ([True, False], "== TRUE"), ([7, 2], "== 7")],
)
def test_any_name_and_level_can_be_written(group, condition):
    data = planted("jump")[0]
    groups = np.where(data["g"] == "b", *group)
    odd = {"size (m²)": data["x"], "a`b": data["z"], "kind of": groups, "y ~": data["y"]}
    model = auto(odd, target="y ~", categorical=["kind of"] if group == [7, 2] else None)
    assert f"I(`size (m²)` >= 5 & `kind of` {condition})" in model.summary.formula
    assert model.summary.metrics.rmse < 1.1


def test_hours_differ_by_weekday_and_the_level_jumps_on_a_date():
    hours = np.arange(24 * 7 * 8)
    times = np.datetime64("2024-01-01T00:00") + hours.astype("m8[h]")
    mean = 5 * np.sin(hours * np.pi / 12) * (hours // 24 % 7 < 5) + 6 * (hours >= 24 * 31)
    data = {"at": times.astype(str), "y": mean + np.random.default_rng(0).normal(size=len(hours))}
    model = auto(data)
    assert 'I(at >= "2024-02-01")' in model.summary.formula
    assert rmse(predictions(model, data) - mean) < 0.6


def test_a_jump_in_time_is_written_on_the_column_s_own_clock():
    hours = 5 * np.arange(400)
    times = np.datetime64("2024-01-01T00:00") + hours.astype("m8[h]")
    y = 20 * (hours > 1500) + np.random.default_rng(0).normal(size=400)
    model = auto({"at": [f"{time}+09:00" for time in times], "y": y})
    assert 'I(at >= "2024-03-03T17:00:00")' in model.summary.formula
    assert model.summary.metrics.rmse < 1.05


@pytest.mark.parametrize("n", [1, 2, 3, 6, 14, 15, 19])
def test_few_rows_get_a_model(n):
    data = {name: values[:n] for name, values in planted("line")[0].items()}
    model = auto(data)
    assert ("too_few_rows_to_search" in codes(model)) == (n < 15)
    assert np.isfinite(predictions(model, data)).all()


@pytest.mark.parametrize(
    "change",
    [
        {"y": np.full(200, 3.0)},
        {"y": 2 * CURVE["x"] + 1},
        {"y": CURVE["y"] > 5},
        {"y": CURVE["y"] * 1e90, "x": CURVE["x"] * 1e-90},
        {"twin": CURVE["x"], "sum": CURVE["x"] + CURVE["z"], "same": CURVE["g"]},
        {"once": np.arange(200) == 7, "rarely": np.eye(200)[3] * 5, "lone": ["a"] + [None] * 199},
        {"x": np.append(1e12, CURVE["x"][1:])},
        {"x": CURVE["x"] + 1.7e12},
    ],
)
def test_degenerate_columns_do_no_worse_than_a_plain_fit(change):
    data = CURVE | change
    errors = [predictions(m, data) - data["y"] for m in (auto(data), fit(data, missing="fill"))]
    assert rmse(errors[0]) <= 1.05 * rmse(errors[1]) + 1e-9


def test_more_columns_than_rows_take_a_ridge():
    model = auto(planted("ridge", 60)[0] | {"y": planted("ridge", 60)[1] * 10})
    assert model.summary.solver == "ridge" or model.features == []


def test_levels_past_the_limit_are_pooled(monkeypatch):
    monkeypatch.setattr(sample, "MOST_COLUMNS", 30)
    model = auto(planted("shrink")[0])
    assert model.summary.auto.options["min_level_count"] > 1
    assert len(model.design.column_names) <= 30
    assert refusal(auto, planted("ridge")[0]).code == "too_many_terms"


def test_a_column_that_costs_rows_stays_under_missing_drop():
    data = planted("noise")[0]
    model = auto(data | {"z": with_gaps(data["z"], 4)}, missing="drop")
    assert model.summary.n_obs == 300


@pytest.mark.parametrize(
    "option", [{"solver": "lasso"}, {"select": "aic"}, {"fit_intercept": False}]
)
def test_what_the_search_decides_is_refused(option):
    with pytest.raises(ValidationError, match=f"cannot be combined with `{next(iter(option))}`"):
        FitOptions(target="y", auto=True, **option)


@pytest.mark.parametrize("formula", ["y ~ 0 + x", "y ~ x + offset(z)"])
def test_a_formula_that_cannot_be_kept_is_refused(formula):
    assert "`auto`" in str(refusal(auto, CURVE, formula))


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_give_the_model_that_a_table_does(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sample, "MOST_ROWS", 500)
    frame, stages = pl.DataFrame(planted("jump", 1500)[0]), set()
    write_parts(tmp_path, frame, kind)
    options = {"target": "y", "features": ["x", "z", "g"], "auto": True, "cv": 2}
    model = streamed(tmp_path, progress=lambda stage, *_: stages.add(stage), **options)
    assert model.summary.auto == in_memory(frame, **options).summary.auto
    assert (model.summary.n_obs, "jump" in actions(model)) == (1500, True)
    assert "cv_on_sample" in codes(model)
    assert "changes tried" in stages


def test_a_sample_is_no_reason_to_drop_a_column(monkeypatch):
    data = planted("noise")[0]
    assert auto(data).features == []
    monkeypatch.setattr(sample, "MOST_ROWS", 200)
    assert auto(data).features == ["x", "z", "g"]


def test_arrays_keep_their_positions():
    x = np.column_stack([np.ones(200), CURVE["z"], CURVE["x"]])
    model = fitting.fit(Arrays(x, CURVE["y"]), FitOptions(auto=True))
    assert model.summary.formula == "y ~ x2 + s(x3)"
    assert model.design.positions == ("x1", "x2", "x3")


def test_an_append_keeps_the_terms_and_the_warning():
    model = auto(planted("log")[0])
    longer = append(model, table(planted("log", seed=1)[0]))
    assert (longer.summary.formula, longer.summary.n_obs) == (model.summary.formula, 800)
    assert longer.summary.auto is None
    assert "post_selection_inference" in codes(longer)
    fresh, mean = planted("log", seed=2)
    assert rmse(predictions(longer, fresh) / mean - 1) < 0.05


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_client_and_a_form(server):
    frame = pl.DataFrame(planted("log")[0])
    with fitline.Client(server.url, api_key="") as client:
        model = client.fit(frame, target="y", auto=True, name="chosen")
        found = model.result.auto
        again = client.fit(frame, formula=found.formula, **found.options)
        assert again.predict(frame).predictions == pytest.approx(model.predict(frame).predictions)
        assert "A log scale for the target" in str(model.summary())
        assert model.report().content
    form = {"formula": found.formula, "clip": json.dumps(found.options["clip"])}
    sent = server.http.post("/fit", data=form, files={"file": frame.write_csv()})
    assert sent.json()["metrics"]["rss"] == pytest.approx(model.result.metrics.rss)


def test_a_job(server):
    upload = {"file": pl.DataFrame(CURVE).write_csv()}
    form, headers = {"target": "y", "auto": "true"}, {"Prefer": "respond-async"}
    accepted = server.http.post("/fit", data=form, files=upload, headers=headers)
    assert accepted.status_code == 202

    def state():
        return server.http.get(accepted.headers["location"]).json()

    wait_until(lambda: state()["state"] not in ("queued", "running"))
    model = server.http.get(f"/models/{state()['model_id']}").json()
    assert model["auto"]["formula"] == "y ~ s(x) + z"


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(29.925, 30.0, 30), (-1, 2, 0), (0.41, 0.49, 0.45), (-2600, -1400, -2000), (1e-9, 1e-9, 1e-9)],
)
def test_roundest(low, high, expected):
    assert roundest(low, high) == expected
