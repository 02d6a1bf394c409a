"""Targets that have bounds, and features that give the target away."""

import numpy as np
import pytest

from fitline.contract.options import PredictOptions
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from tests.support.fitting import codes, finding, fit, merge_patch, predict, table

_random = np.random.default_rng(0)
N = 400
X, Z, W, NOISE = _random.normal(size=(4, N))
CHANCE = 1 / (1 + np.exp(-2 * X))
PRICE = 100 + 10 * X + 8 * Z + 10 * NOISE
AMOUNT = np.exp(X) * _random.gamma(5, 0.2, N)


@pytest.mark.parametrize(
    ("y", "kind", "family"),
    [
        (_random.binomial(1, CHANCE), "yes_or_no", "binomial"),
        (_random.poisson(np.exp(0.7 * X)), "count", "poisson"),
        (_random.poisson(np.exp(3 + 0.4 * X)), "count", "poisson"),
        (_random.binomial(20, CHANCE) / 20, "share", "binomial"),
    ],
)
def test_a_bounded_target_is_sent_to_its_family(y, kind, family):
    model = fit({"x": X, "y": y})
    found = finding(model, "wrong_family")
    assert (found.evidence["kind"], found.remedy) == (kind, {"family": family})
    assert "sound" not in (model.result().verdict.predictions, model.result().verdict.intervals)
    assert model.summary.coefficients[1].robust.covariance == "hc3"
    after = fit({"x": X, "y": y}, **found.remedy).summary.findings
    assert after == ["underdispersion"] * (kind == "share")


@pytest.mark.parametrize(
    "y",
    [np.round(PRICE), np.clip(np.round(3 + X + NOISE), 0, 6), PRICE / 1000, 0.5 + PRICE / 1000],
    ids=["whole prices", "a rating", "small amounts", "clear of 0 and 1"],
)
def test_other_whole_or_small_numbers_are_left_alone(y):
    assert "wrong_family" not in fit({"x": X, "z": Z, "y": y}).summary.findings


def test_no_family_is_offered_that_would_be_refused():
    y = _random.binomial(1, CHANCE)
    coded = finding(fit({"x": X, "y": y + 1}), "wrong_family")
    assert (coded.remedy, "condition" in coded.message) == (None, True)
    assert finding(fit({"x": X, "z": Z, "y": y}, select="aic"), "wrong_family").remedy is None


def test_low_birth_weight_is_binomial(shared_data):
    model = fit(shared_data / "real/birthwt.csv", "low ~ age + lwt + smoke + ht + ui")
    assert finding(model, "wrong_family").remedy == {"family": "binomial"}
    assert finding(model, "wrong_family").evidence["lowest_fitted"] < 0
    assert model.result().verdict.predictions == "care"


def test_a_gamma_whose_spread_does_not_follow_its_mean():
    even = fit({"x": X, "y": 5 + np.exp(3 + X / 2) + NOISE}, family="gamma")
    assert finding(even, "heteroscedasticity").remedy == {"covariance": "hc3"}
    assert fit({"x": X, "y": AMOUNT}, family="gamma").summary.findings == []


def test_negative_predictions_of_a_positive_target_are_found_and_mended():
    found = finding(fit({"x": X, "y": AMOUNT}), "negative_predictions")
    assert found.evidence["row"] == X.argmin()
    lowest = np.polyval(np.polyfit(X, AMOUNT, 1), X.min())
    assert found.evidence["lowest_fitted"] == pytest.approx(lowest)
    assert found.remedy == {"family": "gamma"}
    assert "negative_predictions" not in fit({"x": X, "y": AMOUNT - 1}).summary.findings


def test_a_blank_fitted_just_below_zero_is_no_fault():
    x = np.repeat(np.arange(6.0), 3)
    y = np.maximum(x * 10 + NOISE[:18] / 20 + 0.1 * (x > 2), 0)
    model = fit({"x": x, "y": y})
    assert model.summary.coefficients[0].estimate < 0
    assert "negative_predictions" not in model.summary.findings


