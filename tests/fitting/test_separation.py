"""A family's fit that has no optimum is refused with its terms, and the cure works."""

from functools import partial

import numpy as np
import pytest
from scipy.optimize import linprog

from fitline.engine.families import irls
from fitline.errors import InvalidError
from tests.support.families import family_data
from tests.support.fitting import column, fit, merge_patch, message, predict

X = [1, 2, 3, 4, 5, 6]
LEVELS = list("aaabbbccc")


def refusal(data, formula=None, **options):
    with pytest.raises(InvalidError) as caught:
        fit(data, formula, **options)
    return caught.value


@pytest.mark.parametrize(
    ("data", "family", "named"),
    [
        ({"x": X, "y": [0, 0, 0, 1, 1, 1]}, "binomial", '"x"'),
        ({"x": [1, 2, 3, 3, 5, 6], "y": [0, 0, 0, 1, 1, 1]}, "binomial", '"x"'),
        ({"x": [0, 0, 0, 1, 2, 3], "y": [4, 1, 7, 0, 0, 0]}, "poisson", '"x"'),
        ({"g": LEVELS, "y": [0, 1, 0, 0, 0, 0, 1, 1, 0]}, "binomial", '"g[b]"'),
        ({"g": LEVELS, "y": [1, 1, 1, 0, 1, 0, 1, 1, 0]}, "binomial", '"g[a]"'),
        ({"g": LEVELS, "x": [1, 2, 3] * 3, "y": [2, 1, 0, 3, 1, 5, 0, 0, 0]}, "poisson", '"g[c]"'),
    ],
)
def test_separation_is_named_and_ridge_cures_it(data, family, named):
    request = {"family": family, "covariance": "hc1"}
    error = refusal(data, **request)
    assert (error.code, error.extra["terms"]) == ("separation", [named[1]])
    assert f"{named} " in error.detail
    assert "`solver: ridge`" in error.detail
    cured = fit(data, **merge_patch(request, error.extra["remedy"]))
    assert np.abs(predict(cured, data, scale="link").predictions).max() < 10


def test_only_the_terms_that_separate_are_named():
    data = family_data()
    data["leak"] = data["binomial"] * (data["t"] > 1.9)
    for formula in ("binomial ~ a + leak + g", "binomial ~ s(a) + leak + g"):
        assert refusal(data, formula, family="binomial").extra["terms"] == ["leak"]


def test_a_rare_level_among_many_rows_and_levels_is_found():
    generator = np.random.default_rng(0)
    shop, y = generator.integers(1, 50, 20_000), generator.integers(0, 2, 20_000)
    shop[:2], y[:2] = 0, 0
    error = refusal({"shop": shop, "y": y}, "y ~ C(shop)", family="binomial")
    assert error.extra["levels"] == ["shop[0]"]


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_it_is_refused_exactly_where_a_linear_program_finds_a_direction(family):
    outcomes = set()
    for seed in range(40):
        generator = np.random.default_rng(seed)
        x = np.round(generator.standard_t(3, size=(8, 2)))
        y = np.append(generator.binomial(1, 1 / (1 + np.exp(1 - x[2:, 0]))), [0, 1])
        design = np.column_stack([np.ones(8), x])
        pulls = design * np.where(y == 0, -1, family == "binomial")[:, None]
        level = design * ((y > 0) & (family == "poisson"))[:, None]
        best = linprog(-pulls.sum(axis=0), -pulls, np.zeros(8), level, np.zeros(8), (-1, 1))
        data = {"a": x[:, 0], "b": x[:, 1], "y": y}
        outcomes.add(separated := best.fun < -1e-6)
        if separated:
            assert refusal(data, family=family).code == "separation"
        else:
            assert np.nanmax(np.abs(column(fit(data, family=family)))) < 20
    assert outcomes == {True, False}


def test_a_far_row_on_the_right_side_is_no_separation():
    data = family_data()
    data["a"][0], data["binomial"][0] = 1e8, 1
    rest = {name: values[1:] for name, values in data.items()}
    found, expected = (fit(rows, "binomial ~ a", family="binomial") for rows in (data, rest))
    assert column(found) == pytest.approx(column(expected), rel=1e-7)


def test_a_step_that_overshoots_is_halved():
    """Full Newton steps run off on these amounts. At the optimum the scores add up to zero."""
    generator = np.random.default_rng(3)
    x = generator.standard_t(2, 200)
    y = generator.gamma(0.1, np.exp(np.clip(4 * x, -12, 12))) + 1e-30
    ratios = y / predict(fit({"x": x, "y": y}, family="gamma"), {"x": x}).predictions
    assert [np.mean(ratios - 1), np.mean((ratios - 1) * x)] == pytest.approx([0, 0], abs=1e-9)


def test_a_fit_that_does_not_settle_is_refused(monkeypatch):
    monkeypatch.setattr(irls, "maximise", partial(irls.maximise, most_steps=2))
    error = refusal(family_data(), "poisson ~ a", family="poisson")
    assert (error.code, error.extra["terms"]) == ("not_converged", ["a"])
    assert error.extra["remedy"] == {"solver": "ridge"}


def test_a_separated_fold_leaves_cv_null_and_says_why():
    data = {"g": list("aaaaaaaabbbb"), "y": [0, 1] * 4 + [0, 0, 0, 1]}
    model = fit(data, family="binomial", cv=4)
    assert model.summary.cv_metrics is None
    assert '"g[b]"' in message(model, "undefined_metrics")


@pytest.mark.parametrize(
    ("y", "family"), [([0] * 6, "poisson"), ([1] * 6, "binomial"), (["no"] * 6, "binomial")]
)
@pytest.mark.parametrize("solver", ["ols", "ridge"])
def test_a_target_with_one_outcome_is_refused(y, family, solver):
    assert refusal({"x": X, "y": y}, family=family, solver=solver).code == "constant_target"
