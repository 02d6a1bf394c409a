"""A group that stands alone is its own separate fit."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fitline.errors import FitlineError
from fitline.fitting.groups import rows as grouped_rows
from fitline.operations.append import append
from fitline.operations.compare import compare
from tests.groups.shops import figures, joined, listed, shops, where
from tests.streams.helpers import streamed, write_parts
from tests.support.fitting import codes, fit, message, predict, row_diagnostics, scored, table

DATA = shops([40, 41, 55, 90, 300, 700])
UNEVEN = shops([1, 2, 3, 5, 30, 41, 55, 90, 300, 60, 60, 60])
FORMULA = "y ~ price + heat + day"
FIELDS = ("estimate", "std_error", "t", "ci_low", "ci_high", "standardized")


def assert_same_groups(one, other, rtol=1e-9):
    one, other = listed(one), listed(other)
    assert list(one) == list(other)
    for key, group in one.items():
        assert (group.n_obs, group.borrowed) == (other[key].n_obs, other[key].borrowed)
        for field in ("estimate", "std_error"):
            assert_allclose(figures(group, field), figures(other[key], field), rtol, 1e-11)
        assert group.metrics.rss == pytest.approx(other[key].metrics.rss, rel=rtol)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        (FORMULA, {"weights": "w", "level": 0.8}),
        ("y ~ 0 + price + heat", {"weights": "w"}),
        ("log(y) ~ poly(price, 2) + heat*day", {"scale": "original_mean"}),
        ("y ~ heat + offset(-2*price)", {}),
        ("y ~ 1", {}),
        (FORMULA, {"solver": "ridge", "alpha": 0.3, "weights": "w"}),
        (FORMULA, {"solver": "ridge", "alpha": 0.3, "standardize": False}),
        ("y ~ 0 + price + heat", {"solver": "ridge", "alpha": 0.01}),
    ],
)
def test_each_group_is_its_own_fit(formula, options):
    model = fit(DATA, formula, by=["shop"], **options)
    is_plain, rss = "solver" not in options, 0.0
    for key, group in listed(model).items():
        rows = where(DATA, DATA["shop"] == key)
        alone = fit(rows, formula, **options)
        assert group.borrowed is None
        for field in FIELDS:
            assert_allclose(figures(group, field), figures(alone.summary, field), 1e-10, 1e-12)
        assert_allclose(figures(group, "p_value"), figures(alone.summary, "p_value"), 1e-7)
        expected = alone.summary.metrics.model_dump(exclude_none=True)
        found = group.metrics.model_dump(exclude_none=True)
        assert found == pytest.approx(expected, rel=1e-8, abs=1e-10)
        rss += alone.summary.metrics.rss
        for kind in ("confidence", "prediction") if is_plain else (None,):
            asked = {"interval": kind, "interval_method": "classical"} if kind else {}
            mine, theirs = (predict(one, rows, explain=True, **asked) for one in (model, alone))
            for name in ("predictions", "lower", "upper") if kind else ("predictions",):
                assert_allclose(getattr(mine, name), getattr(theirs, name), 1e-10)
            assert mine.contributions[3] == pytest.approx(theirs.contributions[3], rel=1e-9)
        mine, theirs = row_diagnostics(model, rows), row_diagnostics(alone, rows)
        assert_allclose(mine.leverage, theirs.leverage, 1e-9)
        assert_allclose(mine.residual, theirs.residual, atol=1e-10)
        assert scored(model, rows).rmse == pytest.approx(scored(alone, rows).rmse, rel=1e-10)
    assert model.summary.metrics.rss == pytest.approx(rss, rel=1e-10)


def test_groups_far_apart_keep_their_digits():
    origin = 10.0 ** np.unique(DATA["shop"], return_inverse=True)[1] * 2e4
    data = DATA | {"price": DATA["price"] + origin, "y": DATA["y"] * origin}
    for key, group in listed(fit(data, FORMULA, by=["shop"])).items():
        alone = fit(where(data, data["shop"] == key), FORMULA).summary
        for field in ("estimate", "std_error"):
            assert_allclose(figures(group, field), figures(alone, field), 1e-10)


def test_the_answer_keeps_the_pooled_model_and_the_groups_apart():
    summary, pooled = fit(DATA, FORMULA, by=["shop"]).summary, fit(DATA, FORMULA).summary
    crossed = fit(DATA, "y ~ shop*(price + heat + day)").summary.metrics
    assert_allclose(figures(summary), figures(pooled), 1e-10)
    assert summary.pooled_metrics.rmse == pytest.approx(pooled.metrics.rmse)
    for name in ("rmse", "mae", "r2", "adj_r2", "rse", "df_model", "df_resid"):
        assert getattr(summary.metrics, name) == pytest.approx(getattr(crossed, name))
    assert (summary.by, summary.n_groups, summary.features[-1]) == (["shop"], 6, "shop")
    assert sum(summary.group_verdicts.predictions.values()) == 6


def test_by_is_no_feature_and_its_gaps_follow_missing():
    data = {"shop": [None, "a"] * 10, "x": np.arange(20.0), "y": np.sin(np.arange(20))}
    dropped, filled = (fit(data, by=["shop"], missing=how) for how in ("drop", "fill"))
    assert dropped.summary.formula == "y ~ x"
    assert (list(listed(dropped)), list(listed(filled))) == (["a"], ["(missing)", "a"])
    row = [{"shop": None, "x": 3}]
    assert predict(dropped, row).predictions == [None]
    assert codes(predict(dropped, row)) == ["missing_values"]
    slope, level = np.polyfit(data["x"][::2], data["y"][::2], 1)
    assert predict(filled, row).predictions == pytest.approx([level + 3 * slope])


def test_keys_of_several_kinds_stay_as_written_and_sort_as_meant():
    lines = [
        f"{code},{size},2024-01-0{1 + size % 2},{x},{x * x}"
        for code in ("007", "7", "Łódź")
        for size in (10, 9, -2)
        for x in range(6)
    ]
    model = fit("\n".join(["code,size,on,x,y", *lines]).encode(), by=["code", "size", "on"])
    assert list(listed(model))[:4] == [
        *("007, -2, 2024-01-01", "007, 9, 2024-01-02", "007, 10, 2024-01-01", "7, -2, 2024-01-01")
    ]
    row = {"code": " łÓdź", "size": "9.0", "on": "2024-01-02", "x": 2}
    assert predict(model, [row]).predictions == pytest.approx([5 * 2 - 10 / 3])


def test_an_unseen_group_follows_unseen():
    model, rows = fit(DATA, "y ~ price", by=["shop"]), {"shop": ["s001", "new"], "price": [9, 9]}
    with pytest.raises(FitlineError, match='group "new"') as caught:
        predict(model, rows)
    assert caught.value.code == "unseen_level"
    skipped = predict(model, rows, unseen="skip")
    assert (skipped.predictions[1], codes(skipped)) == (None, ["unseen_levels"])
    answer = predict(model, rows, unseen="average", interval="prediction")
    assert answer.predictions[0] == skipped.predictions[0]
    assert answer.predictions[1] == pytest.approx(
        np.polyval(np.polyfit(DATA["price"], DATA["y"], 1), 9)
    )
    known, unknown = np.subtract(answer.upper, answer.lower)
    assert unknown > 2 * known


def test_an_unseen_level_widens_its_groups_interval():
    model = fit(DATA | {"y": DATA["y"] + 9 * (DATA["day"] == "wed")}, FORMULA, by=["shop"])
    rows = {"shop": ["s005"] * 2, "price": [9, 9], "heat": [0, 0], "day": ["mon", "sun"]}
    answer = predict(model, rows, unseen="average", interval="prediction")
    known, unknown = np.subtract(answer.upper, answer.lower)
    assert unknown > 3 * known


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"solver": "ridge", "alpha": 0.1}])
def test_an_append_is_one_fit_of_all_the_rows(options):
    data = joined(UNEVEN, shops([50, 2], seed=1, first=20))
    data["day"][-30:] = "fri"  # a new baseline
    early = (np.arange(len(data["y"])) < 500) & (data["shop"] != "s003")
    first = fit(where(data, early), FORMULA, by=["shop"], **options)
    grown = append(first, table(where(data, ~early)))
    assert_same_groups(grown, fit(data, FORMULA, by=["shop"], **options))
    assert grown.summary.n_groups == 14 > first.summary.n_groups


def test_an_append_unchecks_only_the_groups_that_it_touches():
    first, more = fit(DATA, FORMULA, by=["shop"]), shops([9, 200], seed=1, first=5)
    before, after = listed(first), listed(append(first, table(more)))
    assert after["s004"] == before["s004"].model_copy(
        update={"coefficients": after["s004"].coefficients, "metrics": after["s004"].metrics}
    )
    assert after["s004"].metrics.mae == before["s004"].metrics.mae
    assert set(dict(after["s005"].verdict).values()) == {"not_checked"}
    assert after["s005"].metrics.mae is None
    assert after["s006"].verdict == listed(fit(more, FORMULA, by=["shop"]))["s006"].verdict


def test_an_append_knows_a_group_under_another_spelling():
    more = shops([9, 9], seed=1)
    grown = append(
        fit(DATA, FORMULA, by=["shop"]), table(more | {"shop": np.strings.upper(more["shop"])})
    )
    assert_same_groups(grown, fit(joined(DATA, more), FORMULA, by=["shop"]))


def test_a_tuned_alpha_is_shared_and_outlasts_an_append():
    random = np.random.default_rng(0)
    x = random.normal(size=(8, 3000))
    data = {f"x{j}": x[j] for j in range(8)} | {"shop": np.arange(3000) % 100}
    data["y"] = 0.2 * x.sum(axis=0) + random.normal(size=3000)
    model = fit(data, by=["shop"], solver="ridge", cv=5)
    alpha = model.summary.regularization.alpha
    # The best is the noise's variance over the slopes', for each of the 30 rows.
    assert 0.5 < alpha / (1 / 0.2**2 / 30) < 2
    assert model.summary.cv_metrics.rmse < fit(data, by=["shop"], cv=5).summary.cv_metrics.rmse
    assert_same_groups(model, fit(data, by=["shop"], solver="ridge", alpha=alpha))
    grown = append(model, table(where(data, slice(50))))
    assert grown.summary.regularization.alpha == alpha
    assert "alpha_shared" in codes(grown)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_streamed_files_and_slabs_give_the_same(tmp_path, kind, monkeypatch):
    options = {"formula": FORMULA, "by": ["shop"], "weights": "w", "cv": 3, "test_size": 0.1}
    whole = fit(UNEVEN, **options)
    write_parts(tmp_path, pl.DataFrame(UNEVEN), kind)
    monkeypatch.setattr(grouped_rows, "SLAB_CELLS", 600)
    pieces = streamed(tmp_path, **options)
    assert_same_groups(pieces, whole)
    for part in ("state", "size", "p_value"):
        mine, theirs = (getattr(one.groups.outcomes, part) for one in (pieces, whole))
        assert_allclose(mine, theirs, 1e-7, 1e-12)
    for name in ("metrics", "test_metrics", "cv_metrics"):
        assert dict(getattr(pieces.summary, name)) == pytest.approx(
            dict(getattr(whole.summary, name))
        )


@pytest.mark.parametrize("formula", [FORMULA, "log(y) ~ price"])
def test_held_out_scores_are_those_of_fits_without_those_rows(formula):
    data = UNEVEN | {"t": np.arange(len(UNEVEN["y"]))}
    options = {"by": ["shop"], "order_by": "t", "weights": "w", "scale": "original"}
    model, n = fit(data, formula, test_size=0.25, cv=2, **options), len(data["t"])

    def score(start, end, key=None):
        rows = where(data, slice(start, end))
        rows = rows if key is None else where(rows, rows["shop"] == key)
        return scored(fit(where(data, slice(start)), formula, **options), rows, unseen="average")

    cut = n - model.summary.test_metrics.n_obs
    assert model.summary.test_metrics.rss == pytest.approx(score(cut, n).rss)
    third = cut // 3
    folds = score(cut - 2 * third, cut - third).rss + score(cut - third, cut).rss
    assert model.summary.cv_metrics.rss == pytest.approx(folds)
    mine, theirs = listed(model)["s008"].test_metrics, score(cut, n, "s008")
    assert (mine.rmse, mine.mae, mine.r2) == pytest.approx((theirs.rmse, theirs.mae, theirs.r2))


def test_a_term_that_no_group_varies_is_aliased_and_watched():
    data = DATA | {"area": 10.0 * np.unique(DATA["shop"], return_inverse=True)[1]}
    model = fit(data, "y ~ area + price", by=["shop"])
    alone = fit(where(data, data["shop"] == "s002"), "y ~ area + price").summary
    assert_allclose(figures(listed(model)["s002"]), figures(alone), 1e-10)
    assert '"area"' in message(model, "aliased_within_groups")
    answer = predict(model, {"shop": ["s002"] * 2, "area": [20, 30], "price": [9, 9]})
    assert "at row 1," in message(answer, "extrapolation")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"solver": "lasso"}, "`solver`"),
        ({"select": "aic"}, "`select`"),
        ({"formula": "y ~ price | day"}, "absorbed effects"),
        ({"auto": True}, "`auto`"),
        ({"family": "gamma"}, "`family`"),
        ({"formula": "y ~ s(price)"}, r"`s\(\)`"),
        ({"covariance": "hc3"}, "`covariance`"),
        ({"cluster": "day"}, "`cluster`"),
    ],
)
def test_what_has_no_answer_by_group_is_refused(options, named):
    with pytest.raises(FitlineError, match=f"`by` cannot be combined with .*{named}"):
        fit(DATA, **{"formula": "y ~ price"} | options, by=["shop"])


def test_what_would_use_the_pooled_model_is_refused():
    model = fit(DATA, FORMULA, by=["shop"])
    with pytest.raises(FitlineError, match="`by` cannot be combined with /compare"):
        compare([fit(DATA, FORMULA), model])
    with pytest.raises(FitlineError, match="`by` cannot be combined with `interval_method"):
        predict(model, DATA, interval="prediction", interval_method="calibrated")


def test_limits_are_refused_by_name(monkeypatch):
    with pytest.raises(FitlineError, match="cannot be the target"):
        fit(DATA, FORMULA, by=["y"])
    with pytest.raises(FitlineError, match="over 200 bytes"):
        fit(DATA | {"shop": np.strings.multiply(DATA["shop"], 60)}, FORMULA, by=["shop"])
    monkeypatch.setattr(grouped_rows, "MAX_GROUP_CELLS", 36 * 5)
    with pytest.raises(FitlineError, match="over 5 groups, the limit for 5 coefficients"):
        fit(DATA, FORMULA, by=["shop"])
    monkeypatch.setattr(grouped_rows, "MAX_GROUPS", 4)
    with pytest.raises(FitlineError, match="over 4 groups"):
        fit(DATA, FORMULA, by=["shop"])
