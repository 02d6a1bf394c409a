"""The average level: for unseen levels, for gaps, and for held-out rows with rare levels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from fitline.design.splits import Split, held_out
from fitline.model.storage import export, load
from fitline.operations.append import append
from tests.support.fitting import codes, fit, predict, row_diagnostics, scored, table


def shops(n=400, levels=5):
    """Synthetic, with levels of unequal size."""
    generator = np.random.default_rng(2)
    x, noise = generator.normal(size=(2, n))
    g = (levels * generator.random(n) ** 1.5).astype(int)
    h = generator.choice(["p", "q"], n, p=[0.7, 0.3])
    y = 3 * np.sin(g) + x * (1 + g % 3) + (h == "q") * (g % 2) + noise
    columns = {"x": x, "g": [f"g{one:02}" for one in g], "h": h, "y": y}
    return pd.DataFrame(columns).assign(w=1.0 + g % 2)


def columns(frame):
    return frame.to_dict("list")


def over_levels(reference, train, row, weights=None):
    """The row's prediction at each level of g, and the levels' shares."""
    sizes = train.groupby("g")[weights].sum() if weights else train["g"].value_counts()
    at_each = reference.predict(pd.DataFrame({**row, "g": sizes.index}))
    return at_each.to_numpy(), (sizes / sizes.sum()).to_numpy()


NEW = {"x": [1.5, 1.5], "g": ["new", "g01"], "h": ["q", "q"]}
ROW = {"x": 1.5, "h": "q"}


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("formula", "levels"),
    [
        *[(f"y ~ {terms}", 5) for terms in ("x + g", "x * g", "x:g", "g * h", "0 + g + x")],
        *[(f"y ~ {terms}", 40) for terms in ("x + g", "0 + g + x", "g + x:g")],
    ],
)
def test_an_unseen_level_is_the_mean_over_the_training_rows(formula, levels, weights):
    train = shops(800, levels)
    reference = smf.wls(formula, train, weights=train["w"] if weights else 1.0).fit()
    at_each, shares = over_levels(reference, train, ROW, weights)
    model = load(export(fit(columns(train), formula, weights=weights)))
    answer = predict(model, NEW, unseen="average", explain=True)
    known = reference.predict(pd.DataFrame(NEW)[1:]).item()
    assert answer.predictions == pytest.approx([at_each @ shares, known])
    assert sum(answer.contributions[0].values()) == pytest.approx(at_each @ shares)
    assert "unseen_levels" in codes(answer)


def test_two_unseen_levels_in_one_interaction():
    train = shops()
    reference = smf.ols("y ~ g * h", train).fit()
    every_pair = train[["g"]].merge(train[["h"]], how="cross")
    answer = predict(fit(columns(train), "y ~ g * h"), {"g": ["?!"], "h": ["r"]}, unseen="average")
    assert answer.predictions == pytest.approx([reference.predict(every_pair).mean()])


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x:g"])
def test_an_append_moves_the_average(formula):
    train = shops()
    first, rest = train[train["g"] < "g03"], train[train["g"] >= "g03"]
    model = append(fit(columns(first), formula), table(columns(rest)))
    at_each, shares = over_levels(smf.ols(formula, train).fit(), train, ROW)
    assert predict(model, NEW, unseen="average").predictions[0] == pytest.approx(at_each @ shares)


@pytest.mark.parametrize("levels", [5, 40])
def test_an_export_of_levels_that_have_one_row_still_knows_the_average(levels):
    train = shops(800, levels)
    train.loc[0, "g"] = "lone"
    at_each, shares = over_levels(smf.ols("y ~ x + g", train).fit(), train, ROW)
    model = load(export(fit(columns(train), "y ~ x + g")))
    assert predict(model, NEW, unseen="average").predictions[0] == pytest.approx(at_each @ shares)


def test_new_rows_are_scored_and_diagnosed():
    train, rows = shops(), {"x": [1.5], "g": ["new"], "y": [2.0]}
    at_each, shares = over_levels(smf.ols("y ~ x * g", train).fit(), train, ROW)
    model, error = fit(columns(train), "y ~ x * g"), 2.0 - at_each @ shares
    assert scored(model, rows, unseen="average").rss == pytest.approx(error**2)
    assert row_diagnostics(model, rows, unseen="average").residual == pytest.approx([error])


def test_the_interval_of_a_new_level_is_that_of_a_sample_of_level_means():
    """With next to no noise, it is the textbook interval for one more draw."""
    means = np.array([3.0, 7.0, 4.0, 9.0, 1.0])
    rows = {"g": [*"abcde"] * 4, "y": np.tile(means, 4) + 1e-7 * np.sin(np.arange(20))}
    model, asked = fit(rows, "y ~ g", missing="fill"), {"interval": "confidence", "level": 0.9}
    answer = predict(model, {"g": ["new", None, "a"]}, unseen="average", **asked)
    new = stats.t.interval(0.9, 4, means.mean(), means.std(ddof=1) * np.sqrt(1 + 1 / 5))
    gap = stats.norm.interval(0.9, means.mean(), means.std())
    assert np.transpose([answer.lower, answer.upper]) == pytest.approx(np.array([new, gap, [3, 3]]))


@pytest.mark.parametrize("method", ["classical", "calibrated"])
def test_intervals_cover_new_levels_that_have_slopes_of_their_own(method):
    generator, g = np.random.default_rng(0), np.repeat(np.arange(1060), 8)
    heights, slopes = generator.normal(size=(2, 1060)) * [[1], [2]]
    x, noise = generator.normal(size=(2, len(g)))
    rows = pd.DataFrame({"g": g, "x": x, "y": heights[g] + slopes[g] * x + noise / 2})
    model, new = fit(columns(rows[g < 60]), "y ~ x * C(g)"), rows[g >= 60]
    asked = {"unseen": "average", "interval": "prediction", "interval_method": method}
    answer = predict(model, columns(new), **asked)
    inside = new["y"].between(answer.lower, answer.upper)
    assert 0.92 < inside.mean() < 0.985
    assert inside[new["x"].abs() > 1.5].mean() > 0.9
    assert predict(model, columns(new[:1]), **asked).upper == answer.upper[:1]


def test_held_out_rows_are_scored_in_the_scale_of_the_fit():
    rows = shops().assign(y=lambda frame: np.exp(frame["y"] / 4))
    test = held_out(np.arange(len(rows)), 0.3, 0)
    reference = smf.ols("np.log(y) ~ x", rows[~test]).fit()
    for scale, factor in (("original", 1), ("original_mean", np.exp(reference.resid).mean())):
        model = fit(columns(rows), "log(y) ~ x", test_size=0.3, cv=4, scale=scale)
        errors = rows["y"][test] - factor * np.exp(reference.predict(rows[test]))
        assert model.summary.test_metrics.rss == pytest.approx(errors @ errors)
        assert model.summary.cv_metrics.tss == pytest.approx(rows["y"][~test].var(ddof=0) * 280)


def held_out_rss(formula, train, test):
    reference, rss = smf.ols(formula, train).fit(), 0.0
    seen = test["g"].isin(train["g"])
    for row in test[~seen].itertuples():
        at_each, shares = over_levels(reference, train, {"x": row.x})
        rss += (row.y - at_each @ shares) ** 2
    return rss + np.square(test["y"][seen] - reference.predict(test[seen])).sum()


@pytest.mark.parametrize("levels", [25, 60])
def test_every_held_out_row_is_scored(levels):
    rows, formula = shops(130, levels), "y ~ x + g"
    rows.loc[3, "g"] = "a lone baseline"
    folds = Split(None, 4, seed=0).rank(np.ones(len(rows), dtype=bool))
    model = fit(columns(rows), formula, cv=4)
    expected = sum(held_out_rss(formula, rows[folds != k], rows[folds == k]) for k in range(4))
    scores = model.summary.cv_metrics
    assert (scores.n_obs, scores.rows_skipped, scores.rss) == pytest.approx((130, 0, expected))
    assert "held_out_levels_averaged" in codes(model)

    test = held_out(np.arange(len(rows)), 0.3, 0)
    model = fit(columns(rows), formula, test_size=0.3)
    scores, expected = model.summary.test_metrics, held_out_rss(formula, rows[~test], rows[test])
    assert (scores.n_obs, scores.rows_skipped, scores.rss) == pytest.approx((39, 0, expected))
    lacking = not rows[test]["g"].isin(rows[~test]["g"]).all()
    assert ("held_out_levels_averaged" in codes(model)) == lacking


def test_fill_covers_columns_that_had_no_gaps():
    train = shops().assign(flag=lambda rows: rows["h"] == "q")
    reference = smf.ols("y ~ x + g + flag", train).fit()
    at_each, shares = over_levels(reference, train, {"x": train["x"].median(), "flag": False})
    blank = {"x": [None], "g": [None], "flag": [None]}
    answer = predict(fit(columns(train), "y ~ x + g + flag", missing="fill"), blank)
    assert answer.predictions == pytest.approx([at_each @ shares])
    assert set(codes(answer)) == {"values_filled"}
    assert predict(fit(columns(train), "y ~ g"), blank, unseen="average").predictions == [None]
