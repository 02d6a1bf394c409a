"""Prediction intervals are judged by synthetic rows that the model never saw."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError
from scipy import stats

from fitline.contract.options import PredictOptions
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.model.verdict import judge
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from tests.support.fitting import (
    SHRINKING,
    codes,
    fit,
    linear_data,
    message,
    predict,
    scored,
    table,
)

ERRORS = {
    "fanning": lambda x, g, random: x * random.normal(size=len(x)),
    "skewed": lambda x, g, random: random.exponential(size=len(x)),
    "curved": lambda x, g, random: 0.3 * (x - 5) ** 2 + random.normal(size=len(x)),
    "by group": lambda x, g, random: np.where(g == "b", 5, 1) * random.normal(size=len(x)),
}


def rows_of(kind, n, seed=0):
    random = np.random.default_rng(seed)
    x, g = random.uniform(0.5, 10, n), random.choice(["a", "b", "c"], n)
    return {"x": x, "g": g, "y": 3 * x + (g == "b") + ERRORS[kind](x, g, random)}


def interval(model, rows, **options):
    return predict(model, rows, interval="prediction", **options)


def covered(answer, y):
    return (np.array(answer.lower) <= y) & (y <= np.array(answer.upper))


def widths(answer):
    return np.subtract(answer.upper, answer.lower)


def grade(model):
    return next(j.grade for j in judge(model).judgements if j.use == "prediction intervals")


@pytest.mark.parametrize("kind", ERRORS)
def test_they_hold_in_every_part_of_the_rows(kind):
    model, new = fit(rows_of(kind, 4000)), rows_of(kind, 10_000, seed=1)
    answer = interval(model, new)
    hits = covered(answer, new["y"])
    parts = [*np.array_split(hits[np.argsort(new["x"])], 5), *(hits[new["g"] == g] for g in "abc")]
    assert (answer.interval_method, grade(model)) == ("calibrated", "sound")
    assert 0.94 < hits.mean() < 0.96
    assert min(part.mean() for part in parts) > 0.915
    assert covered(answer, np.array(answer.predictions)).all()
    classical = interval(model, new, interval_method="classical")
    assert widths(answer).mean() < widths(classical).mean()
    assert {*codes(answer)} < {*codes(classical)}


@pytest.mark.parametrize("level", [0.2, 0.5, 0.8, 0.99])
@pytest.mark.parametrize("kind", ["skewed", "curved"])
def test_they_hold_at_any_level(kind, level):
    new = rows_of(kind, 10_000, seed=1)
    share = covered(interval(fit(rows_of(kind, 4000)), new, level=level), new["y"]).mean()
    assert abs(share - level) < 3.5 * np.sqrt(level * (1 - level) * (1 / 4000 + 1 / 10_000))


def test_their_ends_are_the_errors_quantiles():
    answer = interval(fit(rows_of("skewed", 6000)), {"x": [5.0], "g": ["a"]}, level=0.9)
    assert_allclose([*answer.lower, *answer.upper], 15 + stats.expon.ppf([0.05, 0.95]), atol=0.2)


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ g", "y ~ x + g"])
def test_few_rows_do_not_flatter_them(formula):
    new = rows_of("skewed", 300, seed=1000)
    models = (fit(rows_of("skewed", 45, seed), formula) for seed in range(40))
    answers = (interval(model, new, interval_method="calibrated", level=0.9) for model in models)
    assert 0.875 < np.mean([covered(answer, new["y"]) for answer in answers]) < 0.97


def test_healthy_rows_keep_the_classical_interval():
    model, new = fit(linear_data()), linear_data(5, seed=1)
    assert interval(model, new) == interval(model, new, interval_method="classical")
    assert interval(model, new).interval_method == "classical"
    calibrated = interval(model, new, interval_method="calibrated")
    assert calibrated.interval_method == "calibrated"
    assert_allclose(widths(calibrated), 2 * 1.96, rtol=0.35)


@pytest.mark.parametrize("solver", SHRINKING)
def test_shrinking_solvers_have_them_with_more_columns_than_rows(solver):
    shares = []
    for seed in range(6):
        rows = linear_data(260, 90, seed, noise=100)
        model = fit({name: values[:60] for name, values in rows.items()}, solver=solver)
        new = {name: values[60:] for name, values in rows.items()}
        shares.append(covered(interval(model, new, level=0.9), new["y"]).mean())
    assert 0.86 < np.mean(shares) < 0.98
    assert grade(model) == "care"


def test_they_widen_away_from_the_training_rows():
    x = [5.0, 10.0, 15.0, 50.0]
    inside, edge, beyond, far = widths(
        interval(fit(rows_of("skewed", 4000)), {"x": x, "g": ["a"] * 4})
    )
    assert edge < 1.3 * inside < beyond < far / 3


def test_too_few_rows_for_the_level_are_named():
    rows, new = rows_of("skewed", 150), {"x": [5.0], "g": ["a"]}
    answer = interval(fit(rows, solver="ridge"), new, level=0.99)
    assert (answer.lower, answer.interval_method) == ([None], None)
    assert "takes 199 rows" in message(answer, "too_few_rows_to_calibrate")
    assert interval(fit(rows, solver="ridge"), new, level=0.9867).interval_method == "calibrated"
    answer = interval(fit(rows), new, level=0.99)
    assert answer.interval_method == "classical"
    assert codes(answer) == ["too_few_rows_to_calibrate", "non_normal_residuals"]
    assert interval(fit(rows), new, level=0.99, interval_method="calibrated").lower == [None]


def test_a_method_that_does_not_apply_is_refused_or_explained():
    for options in ({"interval": "confidence"}, {}):
        with pytest.raises(ValidationError, match="needs `interval: prediction`"):
            PredictOptions(interval_method="calibrated", **options)
    ridge, new = fit(linear_data(), solver="ridge"), linear_data(1)
    answer = interval(ridge, new, interval_method="classical")
    assert (answer.lower, codes(answer)) == ([None], ["no_intervals"])


@pytest.mark.parametrize("method", ["classical", "calibrated"])
def test_a_row_without_a_weight_has_the_mean_weight(method):
    rows = linear_data(2000) | {"w": np.full(2000, 1 / 2000)}
    model = fit(rows, "y ~ x1 + x2 + x3", weights="w")
    answer = interval(model, {"x1": [0.0], "x2": [0.0], "x3": [0.0]}, interval_method=method)
    assert_allclose(widths(answer), 2 * 1.96, rtol=0.12)
    assert "0.0005" in message(answer, "weights_assumed")


def test_they_mend_weights_that_are_not_precisions():
    rows, new = (
        linear_data(n, seed=n) | {"w": np.random.default_rng(n).lognormal(size=n)}
        for n in (4000, 8000)
    )
    model = fit(rows, "y ~ x1 + x2 + x3", weights="w")
    hits = covered(interval(model, new, interval_method="calibrated"), new["y"])
    assert min(part.mean() for part in np.array_split(hits[np.argsort(new["w"])], 4)) > 0.92


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_after_an_export():
    rows = rows_of("fanning", 2000) | {"shop": np.arange(2000) % 40}
    model = fit(rows, "y ~ x + g + C(shop)")
    new = {name: values[:30].tolist() for name, values in rows.items()}
    answer, options = interval(model, new), PredictOptions(interval="prediction")
    assert interval(storage.load(storage.export(model)), new) == answer
    for row in range(30):
        alone = predict_one(model, {name: new[name][row] for name in model.features}, options)
        assert (*alone.lower, *alone.upper) == (answer.lower[row], answer.upper[row])


def test_a_damaged_calibration_is_refused():
    document = json.loads(storage.export(fit(rows_of("fanning", 200))))
    document["sections"]["calibration"]["errors"]["columns"][0] = 99
    del document["digest"]
    with pytest.raises(InvalidError, match="`calibration` is damaged"):
        storage.from_document(document, is_export=False)


@pytest.mark.parametrize(
    ("first", "then", "code"),
    [(3000, 1000, "intervals_carried_over"), (300, 4000, "intervals_recalibrated")],
)
def test_an_append_keeps_them_and_says_how(first, then, code):
    more, new = rows_of("fanning", then, seed=2), rows_of("fanning", 8000, seed=1)
    more["g"][:20] = "A new baseline"
    model = append(fit(rows_of("fanning", first), covariance="hc3"), table(more))
    answer = interval(model, new)
    hits = covered(answer, new["y"])[np.argsort(new["x"])]
    assert (code in codes(model), answer.interval_method) == (True, "calibrated")
    assert_allclose([part.mean() for part in np.array_split(hits, 4)], 0.95, atol=0.025)
    assert grade(model) == "unchecked"


def test_appended_rows_with_larger_errors_widen_them():
    calm, wild = linear_data(2000), linear_data(2000, seed=1, noise=3)
    model = append(fit(calm, solver="ridge"), table(wild))
    new = [linear_data(4000, seed=2), linear_data(4000, seed=3, noise=3)]
    assert 0.93 < np.mean([covered(interval(model, rows), rows["y"]) for rows in new]) < 0.97


@pytest.mark.parametrize("scale", ["original", "original_mean"])
def test_a_fit_sets_the_default_scale(scale):
    rows = linear_data()
    rows["y"] = np.exp(rows["y"] / 4)
    plain, model = (fit(rows, "log(y) ~ x1 + x2 + x3", scale=s) for s in (None, scale))
    for one in (model, storage.load(storage.export(model))):
        answer, expected = interval(one, rows), interval(plain, rows, scale=scale)
        assert (answer.predictions, answer.upper) == (expected.predictions, expected.upper)
        assert (answer.scale, scored(one, rows).scale) == (scale, scale)
    assert predict(model, rows, scale="model").predictions == predict(plain, rows).predictions
    assert "contributions_on_model_scale" in codes(predict(model, rows, explain=True))
    twice = predict(append(model, table(rows)), rows)
    assert_allclose(twice.predictions, answer.predictions, rtol=1e-9)


def test_a_default_scale_that_cannot_be_served_is_refused():
    with pytest.raises(InvalidError, match="cannot be turned back"):
        fit(linear_data(), "I(y * x1) ~ x2", scale="original")


def sites(n_sites, seed):
    """Each has an effect of its own, and features that tell it from the others."""
    random, site = np.random.default_rng(seed), np.arange(20 * n_sites) // 20
    traits = {f"x{j}": random.normal(size=n_sites)[site] for j in range(12)}
    y = traits["x0"] + 3 * random.normal(size=n_sites)[site] + random.normal(size=len(site))
    return traits | {"site": site, "y": y}


def test_with_a_cluster_they_hold_on_new_clusters():
    new, options = sites(300, 100), {"cluster": "site", "covariance": "cluster"}
    models = [fit(sites(40, seed), **options) for seed in range(12)]
    assert np.mean([covered(interval(model, new), new["y"]) for model in models]) > 0.925
    assert grade(models[0]) == "care"


def test_with_an_order_they_hold_on_later_rows():
    hits = []
    for seed in range(30):
        random = np.random.default_rng(seed)
        x, drift = random.normal(size=(2, 440)).cumsum(axis=1)
        rows = {"t": np.arange(440), "x": x, "y": x + drift}
        past, future = ({k: v[part] for k, v in rows.items()} for part in np.s_[:400, 400:])
        hits.append(covered(interval(fit(past, "y ~ x", order_by="t"), future), future["y"]))
    assert np.mean(hits) > 0.92


def test_a_short_step_past_a_smooth_widens_them_only_a_little():
    model = fit(rows_of("skewed", 4000), "y ~ s(x, k=40) + s(x, g, k=12)")
    edge, past, far = widths(interval(model, {"x": [10.0, 10.5, 30.0], "g": ["a"] * 3}))
    assert past < 1.5 * edge < far
