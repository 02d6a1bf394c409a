"""Drift in the features: what is named, and whether the shifts are right."""

import numpy as np
import pytest
from scipy import stats

from fitline.engine.two_samples import Sizes, excess
from tests.drift.helpers import (
    KINDS,
    TRAINING,
    drift,
    features_of,
    finding,
    found,
    model,
    named,
    shifts,
    shops,
)
from tests.support.fitting import codes, fit, predict

FRESH = features_of(shops(600, 1))


def mean_prediction(fitted, rows, scale):
    return np.mean(predict(fitted, rows, scale=scale).predictions)


@pytest.mark.parametrize("kind", KINDS)
def test_fresh_rows_are_no_drift_labelled_or_not(kind):
    for rows in (FRESH, shops(100, 2), shops(8000, 3)):
        answer = drift(model(kind), rows)
        assert (answer.drifted, found(answer)) == (False, [])
        assert (answer.performance is None) == (rows is FRESH)


@pytest.mark.parametrize("kind", KINDS)
def test_a_moved_feature_is_named_and_takes_the_move_that_predict_shows(kind):
    fitted, rows = model(kind), features_of(shops(3000, 4, x=lambda x: x + 2))
    answer = drift(fitted, rows)
    moved = answer.predictions
    assert named(answer) == ["x"]
    assert moved.mean == pytest.approx(mean_prediction(fitted, rows, moved.scale))
    if kind != "selection":  # It held rows out.
        assert moved.training_mean == pytest.approx(mean_prediction(fitted, TRAINING, moved.scale))
    assert sum(shifts(answer).values()) == pytest.approx(moved.shift)
    back = mean_prediction(fitted, rows | {"x": rows["x"] - 2}, moved.scale)
    assert shifts(answer)["x"] == pytest.approx(moved.mean - back, rel=0.08)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_a_linear_shift_is_the_slope_times_the_change_of_the_plain_mean(options):
    fitted = fit(TRAINING, "y ~ x + z + g", **options)
    rows = shops(20_000, 5, z=lambda z: z**1.2, g=lambda g: np.where(g == "a", "b", g))
    slope = {row.term: row.estimate for row in fitted.summary.coefficients}
    expected = {n: slope[n] * (rows[n].mean() - TRAINING[n].mean()) for n in "xz"}
    expected["g"] = sum(
        slope[f"g[{one}]"] * (np.mean(rows["g"] == one) - np.mean(TRAINING["g"] == one))
        for one in "bc"
    )
    assert shifts(drift(fitted, features_of(rows))) == pytest.approx(expected, rel=1e-9)


def test_an_interaction_is_shared_as_shapley_shares_it():
    rows = TRAINING | {"y": TRAINING["x"] * TRAINING["z"] + TRAINING["w"] % 0.1}
    fitted = fit(rows, "y ~ x*z")
    moves = {"x": rows["x"] + 3, "z": rows["z"] * 1.5}
    none, x, z, both = (
        mean_prediction(fitted, rows | {n: moves[n] for n in some}, "model")
        for some in ("", "x", "z", "xz")
    )
    expected = {"x": (x - none + both - z) / 2, "z": (z - none + both - x) / 2}
    assert shifts(drift(fitted, features_of(rows | moves))) == pytest.approx(expected, rel=0.01)


def test_more_spread_moves_a_log_models_mean_and_is_given_to_that_feature():
    fitted = fit(TRAINING, "log(amount) ~ x + z")
    wider = TRAINING["x"].mean() + 2 * (TRAINING["x"] - TRAINING["x"].mean())
    answer = drift(fitted, features_of(TRAINING) | {"x": wider})
    assert finding(answer, "spread_changed").column == "x"
    assert answer.predictions.shift > 1
    assert shifts(answer) == pytest.approx({"x": answer.predictions.shift, "z": 0}, abs=1e-6)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda x: 10 + 2 * (x - 10), "spread_changed"),
        (lambda x: 10 + 0.5 * (x - 10), "spread_changed"),
        (lambda x: 10 + 1.95 * np.sign(x - 10) + 0.1 * (x - 10), "shape_changed"),
        (lambda x: np.full(len(x), 10.0), "constant"),
        (lambda x: x + 4, "mean_changed"),
        (lambda x: np.where(np.arange(len(x)) % 50, x, 9999), "out_of_range"),
    ],
)
def test_each_kind_of_change_has_its_code(change, code):
    answer = drift(model("plain"), FRESH | {"x": change(FRESH["x"])})
    assert [one for one in found(answer) if one[1]] == [(code, "x")]


def test_a_sure_but_small_change_is_no_drift():
    fitted = fit(shops(3000, 6), "y ~ x + z")
    answer = drift(fitted, features_of(shops(100_000, 7, x=lambda x: x + 0.25)))
    assert answer.features[0].p_value < 1e-6
    assert answer.drifted is False


def test_small_training_sets_and_many_features_raise_few_false_alarms():
    generator, alarms = np.random.default_rng(0), 0

    def rows(n):
        columns = {f"x{j}": generator.lognormal(size=n) for j in range(12)}
        return columns | {"y": columns["x0"] + generator.standard_t(3, n)}

    for _ in range(30):
        alarms += bool(drift(fit(rows(80), keep_sample=False), rows(2000)).drifted)
    assert alarms <= 2


