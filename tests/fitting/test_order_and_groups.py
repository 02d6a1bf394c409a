"""Hold-outs, folds and serial statistics of rows that have an order or groups."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import LeaveOneGroupOut, TimeSeriesSplit, cross_val_predict
from statsmodels.stats.stattools import durbin_watson

from fitline.design import splits
from fitline.fitting import order
from tests.streams.helpers import assert_same_model, in_memory, refusal, streamed, write_parts
from tests.support.fitting import codes, column, finding, merge_patch, row_diagnostics

HERE = Path(__file__).parent
SITES = pl.read_csv(HERE / "grouped_cv.csv")
FIVE_SITES = SITES.filter(pl.col("site").is_in([f"s{n}" for n in range(5)]))


def series(n=203):
    """Synthetic, in time order, with AR(1) errors."""
    generator = np.random.default_rng(1)
    x, z, errors = generator.normal(size=(3, n))
    for at in range(1, n):
        errors[at] += 0.7 * errors[at - 1]
    days = [date(2020, 1, 1) + timedelta(at) for at in range(n)]
    return pl.DataFrame({"t": np.arange(n), "day": days, "x": x, "z": z, "y": 2 * x + errors})


def shuffled(frame):
    return frame[np.random.default_rng(0).permutation(len(frame))]


SERIES = series()
MIXED = shuffled(SERIES)
X, Y = SERIES.select("x", "z").to_numpy(), SERIES["y"].to_numpy()


def errors_of(estimator, train, test):
    return Y[test] - estimator.fit(X[train], Y[train]).predict(X[test])


class MeanRidge(Ridge):
    """With `alpha` set against the mean of the squared errors, and not their sum."""

    def fit(self, x, y):
        return super().fit(x, y, sample_weight=np.full(len(y), 1 / len(y)))


def faults(model):
    return [one.code for one in model.checks.findings]


def test_folds_of_whole_clusters_do_not_flatter():
    assert in_memory(SITES.drop("site"), target="y", cv=5).summary.cv_metrics.r2 > 0.2
    grouped = in_memory(SITES, target="y", cluster="site", cv=5).summary
    assert grouped.cv_metrics.r2 < -1
    assert (grouped.cv_metrics.n_obs, grouped.covariance) == (len(SITES), "cluster")


def test_one_cluster_to_a_fold_is_leave_one_group_out():
    x, y, sites = (FIVE_SITES[name].to_numpy() for name in ("v0", "y", "site"))
    left_out = {"groups": sites, "cv": LeaveOneGroupOut()}
    errors = y - cross_val_predict(LinearRegression(), x[:, None], y, **left_out)
    model = in_memory(shuffled(FIVE_SITES), formula="y ~ v0", cluster="site", cv=5)
    assert model.summary.cv_metrics.rss == pytest.approx(errors @ errors)

    tuned = in_memory(
        FIVE_SITES, formula="y ~ v0", cluster="site", solver="ridge", standardize=False
    )
    for point in tuned.summary.regularization.tuning.curve[::9]:
        errors = y - cross_val_predict(MeanRidge(point.value), x[:, None], y, **left_out)
        assert point.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize("seed", range(3))
def test_a_hold_out_takes_whole_clusters(seed):
    options = {"formula": "y ~ v0", "cluster": "site", "test_size": 0.25, "seed": seed}
    model = in_memory(SITES, **options)
    assert set(SITES[model.sample.rows]["site"].value_counts()["count"]) == {5}
    assert model.summary.test_metrics.n_obs == pytest.approx(len(SITES) / 4, abs=2.5)
    assert column(in_memory(shuffled(SITES), **options)) == pytest.approx(column(model))


def test_a_cluster_that_is_a_term_is_dealt_by_row():
    plain = in_memory(SITES, formula="y ~ site", cv=5)
    clustered = in_memory(SITES, formula="y ~ site", cv=5, cluster="site")
    assert clustered.summary.cv_metrics == plain.summary.cv_metrics


def test_a_remedy_that_changes_the_solver_keeps_the_clusters():
    rows = SITES.with_columns(twin=pl.col("v0") + pl.col("v1") / 100)
    request = {"formula": "y ~ v0 + twin", "cluster": "site", "covariance": "cluster"}
    remedy = finding(in_memory(rows, **request), "multicollinearity").remedy
    assert in_memory(rows, **merge_patch(request, remedy)).request["cluster"] == "site"


def test_the_latest_rows_are_held_out():
    model = in_memory(MIXED, formula="y ~ x + z", order_by="day", test_size=0.2)
    errors = errors_of(LinearRegression(), slice(162), slice(162, None))
    assert model.summary.test_metrics.n_obs == 41
    assert model.summary.test_metrics.rss == pytest.approx(errors @ errors)


@pytest.mark.parametrize("k", [2, 5, 40])
def test_folds_train_only_on_the_past(k):
    model = in_memory(MIXED, formula="y ~ x + z", order_by="t", cv=k)
    errors = np.concatenate(
        [errors_of(LinearRegression(), *f) for f in TimeSeriesSplit(k).split(X)]
    )
    scores = model.summary.cv_metrics
    assert (scores.n_obs, scores.rows_skipped) == (len(errors), 0)
    assert scores.rss == pytest.approx(errors @ errors)


def test_a_penalty_is_tuned_only_on_the_past():
    model = in_memory(MIXED, formula="y ~ x + z", order_by="t", solver="ridge", standardize=False)
    for point in model.summary.regularization.tuning.curve[::9]:
        folds = TimeSeriesSplit(10).split(X)
        errors = np.concatenate([errors_of(MeanRidge(point.value), *fold) for fold in folds])
        assert point.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_tuning_leaves_the_scored_rows_as_they_are():
    options = {"formula": "y ~ x + z", "order_by": "t", "cv": 4}
    plain, tuned = (in_memory(MIXED, solver=s, **options).cv_scores for s in ("ols", "ridge"))
    assert (tuned.n, tuned.tss) == pytest.approx((plain.n, plain.tss))
    assert tuned.rss == pytest.approx(plain.rss, rel=0.1)


def test_ties_stay_on_one_side():
    rows = MIXED.with_columns(period=pl.col("t") // 50)  # four of 50 rows, and one of 3
    model = in_memory(rows, formula="y ~ x + z", order_by="period", test_size=0.2, cv=2)
    assert (model.summary.n_obs, model.summary.test_metrics.n_obs) == (150, 53)
    folds = [(slice(50), slice(50, 100)), (slice(100), slice(100, 150))]
    errors = np.concatenate([errors_of(LinearRegression(), *fold) for fold in folds])
    assert model.summary.cv_metrics.rss == pytest.approx(errors @ errors)


def test_serial_statistics_follow_the_order():
    expected = sm.OLS(Y, sm.add_constant(X)).fit(
        cov_type="HAC", cov_kwds={"maxlags": 4, "use_correction": True}
    )
    options = {"formula": "y ~ x + z", "covariance": "hac", "lags": 4}
    model, as_sent = in_memory(MIXED, order_by="day", **options), in_memory(MIXED, **options)
    assert column(model, "std_error") == pytest.approx(expected.bse)
    assert model.checks.residuals.durbin_watson == pytest.approx(durbin_watson(expected.resid))
    assert "autocorrelation" in faults(model)
    assert "autocorrelation" not in faults(as_sent)
    assert model.checks.influence == as_sent.checks.influence
    assert model.state.hashes == as_sent.state.hashes


def test_a_row_of_full_leverage_keeps_its_number():
    rows = MIXED.with_columns(g=pl.Series(["a"] * 7 + ["lone"] + ["a"] * (len(MIXED) - 8)))
    model = in_memory(rows, formula="y ~ x + g", order_by="t", covariance="hac")
    assert next(c for c in model.caveats if c.kind == "full_leverage").facts["rows"] == [7]


def test_the_only_date_orders_the_rows():
    content = (HERE / "hac_unsorted.csv").read_bytes()
    model = in_memory(content, target="y", covariance="hac", lags=4)
    assert column(model, "std_error")[1] == pytest.approx(0.007214649, rel=1e-6)
    assert "rows_ordered" in codes(model)
    assert "autocorrelation" in faults(in_memory(MIXED, formula="y ~ x + day"))


def test_several_dates_out_of_order_ask_for_order_by():
    options = {"formula": "y ~ day + born", "covariance": "hac"}
    rows = SERIES.with_columns(born=MIXED["day"])
    mixed = rows.sort("x")
    assert "`order_by`" in refusal(in_memory, mixed, **options).detail
    expected = column(in_memory(rows, **options), "std_error")
    assert column(in_memory(mixed, order_by="day", **options), "std_error") == pytest.approx(
        expected
    )


def test_series_one_after_another_keep_their_neighbours():
    panel = SERIES[:200].with_columns(day=pl.concat([SERIES["day"][:20]] * 10))
    assert "autocorrelation" in faults(in_memory(panel, formula="y ~ x + day"))
    assert "repeated_times" in codes(in_memory(panel, formula="y ~ x + day", order_by="day"))


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"cluster": "site", "cv": 6}, "too_few_clusters", "5 distinct values"),
        ({"cluster": "site", "cv": 5, "test_size": 0.1}, "too_few_clusters", "need 6"),
        ({"order_by": "v1", "cv": 5}, "too_few_rows", "need 6 times"),
        ({"order_by": "site"}, "not_numeric", "`order_by`"),
        ({"order_by": "when"}, "unknown_column", "`order_by`"),
    ],
)
def test_refusals(options, code, words):
    error = refusal(in_memory, FIVE_SITES, formula="y ~ v0", **options)
    assert error.code == code
    assert words in error.detail


@pytest.mark.parametrize("split", [{"order_by": "t"}, {"cluster": "batch"}])
def test_row_diagnostics_know_which_rows_were_held_out(split):
    rows = MIXED.with_columns(batch=pl.col("t") // 10)
    model = in_memory(rows, formula="y ~ x", test_size=0.2, **split)
    distances = row_diagnostics(model, rows.write_csv().encode()).cooks_distance
    trained = rows[model.sample.rows]
    expected = sm.OLS(trained["y"].to_numpy(), sm.add_constant(trained["x"].to_numpy())).fit()
    found = [distance for distance in distances if distance is not None]
    assert found == pytest.approx(expected.get_influence().cooks_distance[0])


@pytest.mark.parametrize("rows", [SERIES, MIXED], ids=["sorted", "shuffled"])
@pytest.mark.parametrize(
    "options",
    [
        {"order_by": "t", "covariance": "hac", "test_size": 0.2, "cv": 3},
        {"order_by": "day", "solver": "lasso", "cv": 3},
        {"cluster": "batch", "test_size": 0.2, "cv": 3},
        {"cluster": "batch", "solver": "ridge"},
    ],
)
def test_streamed_as_in_memory(tmp_path, rows, options):
    rows = rows.with_columns(batch=pl.col("t") // 10, g=pl.col("t") // 45)
    write_parts(tmp_path, rows, "csv")
    options = {"formula": "y ~ x + day + C(g)", **options}
    assert_same_model(streamed(tmp_path, **options), in_memory(rows, **options), rtol=1e-6)


def test_a_stream_too_large_to_sort(tmp_path, monkeypatch):
    monkeypatch.setattr(order, "MOST_SORTED_CELLS", 100)
    monkeypatch.setattr(splits, "MOST_RANKED_ROWS", 100)
    MIXED.write_csv(tmp_path / "mixed.csv")
    SERIES.reverse().write_csv(tmp_path / "latest-first.csv")
    for asked in ({"order_by": "t"}, {"covariance": "hac"}):
        error = refusal(streamed, tmp_path, "mixed*", formula="y ~ day", **asked)
        assert error.code == "not_streamable"
    assert "rows_out_of_order" in codes(streamed(tmp_path, "mixed*", formula="y ~ day"))
    model = streamed(tmp_path, "latest*", formula="y ~ x", order_by="t", test_size=0.2)
    held_out = model.summary.test_metrics.n_obs
    assert held_out == pytest.approx(41, abs=4)
    assert min(model.sample.rows) == held_out


def test_a_large_weighted_table_is_assessed_as_if_it_had_come_sorted():
    rows = series(20_000).with_columns(w=1 + pl.col("t") % 3)
    options = {"formula": "y ~ x", "weights": "w", "order_by": "t", "covariance": "hac"}
    ordered, mixed = in_memory(rows, **options), in_memory(shuffled(rows), **options)
    x, y, w = rows.select("x", "y", "w").to_numpy().T
    expected = sm.WLS(y, sm.add_constant(x), w)
    assert mixed.checks.residuals.durbin_watson == pytest.approx(
        durbin_watson(expected.fit().wresid)
    )
    assert column(mixed, "std_error") == pytest.approx(column(ordered, "std_error"))
    found, wanted = (finding(model, "autocorrelation").evidence for model in (mixed, ordered))
    assert found == pytest.approx(wanted)
