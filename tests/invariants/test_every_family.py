"""One battery for every family, in memory and streamed: what must not matter, does not."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fitline.design import encoding
from fitline.model import storage
from fitline.streams import parquet
from tests.streams.helpers import assert_same_model, streamed, write_parts
from tests.support.families import FAMILIES, family_data
from tests.support.fitting import column, fit, predict

DATA = family_data()
METHODS = {
    "plain": ("a + b + g", {}),
    "weighted": ("a + b + g + offset(log(t))", {"weights": "w", "covariance": "hc3"}),
    "ridge": ("a + b + g", {"solver": "ridge", "alpha": 0.05, "weights": "w"}),
    "lasso": ("a + b + g + offset(log(t))", {"solver": "lasso", "alpha": 0.02}),
    "smooth": ("a + b + g + s(t)", {}),
}


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(params=METHODS)
def asked(request, family):
    terms, options = METHODS[request.param]
    return {"formula": f"{family} ~ {terms}", "family": family, **options}


@pytest.fixture(params=["in memory", "streamed"])
def fitted(request, asked, tmp_path, monkeypatch):
    def run(data, **options):
        if request.param == "in memory":
            return fit(data, **asked | options)
        monkeypatch.setattr(parquet, "PARTITION_ROWS", 200)
        pl.DataFrame(data).write_parquet(tmp_path / "rows.parquet", row_group_size=200)
        return streamed(tmp_path, **asked | options)

    return run


@pytest.fixture
def same(asked):
    reference = fit(DATA, **asked)
    tolerance = 1e-5 if reference.design.penalties else 1e-8  # REML stops near its optimum

    def check(model, data=DATA, units=1.0, link_shift=0.0):
        for field in ("estimate", "std_error"):
            found = (column(model, field) * units)[1:]
            assert_allclose(found, column(reference, field)[1:], rtol=tolerance, atol=1e-10)
        links = np.subtract(predict(model, data, scale="link").predictions, link_shift)
        assert_allclose(links, predict(reference, DATA, scale="link").predictions, atol=tolerance)

    return check


def test_row_order(fitted, same):
    order = np.random.default_rng(1).permutation(len(DATA["a"]))
    same(fitted({name: values[order] for name, values in DATA.items()}))


def test_units_and_origin_of_the_features(fitted, same):
    moved = DATA | {"a": (DATA["a"] + 1e5) * 1e9, "b": DATA["b"] * 1e-7}
    same(fitted(moved), moved, units=[1, 1e9, 1e-7, 1, 1])


@pytest.mark.parametrize("family", ["gamma"])
def test_units_of_an_amount(fitted, same):
    same(fitted(DATA | {"gamma": DATA["gamma"] * 1e-30}), link_shift=np.log(1e-30))


@pytest.mark.parametrize("family", ["binomial"])
def test_which_outcome_counts_as_1(fitted, asked):
    flipped = DATA | {"binomial": 1 - DATA["binomial"]}
    flipped["t"] = 1 / DATA["t"] if "offset" in asked["formula"] else DATA["t"]
    assert_allclose(column(fitted(flipped)), -column(fit(DATA, **asked)), rtol=1e-5)


def test_block_size(fitted, same, monkeypatch):
    monkeypatch.setattr(encoding, "block_rows", lambda _: 37)
    same(fitted(DATA))


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_weight_counts_as_so_many_rows(family):
    repeated = {name: np.repeat(values, DATA["w"]) for name, values in DATA.items()}
    asked = {"formula": f"{family} ~ a + g", "family": family}
    found, expected = fit(DATA, **asked, weights="w"), fit(repeated, **asked)
    assert_allclose(column(found, "std_error"), column(expected, "std_error"), rtol=1e-9)
    of_trials = ("log_loss", "brier", "auc") if family == "binomial" else ()
    for name in ("deviance", "null_deviance", "aic", "mean_deviance", *of_trials):
        figures = (getattr(model.summary.metrics, name) for model in (found, expected))
        assert next(figures) == pytest.approx(next(figures), rel=1e-9)


def test_files_give_the_whole_model_of_their_rows(asked, tmp_path):
    write_parts(tmp_path, pl.DataFrame(DATA), "parquet")
    asked |= {"test_size": 0.2, "cv": 2}
    assert_same_model(streamed(tmp_path, **asked), fit(DATA, **asked), rtol=1e-6)


def test_reloading_changes_no_bit(asked):
    model = fit(DATA, **asked, cv=2)
    reloaded = storage.load(storage.dump(model))
    options = {"interval": "confidence", "explain": True}
    assert dict(predict(reloaded, DATA, **options)) == dict(predict(model, DATA, **options))
    assert reloaded.result() == model.result()
    for sums in (True, False):
        imported = storage.load(storage.export(model, sums))
        assert predict(imported, DATA).predictions == predict(model, DATA).predictions
        assert imported.summary.metrics.deviance == model.summary.metrics.deviance


def test_contributions_add_up_to_the_link(asked):
    answer = predict(fit(DATA, **asked), DATA, explain=True, scale="link")
    assert_allclose([sum(row.values()) for row in answer.contributions], answer.predictions)
