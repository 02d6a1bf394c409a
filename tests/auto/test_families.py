"""`auto` chooses a family, and searches under it."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance

from fitline.errors import InvalidError
from tests.auto.planted import actions, auto, predictions
from tests.support.fitting import fit, predict


def features(n, seed):
    random = np.random.default_rng(seed)
    x, z = random.uniform(-2, 2, (2, n)).round(2)
    return random, x, z


def yes_or_no(n=1000, seed=0):
    random, x, z = features(n, seed)
    return {"x": x, "z": z, "y": 1 * (random.random(n) < expit(2 * np.sin(2 * x) + z))}


def counts(n=1000, seed=0):
    random, x, z = features(n, seed)
    years = random.uniform(0.2, 4, n).round(2)
    return {"x": x, "z": z, "years": years, "y": random.poisson(years * np.exp(z - x * x / 2))}


@cache
def searched():
    return auto(yes_or_no())


def test_a_curve_is_found_and_the_errors_are_those_of_new_rows():
    model, new = searched(), yes_or_no(5000, 1)
    found, plain = model.summary.auto, fit(yes_or_no(), family="binomial")
    assert (model.summary.family, found.metric) == ("binomial", "deviance")
    assert found.formula == "y ~ s(x) + z"
    for stated, one in ((found.chosen, model), (found.baseline, plain)):
        assert stated == pytest.approx(2 * log_loss(new["y"], predictions(one, new)), rel=0.08)
    first, last = found.steps
    assert first.rmse is None
    assert last.gain == pytest.approx(1 - last.deviance / first.deviance)
    assert "nonlinearity" not in model.summary.findings


def test_the_stated_request_gives_the_same_model():
    found, data = searched().summary.auto, yes_or_no()
    again = fit(data, found.formula, **found.options)
    assert predictions(again, data) == pytest.approx(predictions(searched(), data), rel=1e-12)


@pytest.mark.parametrize("outcomes", [("no", "yes"), (False, True)])
def test_words_and_booleans_are_as_zero_and_one(outcomes):
    data = yes_or_no()
    model = auto(data | {"y": [outcomes[one] for one in data["y"]]})
    assert predictions(model, data) == pytest.approx(predictions(searched(), data))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_family_that_is_given_is_kept(family):
    assert auto(yes_or_no(200), family=family).summary.family == family


def test_a_target_outside_the_given_family_is_refused():
    with pytest.raises(InvalidError, match="takes amounts above 0"):
        auto(counts(100), family="gamma")


def test_counts_get_poisson_and_keep_errors_in_their_own_units():
    model, new = auto(counts()), counts(5000, 1)
    found = model.summary.auto
    assert (model.summary.family, found.metric) == ("poisson", "rmse")
    assert "The family poisson" in [step.change for step in found.steps]
    errors = predictions(model, new) - new["y"]
    assert found.chosen == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.15)


def test_counts_whose_effects_add_stay_gaussian():
    random, x, z = features(1000, 0)
    model = auto({"x": x, "z": z, "y": random.poisson(20.2 + 5 * x + 5 * z) * (x + z > -3.8)})
    assert model.summary.family == "gaussian"


def test_amounts_that_a_log_would_bias_get_gamma():
    random, x, z = features(1000, 0)
    shape = np.where(x > 0, 20.0, 0.7)
    model = auto({"x": x, "z": z, "y": random.gamma(shape, np.exp(x / 2 + z / 2) / shape)})
    assert model.summary.family == "gamma"
    assert predictions(model, {"x": [-1, 1], "z": [0, 0]}) == pytest.approx(
        np.exp([-0.5, 0.5]), 0.15
    )


def test_an_offset_is_kept_and_is_no_candidate():
    model, new = auto(counts(), "y ~ x + z + offset(log(years))", cv=3), counts(5000, 1)
    found = model.summary.auto
    assert found.formula == "y ~ s(x) + z + offset(log(years))"
    assert model.summary.cv_metrics.mean_deviance == pytest.approx(found.chosen)
    assert found.chosen == pytest.approx(
        mean_poisson_deviance(new["y"], predictions(model, new)), 0.1
    )
    answer = predict(model, new, interval="prediction")
    assert 0.94 < np.mean((answer.lower <= new["y"]) & (new["y"] <= answer.upper)) < 0.995


def test_shares_are_weighted_by_their_trials():
    random, x, z = features(200, 0)
    trials, truth = random.integers(5, 60, 200), expit(np.sin(2 * x))
    data = {"x": x, "z": z, "n": trials, "wins": random.binomial(trials, truth)}
    model = auto(data, "I(wins/n) ~ x + z", weights="n", family="binomial")
    assert np.abs(predictions(model, data) - truth).mean() < 0.025


@pytest.mark.parametrize("options", [{}, {"cluster": "site"}])
def test_separation_ends_in_a_penalty(options):
    _, x, z = features(200, 0)
    data = {"x": x, "z": z, "site": np.arange(200) % 25, "y": 1 * (x + z > 0)}
    model = auto(data, "y ~ x + z", **options)
    assert model.summary.auto.options["solver"] == "ridge"
    assert "separation_shrunk" in [one.kind for one in model.caveats]
    assert np.mean((predictions(model, data) > 0.5) == data["y"]) > 0.97


def test_levels_that_separate_are_shrunk_and_the_other_terms_keep_their_tests():
    random, x, _ = features(300, 0)
    shops = np.char.add("shop ", (np.arange(300) % 30).astype(str))
    y = (random.random(300) < expit(x)) & (shops != "shop 3")
    model = auto({"x": x, "shop": shops, "y": y}, covariance="hc1")
    assert actions(model)[0] in ("shrink", "drop")
    assert next(one for one in model.summary.coefficients if one.term == "x").p_value < 1e-6


@pytest.mark.parametrize(("n", "events"), [(6, 3), (20, 1), (300, 2)])
def test_few_rows_or_events_still_give_probabilities(n, events):
    _, x, z = features(n, 0)
    data = {"x": x, "z": z, "y": 1 * (np.arange(n) < events)}
    assert predictions(auto(data), data).mean() == pytest.approx(events / n, rel=1e-3)
