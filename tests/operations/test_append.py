import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from tests.reference.nist import digits
from tests.support.fitting import (
    codes,
    column,
    fit,
    message,
    predict,
    row_diagnostics,
    table,
    terms,
)

N = 400


def make_data():
    """The later rows bring levels that sort first, in the middle and last."""
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, N))
    late = np.arange(N) >= 150
    g = np.where(late, generator.choice(list("abcdz"), N), generator.choice(list("bd"), N))
    k = np.where(late, generator.choice([2, 10, 33], N), generator.choice([10, 33], N))
    shop = np.where(late, generator.integers(0, 45, N), generator.integers(10, 25, N))
    data = {"x": x + 1e3 * late, "g": g, "k": k, "shop": shop, "h": generator.choice(["u", "v"], N)}
    return data | {"w": generator.uniform(0.5, 2, N), "y": 30 + x + (g == "d") + noise}


DATA = make_data()


def part(rows, data=DATA):
    return {name: values[rows] for name, values in data.items()}


def in_three_parts(formula, data=DATA, **options):
    model = fit(part(slice(150), data), formula, **options)
    for rows in (slice(150, 151), slice(151, None)):
        model = storage.load(storage.dump(append(model, table(part(rows, data)))))
    return model


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "formula",
    [
        *("y ~ x", "log(y) ~ 0 + x + w", "y ~ x + g", "y ~ 0 + g + C(k)", "y ~ x * g"),
        *("y ~ g * C(k) * h", "y ~ C(g, 'd') + x:h", "y ~ x + C(shop)"),
    ],
)
def test_an_append_equals_one_fit(formula, weights):
    whole, grown = fit(DATA, formula, weights=weights), in_three_parts(formula, weights=weights)
    assert terms(grown) == terms(whole)
    for field in ("estimate", "std_error"):
        assert_allclose(column(grown, field), column(whole, field), rtol=1e-10)
    for name in ("n_obs", "rss", "tss", "ess", "aic", "f_statistic"):
        expected = getattr(whole.summary.metrics, name)
        assert getattr(grown.summary.metrics, name) == pytest.approx(expected, rel=1e-10)
    classical = {"interval": "prediction", "interval_method": "classical"}
    answer, expected = (predict(model, DATA, **classical) for model in (grown, whole))
    assert_allclose(answer.upper, expected.upper, rtol=1e-10)
    assert "extrapolation" not in codes(answer)
    assert compare([whole, grown]).models[1].delta_aic == pytest.approx(0, abs=1e-7)


def test_what_needs_the_earlier_rows_is_null_and_never_stale():
    model = in_three_parts("log(y) ~ x", covariance="hc3", cv=3)
    summary, found = model.summary, diagnose(model)
    assert summary.metrics.mae is summary.cv_metrics is summary.metrics.f_statistic is None
    assert np.isnan(column(model, "std_error")).all()
    assert (found.influence, found.residuals.durbin_watson, model.sample) == ([], None, None)
    assert "`hc3`" in message(found, "needs_earlier_rows")


@pytest.mark.parametrize("target", ["log(y)", "log10(y)", "sqrt(y)"])
def test_the_mean_on_the_original_scale_is_near_that_of_one_fit(target):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=2000), random.exponential(0.3, 2000)
    rows = {"x": x, "y": np.exp(0.5 * x + noise + (np.arange(2000) >= 1200))}
    first, rest = ({k: v[part] for k, v in rows.items()} for part in np.s_[:1200, 1200:])
    whole, grown = fit(rows, f"{target} ~ x"), append(fit(first, f"{target} ~ x"), table(rest))
    means = [predict(m, {"x": [0.0]}, scale="original_mean").predictions for m in (grown, whole)]
    assert_allclose(*means, rtol=1e-3)
    assert "approximate_mean" in codes(grown)


def test_all_the_rows_are_recognised_afterwards():
    answer = row_diagnostics(in_three_parts("y ~ x + h"), DATA)
    assert_allclose(
        answer.cooks_distance, row_diagnostics(fit(DATA, "y ~ x + h"), DATA).cooks_distance
    )
    assert "residuals_unchecked" in codes(
        predict(in_three_parts("y ~ x"), DATA, interval="confidence")
    )


@pytest.mark.parametrize(
    ("first", "equivalent"),
    [
        ({"solver": "sgd", "max_epochs": 50, "standardize": True}, {}),
        ({"solver": "lasso", "alpha": 0.01}, {"solver": "lasso", "alpha": 0.01}),
        ({"solver": "pls", "n_components": 2}, {"solver": "pls", "n_components": 2}),
    ],
)
def test_other_solvers(first, equivalent):
    expected = column(fit(DATA, "y ~ x + g", **equivalent))
    assert_allclose(column(in_three_parts("y ~ x + g", **first)), expected, rtol=1e-9)


def test_choices_that_the_first_fit_made_are_kept_and_said_to_be():
    alpha = fit(part(slice(150)), "y ~ x + h", solver="ridge").summary.regularization.alpha
    grown = in_three_parts("y ~ x + h", solver="ridge")
    assert grown.summary.regularization.alpha == alpha
    assert "`alpha`" in message(grown, "settings_frozen")
    assert "post_selection_inference" in codes(in_three_parts("y ~ x + h + w", select="bic"))


def test_gaps_in_new_rows_follow_the_models_policy():
    model = fit(part(slice(150)), "y ~ x + h")
    rows = table({"x": [1, None], "h": ["u", "v"], "y": [30, 31]})
    assert (append(model, rows).summary.n_obs, append(model, rows).summary.rows_dropped) == (151, 1)
    filling = fit(part(slice(150)), "y ~ x + h", missing="fill")
    assert terms(append(filling, table([{"x": None, "h": None, "y": 3}])))[-1] == "h[(missing)]"


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [("y ~ g", {"min_level_count": 5}, "pooled"), ("y ~ x:h + x:w + x:g", {}, "baseline")],
)
def test_a_level_that_cannot_be_added_exactly_is_refused(formula, options, words):
    with pytest.raises(InvalidError, match=words):
        in_three_parts(formula, **options)


def test_a_weighted_model_needs_the_new_weights():
    with pytest.raises(InvalidError, match='"w"'):
        append(fit(DATA, "y ~ x", weights="w"), table({"x": [1], "y": [2]}))


@pytest.mark.parametrize("degree", [6, 8, 10])
def test_an_ill_conditioned_append_states_its_digits(degree):
    x = np.random.default_rng(1).uniform(3, 9, N)
    data, formula = {"x": x, "y": np.sin(x) + DATA["w"]}, f"y ~ poly(x, {degree})"
    grown = in_three_parts(formula, data)
    stated = int(re.search(r"about (\d+) correct", message(grown, "reduced_precision"))[1])
    assert stated <= digits(column(grown), column(fit(data, formula))) <= stated + 4