@pytest.mark.parametrize("n", [100, 5000])
@pytest.mark.parametrize(
    ("name", "factor", "offset", "words"),
    [
        ("x", 5, 0, "5 times too large"),
        ("z", 100, 0, "cents for dollars"),
        ("z", 0.001, 0, "1,000 times too small"),
        ("x", 1.8, 32, "Fahrenheit, where training had Celsius"),
    ],
)
def test_a_changed_unit_is_named(n, name, factor, offset, words):
    rows = features_of(shops(n, 8))
    answer = drift(model("auto"), rows | {name: rows[name] * factor + offset})
    unit = finding(answer, "unit_changed")
    assert (unit.column, named(answer)) == (name, [name])
    assert unit.evidence == pytest.approx({"factor": factor, "offset": offset})
    assert words in unit.message
    assert "fault in the data" in answer.conclusion


@pytest.mark.parametrize("every", [1, 4])
def test_another_currency_is_a_finding_and_the_rest_is_still_judged(every):
    fitted = fit(TRAINING | {"x": [f"${x:.2f}" for x in TRAINING["x"]]}, "y ~ x + z")
    prices = [f"{'$' if at % every else '€'}{x:.2f}" for at, x in enumerate(FRESH["x"])]
    answer = drift(fitted, FRESH | {"x": prices, "z": FRESH["z"] + 2})
    unit = finding(answer, "unit_changed")
    assert unit.evidence == {"unit": "€", "training_unit": "$", "rows": 600 // every}
    assert sorted(named(answer)) == ["x", "z"]
    assert (answer.predictions.mean is None) == (every == 1) == ("no_shifts" in codes(answer))


@pytest.mark.parametrize("kind", ["plain", "smooths", "by", "log absorbed"])
def test_new_levels_are_named_commonest_first(kind):
    levels = FRESH["g"].astype(object)
    levels[:40], levels[40:100] = "d", "e"
    new = finding(drift(model(kind), FRESH | {"g": levels}), "new_levels")
    assert (new.drifted, new.column) == (True, "g")
    assert (new.evidence["levels"], new.evidence["rows"]) == (["e", "d"], 100)


def test_new_levels_are_no_drift_where_training_had_as_many_rare_ones():
    def rows(n, seed):
        return shops(n, seed) | {"firm": np.random.default_rng(seed).zipf(1.5, n)}

    answer = drift(fit(rows(1000, 1), "y ~ x + z + g | firm"), rows(5000, 2))
    assert answer.drifted is False
    assert ("new_levels", "firm") in found(answer, drifted=False)


@pytest.mark.parametrize("kind", ["plain", "weights", "by", "log absorbed", "ratio"])
def test_other_shares_of_the_levels_are_drift(kind):
    rows = FRESH | {"g": np.where(np.arange(600) % 3, FRESH["g"], "b")}
    assert named(drift(model(kind), rows)) == ["g"]


@pytest.mark.parametrize("missing", ["drop", "fill"])
def test_gaps_count_only_beyond_trainings_own_share(missing):
    def with_gaps(rows, name, every):
        return rows | {
            name: [None if at % every == 0 else v for at, v in enumerate(rows[name].tolist())]
        }

    fitted = fit(with_gaps(TRAINING, "x", 5), "y ~ x + z + g", missing=missing)
    usual = with_gaps(FRESH, "x", 5)
    assert drift(fitted, usual).findings == []
    assert drift(fitted, FRESH).findings == []
    more = drift(fitted, with_gaps(FRESH, "x", 2))
    assert found(more) == [("new_gaps", "x")]
    assert more.findings[0].evidence["training_share"] == 0.2
    assert found(drift(fitted, with_gaps(usual, "g", 7))) == [("new_gaps", "g")]
    assert named(drift(fitted, with_gaps(usual, "z", 1))) == ["z"]
    scaled = drift(fitted, with_gaps(FRESH | {"x": FRESH["x"] * 5}, "x", 5))
    assert finding(scaled, "unit_changed").evidence["factor"] == 5


def test_what_predict_refuses_is_reported():
    words = ["high" if at % 10 == 0 else x for at, x in enumerate(FRESH["x"].tolist())]
    unreadable = drift(model("plain"), FRESH | {"x": words})
    assert found(unreadable) == [("unreadable_values", "x")]
    assert unreadable.findings[0].evidence["rows"] == 60
    assert unreadable.predictions.shift == pytest.approx(0, abs=0.5)
    for kind, name, value in (("log", "x", 0.0), ("ratio", "z", -1.0), ("plain", "x", 1e200)):
        values = np.where(np.arange(600) % 25, FRESH[name], value)
        outside = finding(drift(model(kind), FRESH | {name: values}), "outside_domain")
        assert (outside.column, outside.drifted, outside.evidence["rows"]) == (name, True, 24)
    fitted = fit({"floor_area": TRAINING["x"], "y": TRAINING["y"]})
    renamed = drift(fitted, {"floorarea": FRESH["x"]})
    assert found(renamed) == [("column_missing", "floor_area")]
    assert '"floorarea"' in renamed.findings[0].message


def series(start, n, seed):
    generator, t = np.random.default_rng(seed), np.arange(start, start + n)
    x = generator.normal(size=n)
    return {
        "date": (np.datetime64("2020-01-01") + t).astype(str),
        "t": t,
        "reading": t,
        "year": 1990 + t // 73,
        "x": x,
        "y": 0.01 * t + x + generator.normal(size=n),
    }


@pytest.mark.parametrize("time", ["date + month(date)", "t", "reading", "year"])
def test_time_moving_on_is_no_drift_but_has_its_shift(time):
    fitted, later = fit(series(0, 730, 0), f"y ~ {time} + x"), series(730, 60, 1)
    answer, name = drift(fitted, later), time.split()[0]
    assert answer.drifted is False
    assert found(answer, drifted=False) == [("time_moved_on", name)]
    assert shifts(answer)[name] == pytest.approx(3.95, abs=0.4)
    assert named(drift(fitted, later | {"x": later["x"] + 1.5})) == ["x"]


@pytest.mark.parametrize("name", ["hours_per_week", "wait_time", "price_index", "week"])
def test_a_name_alone_does_not_make_a_time(name):
    fitted = fit({name: 20 * TRAINING["z"], "y": TRAINING["y"]})
    assert named(drift(fitted, {name: 20 * FRESH["z"] + 40})) == [name]


def test_one_month_of_a_calendar_is_no_drift_but_a_year_that_predict_refuses_is():
    rows = TRAINING | {"month": np.arange(1500) % 12 + 1, "year": np.arange(1500) % 5 + 2020}
    fitted, january = fit(rows, "y ~ x + C(month) | year"), FRESH | {"month": [1] * 600}
    assert drift(fitted, january | {"year": [2024] * 600}).drifted is False
    assert found(drift(fitted, january | {"year": [2025] * 600})) == [("new_levels", "year")]


def test_a_key_with_a_time_in_it_moves_on_as_a_whole():
    fitted = fit(TRAINING | {"month": np.arange(1500) % 12 + 1}, "y ~ x | g^month")
    assert drift(fitted, FRESH | {"month": [3] * 600}).drifted is False


def test_a_table_sorted_by_a_feature_does_not_make_it_a_time():
    x = np.linspace(0, 10, 500)
    fitted = fit({"x": x, "y": x + np.random.default_rng(0).normal(size=500)})
    assert named(drift(fitted, {"x": x + 4})) == ["x"]


def test_rows_in_clusters_count_as_fewer():
    def schools(seed):
        generator = np.random.default_rng(seed)
        school = np.repeat(np.arange(25), 40)
        size, effect = generator.normal(size=(2, 25))[:, school]
        return {
            "school": school + 100 * seed,
            "size": size,
            "y": size + effect + generator.normal(size=1000),
        }

    fitted = fit(schools(0), "y ~ size", cluster="school")
    assert sum(bool(drift(fitted, schools(seed)).drifted) for seed in range(1, 21)) <= 1
    shuffled = np.random.default_rng(0).permutation(1000)
    unaware = fit({n: schools(0)[n][shuffled] for n in ("size", "y")}, "y ~ size")
    assert sum(drift(unaware, schools(seed)).drifted for seed in range(1, 6)) >= 4


def test_clusters_that_are_features_do_not_hide_a_move():
    def rows(seed, move):
        some = shops(1000, seed)
        return some | {"x": some["x"] + some["firm"] % 10 + move}

    fitted = fit(rows(0, 0), "y ~ x | firm", cluster="firm")
    assert named(drift(fitted, features_of(rows(1, 1.5)))) == ["x"]


@pytest.mark.parametrize("name", ["Yr_Sold", "Jahr"])
def test_the_next_year_is_no_drift_whatever_its_name(name):
    fitted = fit(TRAINING | {name: 2006 + np.arange(1500) % 2}, f"y ~ x + {name}")
    answer = drift(fitted, FRESH | {name: [2010] * 600})
    assert (answer.drifted, found(answer, drifted=False)) == (False, [("time_moved_on", name)])


def test_too_few_rows_give_no_verdict_unless_the_change_is_gross():
    few = features_of(shops(12, 9))
    answer = drift(model("plain"), few)
    assert answer.drifted is None
    assert {one.drifted for one in answer.features} == {None}
    assert found(answer, drifted=False) == [("too_few_rows", None)]
    assert answer.conclusion.startswith("No verdict")
    assert named(drift(model("plain"), few | {"x": few["x"] * 100})) == ["x"]
    assert drift(model("plain"), shops(1, 9)).drifted is None
    assert drift(fit(shops(12, 9), "y ~ x"), FRESH).drifted is None


def test_the_chance_of_an_excess_is_the_conditional_binomials():
    expected = stats.binom.sf(6, 10, 100 / 1100)
    assert excess(3 / 1000, 7 / 100, Sizes(1000, 100)) == pytest.approx(expected)
