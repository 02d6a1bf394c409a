"""A streamed fit is the fit of the files' rows, one after another, in memory."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline.client.summary import Style, render_summary
from fitline.design import medians, splits
from fitline.design.frame import Frame
from fitline.engine.hashing import random_keys
from fitline.fitting import pipeline, preparation
from fitline.operations.diagnose import diagnose
from tests.streams.helpers import (
    assert_same_model,
    in_memory,
    refusal,
    sales,
    streamed,
    write_parts,
)
from tests.support.fitting import codes, column, row_diagnostics, table

ROWS = sales()


@pytest.fixture(scope="module", params=["parquet", "csv"])
def folder(request, tmp_path_factory):
    path = tmp_path_factory.mktemp(request.param)
    write_parts(path, ROWS, request.param)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y"},
        {"formula": "y ~ x"},
        {"formula": "y ~ 0 + x + gappy", "weights": "w", "covariance": "hc3"},
        {"formula": "log(y) ~ poly(x, 8) + region:z", "covariance": "hac", "lags": 300},
        {"formula": "log(y) ~ x + C(shop)", "covariance": "cluster", "cluster": "firm"},
        {"formula": "y ~ gappy", "covariance": "cluster", "cluster": "region"},
        {"formula": "y ~ x + C(shop)", "min_level_count": 50, "covariance": "hc0"},
        {"formula": "log(y) ~ x + z + region + shop", "select": "bic"},
        {"formula": "y ~ x + shop", "na_values": {"shop": ["7"]}},
        {"target": "y", "solver": "lasso", "alpha": 0.01},
        {"target": "y", "solver": "pls", "n_components": 2},
    ],
    ids=str,
)
def test_the_whole_model_equals_the_one_in_memory(folder, options, monkeypatch):
    # Only in memory are the columns that a model does not use tried as clusters.
    monkeypatch.setattr("fitline.fitting.groupings._MOST_COLUMNS", 0)
    assert_same_model(streamed(folder, **options), in_memory(ROWS, **options))


SPLIT = [
    {"formula": "y ~ x + z", "cv": 4, "weights": "w"},
    {"formula": "y ~ x + C(firm)", "cv": 3, "select": "aic"},
    {"formula": "y ~ x + gappy + region", "test_size": 0.2, "seed": 5},
    {"formula": "y ~ gappy + C(shop)", "test_size": 0.3, "cv": 3, "missing": "fill"},
    {"target": "y", "solver": "lasso", "test_size": 0.1, "cv": 3},
    *({"target": "y", "solver": solver} for solver in ("ridge", "elastic_net", "pcr")),
]


@pytest.mark.parametrize("options", SPLIT, ids=str)
def test_hold_outs_folds_and_tuning_are_those_in_memory(folder, options):
    assert_same_model(streamed(folder, **options), in_memory(ROWS, **options))


def test_the_manuals_homes_are_split_and_tuned_alike():
    homes = Path(__file__).parents[2] / "docs" / "synthetic-homes.csv"
    for fit in (partial(streamed, homes.parent, homes.name), partial(in_memory, homes)):
        assert fit(target="price", test_size=0.2).summary.n_obs == 192  # 240 less a fifth
        alpha = fit(target="price", solver="lasso").summary.regularization.alpha
        assert alpha == pytest.approx(0.0213, abs=5e-5)


@pytest.mark.parametrize("options", SPLIT[2:5], ids=str)
def test_rows_too_many_to_rank_are_still_split_alike(folder, options, monkeypatch):
    ranked = in_memory(ROWS, **options)
    monkeypatch.setattr(splits, "MOST_RANKED_ROWS", len(ROWS) - 1)
    found = streamed(folder, **options)
    assert_same_model(found, in_memory(ROWS, **options))
    assert found.state.hashes != ranked.state.hashes
    assert found.summary.n_obs == pytest.approx(ranked.summary.n_obs, rel=0.04)


def test_unranked_folds_are_even_and_do_not_follow_a_cycle_in_the_rows():
    frame = Frame.of(table({"x": [0] * 7000}), {})
    folds = splits.Split(None, 7, seed=0).training(splits.Part(frame, None)).lots
    assert np.bincount(folds).tolist() == [1000] * 7
    assert np.bincount(folds[::7]).min() > 100


def test_gaps_are_filled_with_the_exact_median_of_all_the_files(folder, monkeypatch):
    monkeypatch.setattr(medians, "MOST_HELD_VALUES", 10)
    options = {"formula": "y ~ gappy + log(shop + 1)", "missing": "fill"}
    model = streamed(folder, **options)
    assert model.design.input["gappy"].fill == ROWS["gappy"].median()
    assert_same_model(model, in_memory(ROWS, **options))


def test_a_level_in_one_fold_only_is_scored(tmp_path):
    rare = ROWS.with_columns(
        region=pl.when(pl.row_index() == 900).then(pl.lit("x")).otherwise("region")
    )
    write_parts(tmp_path, rare, "parquet")
    scores = streamed(tmp_path, formula="y ~ region", cv=5).summary.cv_metrics
    assert (scores.n_obs, scores.rows_skipped) == (len(ROWS), 0)


def test_held_out_rows_are_scored_by_a_fit_of_the_others(folder):
    model = streamed(folder, formula="y ~ x + z", test_size=0.25, seed=3)
    test = np.argsort(np.argsort(random_keys(np.arange(len(ROWS)), 3, "hold-out"))) < len(ROWS) / 4
    x, y = np.column_stack([np.ones(len(ROWS)), ROWS["x"], ROWS["z"]]), ROWS["y"].to_numpy()
    theta = np.linalg.lstsq(x[~test], y[~test])[0]
    errors, scores = y[test] - x[test] @ theta, model.summary.test_metrics
    np.testing.assert_allclose(column(model), theta, rtol=1e-10)
    assert scores.n_obs == test.sum()
    expected = [errors @ errors, y[test].var() * test.sum(), np.abs(errors).mean()]
    np.testing.assert_allclose([scores.rss, scores.tss, scores.mae], expected, rtol=1e-10)
    # The model still knows its own training rows.
    assert any(row_diagnostics(model, ROWS.write_csv().encode()).cooks_distance)


def test_progress_counts_the_rows_of_each_pass(folder):
    reports = []
    streamed(folder, formula="y ~ x", progress=lambda *report: reports.append(report))
    last = {stage: (done, total) for stage, done, total in reports}
    assert last["rows read in pass 1"][0] == len(ROWS)
    assert last["rows read in pass 2"] == (len(ROWS), len(ROWS))
    assert len(reports) > 20


@pytest.mark.parametrize(("formula", "passes"), [("y ~ .- region", 2), ("y ~ x + region", 3)])
def test_the_files_are_read_no_more_often_than_needed(folder, formula, passes, monkeypatch):
    monkeypatch.setattr("fitline.engine.solvers.ols._SMALL_CELLS", 0)
    stages = set()
    model = streamed(folder, formula=formula, progress=lambda stage, *_: stages.add(stage))
    assert model.robust_errors  # These rows are unevenly spread, which costs a pass.
    assert len(stages - {"files opened"}) == passes + 1
    stages.clear()
    streamed(
        folder, formula=formula, covariance="classical", progress=lambda at, *_: stages.add(at)
    )
    assert len(stages - {"files opened"}) == passes


def test_quartiles_from_a_sample_say_so(folder, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_STREAMED_RESIDUALS", 600)
    found, exact = streamed(folder, formula="y ~ x"), in_memory(ROWS, formula="y ~ x")
    assert "approximate_quantiles" in codes(found.checks)
    assert "(quartiles from a sample)" in render_summary(found.result(), diagnose(found), Style())
    rough, true = found.checks.residuals.quantiles, exact.checks.residuals.quantiles
    assert (rough.min, rough.max) == pytest.approx((true.min, true.max))
    assert rough.median == pytest.approx(true.median, abs=0.1)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"solver": "sgd"}, "`solver: sgd`"),
        ({"solver": "batch"}, "`solver: batch`"),
        ({"sheet": "a"}, "`sheet`"),
    ],
)
def test_what_cannot_be_streamed_is_refused_by_name(folder, options, name):
    error = refusal(streamed, folder, target="y", **options)
    assert error.code == "not_streamable"
    assert name in error.detail


def test_levels_and_groups_are_bounded(folder, monkeypatch):
    monkeypatch.setattr(preparation, "MAX_STREAMED_LEVELS", 40)
    assert refusal(streamed, folder, formula="y ~ C(shop)").code == "too_many_levels"
    monkeypatch.setattr(preparation, "MAX_CLUSTER_SUMS", 50)
    options = {"formula": "y ~ x", "covariance": "cluster", "cluster": "firm"}
    assert refusal(streamed, folder, **options).code == "design_too_large"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"formula": "y ~ x", "cv": 5}, "too_few_rows"),
        ({"formula": "y ~ x", "test_size": 0.999}, "too_few_rows"),
        ({"formula": "y ~ x + z + firm + shop"}, "more_terms_than_rows"),
        ({"formula": "y ~ I(x * 1e-120)"}, "value_out_of_range"),
        ({"formula": "y ~ x", "weights": "firm"}, "no_rows"),
        ({"formula": "y ~ region + price"}, "unknown_column"),
    ],
)
def test_fits_that_cannot_be_made_are_refused_as_in_memory(tmp_path, options, code):
    ROWS.head(4).write_parquet(tmp_path / "few.parquet")
    assert refusal(streamed, tmp_path, **options).code == code
    assert refusal(in_memory, ROWS.head(4), **options).code == code


def test_values_too_small_in_one_batch_alone_are_no_fault(tmp_path):
    rows = ROWS.with_columns(t=pl.row_index() / 4)
    write_parts(tmp_path, rows, "parquet")
    options = {"formula": "y ~ exp(-t) + x"}
    assert_same_model(streamed(tmp_path, **options), in_memory(rows, **options))
