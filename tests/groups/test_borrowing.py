"""A group that cannot stand alone predicts sensibly, says so, and leaves the rest as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.model.storage import dump, export, load
from fitline.operations.diagnose import diagnose
from tests.groups.shops import figures, listed, shops, where
from tests.support.fitting import codes, fit, message, predict

FORMULA = "y ~ price + heat + day"


def awkward():
    data = shops([1, 3, *[80] * 22])
    shop, random = data["shop"], np.random.default_rng(1)
    data["y"][shop == "s002"] = 7.0
    for key, wobble in (("s003", 0.0), ("s004", 1e-4)):
        price = 11 + wobble * random.normal(size=80)
        data["y"][shop == key] += -2 * (price - data["price"][shop == key])
        data["price"][shop == key] = price
    data["y"][(shop == "s005") & (data["day"] == "tue")] -= 1
    data["day"][(shop == "s005") & (data["day"] == "tue")] = "wed"
    return data


DATA = awkward()
MODEL = fit(DATA, FORMULA, by=["shop"])
GROUPS = listed(MODEL)


def test_each_cause_is_named_and_the_others_are_untouched():
    causes = ["too_few_rows"] * 2 + ["constant_target", "singular", "nearly_singular", "singular"]
    assert [group.borrowed for group in GROUPS.values()] == causes + [None] * 18
    assert "6 of 24 groups" in message(MODEL, "groups_borrowed")
    alone = fit(where(DATA, DATA["shop"] == "s006"), FORMULA).summary
    assert_allclose(figures(GROUPS["s006"]), figures(alone), 1e-10)
    for group in list(GROUPS.values())[:6]:
        assert list(dict(group.verdict).values()) == ["care", "care", "care", "not_given"]
        assert np.isnan(figures(group, "p_value")).all()


def test_what_a_group_never_varied_comes_from_the_others():
    for key in ("s000", "s001", "s003", "s004"):
        price = GROUPS[key].coefficients[1]
        assert price.ci_low < -2 < price.ci_high
        assert price.estimate == pytest.approx(-2, abs=0.5)
    assert GROUPS["s005"].coefficients[3].estimate == pytest.approx(1, abs=0.3)


def test_what_it_did_vary_stays_its_own():
    for key in ("s002", "s003", "s005"):
        rows = where(DATA, DATA["shop"] == key)
        answer, alone = predict(MODEL, rows), predict(fit(rows, FORMULA), rows)
        assert_allclose(answer.predictions, alone.predictions, atol=0.5)
        assert codes(answer) == ["groups_borrowed"]


def test_small_and_unseen_groups_are_predicted_well_and_covered():
    data = shops([40] * 400, seed=2)
    number = np.unique(data["shop"], return_inverse=True)[1]
    turn = np.argsort(np.argsort(number, kind="stable")) % 40
    train = turn < np.where(number < 40, 30, number % 6)
    model = fit(where(data, train), "y ~ price + heat", by=["shop"])
    pooled = fit(where(data, train), "y ~ price + heat")
    for sizes, most in (([0], 1.0001), ([1], 0.4), ([2, 3, 4, 5], 0.3)):
        rows = where(data, ~train & (number >= 40) & np.isin(number % 6, sizes))
        answer = predict(model, rows, interval="prediction", unseen="average")
        mine, theirs = (rows["y"] - one.predictions for one in (answer, predict(pooled, rows)))
        assert np.linalg.norm(mine) < most * np.linalg.norm(theirs)
        assert 0.93 < np.mean((answer.lower <= rows["y"]) & (rows["y"] <= answer.upper)) < 0.995


def test_min_group_size_moves_the_bar_but_leaves_a_spare_row():
    data = shops([2, 3, 50, 60])
    for least, borrowers in ((None, 2), (1, 1), (55, 3)):
        assert (
            fit(data, "y ~ price", by=["shop"], min_group_size=least).summary.n_borrowed
            == borrowers
        )


def test_a_row_far_from_its_own_group_is_flagged():
    data = shops([50] * 4)
    data["price"][data["shop"] == "s000"] += 100
    answer = predict(
        fit(data, "y ~ price", by=["shop"]), {"shop": ["s000", "s001"], "price": [110, 110]}
    )
    assert "at row 1," in message(answer, "extrapolation")


X = np.array([1.0, 2, 3, 5, 8, 13, 4, 6, 7, 9])


@pytest.mark.parametrize("solver", ["ols", "ridge"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 0 + x", "y ~ x + I(2*x)"])
@pytest.mark.parametrize("shop", [np.zeros(10), np.arange(10), np.arange(10) // 8])
@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, 2 * X),
        (X, 0 * X),
        (0 * X, X),
        (0 * X + 3, X),
        (1e90 * X, 1e-90 * np.sin(X)),
        (1e-90 * X, 1e90 * np.sin(X)),
    ],
)
def test_degenerate_tables_fit_store_and_stay_in_range(solver, formula, shop, x, y):
    data = {"shop": shop, "x": x, "y": y}
    model = fit(data, formula, by=["shop"], solver=solver)
    answer = predict(model, data, interval="prediction")
    assert np.isfinite([answer.lower, answer.upper]).all()
    assert np.abs(answer.predictions).max() <= 1.5 * np.abs(y).max()
    assert predict(load(export(model)), data).predictions == answer.predictions
    assert listed(load(dump(model))) == listed(model)
    assert diagnose(model).warnings