def test_a_negative_prediction_warns_while_the_target_never_was():
    data, new = {"x": X, "y": AMOUNT}, {"x": [1.0, -2.0]}
    model = fit(data)
    exported = storage.load(storage.export(model, sums=False))
    for one in (model, exported, fit(data, keep_sample=False), append(model, table(data))):
        (notice,) = predict(one, new).warnings
        assert (notice.code, "row 1," in notice.message) == ("negative_prediction", True)
    assert predict_one(model, {"x": -2.0}, PredictOptions()) is None
    assert codes(predict(append(model, table({"x": [0], "y": [-1]})), new)) == []
    assert codes(predict(fit(data, "log(y) ~ x"), new)) == []
    assert codes(predict(fit(data, family="gamma"), new, scale="link")) == []


@pytest.mark.parametrize(
    ("leak", "how"),
    [
        (1.2 * PRICE, "copy"),
        (1.2 * PRICE + W, "copy"),
        (np.log(PRICE), "copy"),
        (np.digitize(PRICE, [90, 100, 110]), "copy or bands"),
        (np.where(PRICE > 100, "dear", "cheap"), "bands"),
        (np.array(["low", "average", "high"])[np.digitize(PRICE, [95, 110])], "bands"),
    ],
)
def test_a_feature_made_from_the_target_is_named_and_dropped(leak, how):
    data = {"x": X, "z": Z, "leak": leak, "y": PRICE}
    model = fit(data)
    found = finding(model, "leakage")
    assert (found.evidence["features"], found.evidence["how"] in how) == (["leak"], True)
    assert "sound" not in dict(model.result().verdict).values()
    assert fit(data, **merge_patch({"target": "y"}, found.remedy)).features == ["x", "z"]


@pytest.mark.parametrize(
    ("leak", "how"), [(PRICE - np.exp(W / 3) * 30, "sum"), (PRICE / np.exp(W / 3), "product")]
)
def test_features_that_add_or_multiply_up_to_the_target_are_named(leak, how):
    data = {"x": X, "size": np.exp(W / 3) * 30, "leak": leak, "y": PRICE}
    found = finding(fit(data), "leakage")
    assert (found.evidence["features"], found.evidence["how"]) == (["size", "leak"], how)
    assert found.remedy is None


def test_a_search_that_keeps_only_the_leak_still_names_it():
    model = fit({"x": X, "z": Z, "leak": 2 * PRICE + W / 10, "y": PRICE}, auto=True)
    assert model.features == finding(model, "leakage").evidence["features"] == ["leak"]
    assert model.result().verdict.predictions == "care"


def test_a_leak_is_found_under_a_family():
    data = {"x": X, "z": Z, "leak": np.log(AMOUNT) + W / 1000, "y": AMOUNT}
    assert finding(fit(data, family="gamma"), "leakage").evidence["features"] == ["leak"]


@pytest.mark.parametrize(
    "data",
    [
        {"x": X, "y": 3 * X + NOISE / 1000},
        {"x": X, "z": Z, "y": 30 * X + Z + NOISE / 10},
        {"x": X, "z": Z, "y": 30 * X + NOISE},
        {"x": X, "z": Z, "y": 1 + 2 * X + 3 * Z},
        {"x": X, "kind": Z > 0, "y": X + 20 * (Z > 0) + NOISE},
    ],
    ids=["a calibration", "a strong cause", "beside noise", "an exact rule", "groups far apart"],
)
def test_a_close_fit_is_no_leak(data):
    assert "leakage" not in fit(data).summary.findings


def test_the_share_of_income_gives_expenditure_away(shared_data):
    model = fit(shared_data / "real/CreditCard.csv", target="expenditure")
    assert finding(model, "leakage").evidence["features"] == ["income", "share"]
