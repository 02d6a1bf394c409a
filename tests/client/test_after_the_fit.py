"""Listing, columns, SQL, drift and comparing on rows, through the client. Rows are synthetic."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fitline

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def sample(n, seed, shift=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(shift, 1, n), random.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "y": 3 * a + b + random.normal(size=n)})


@pytest.fixture(scope="module")
def model(client):
    return client.fit(sample(500, 0), target="y", name="afterwards-full")


def test_models_by_prefix(client, model):
    [listed] = client.models(prefix="afterwards-f")
    assert (listed.model_id, listed.report) == (model.model_id, model.links.report)


@pytest.mark.parametrize("copies", [1, 3000])
def test_columns_of_a_frame(client, copies):
    frame = pd.DataFrame({"n": [1.5, None] * copies, "code": pd.Categorical([1, 2] * copies)})
    number, code = client.columns(frame).columns
    assert (number.kind, number.n_missing, code.n_levels) == ("number", copies, 2)


def test_a_typical_row_is_predicted_alike_in_sql(model):
    row = {one.name: one.typical for one in model.describe_features().features}
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE new AS SELECT :a AS a, :b AS b", row)
        found = database.execute(model.to_sql("sqlite", "new", keep="b")).fetchone()
    assert found == pytest.approx((row["b"], *model.predict(row).predictions))
    with pytest.raises(fitline.InvalidError, match="dialect"):
        model.to_sql("oracle", "new")


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_drift(model, n_rows):
    assert model.drift(sample(n_rows, 1)).drifted is False
    moved = sample(n_rows, 2, shift=2)
    bare = model.drift(moved[["a", "b"]].to_numpy())
    assert (bare.drifted, bare.features[0].name, bare.performance) == (True, "a", None)
    assert bare.features[0].shift == pytest.approx(6, abs=0.6)
    assert model.drift(moved[["a", "b"]], moved["y"]).performance.n_obs == n_rows


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_a_challenger_on_rows(client, model, n_rows):
    worse, rows = client.fit(sample(400, 3), formula="y ~ a"), sample(n_rows, 4)
    errors = [(rows["y"] - one.predict(rows).predictions) ** 2 for one in (model, worse)]
    for answer in (
        client.compare(model, worse, data=rows, level=0.9),
        client.compare("afterwards-full", worse, data=rows[["a", "b"]].to_numpy(), y=rows["y"]),
    ):
        [pair] = answer.differences
        assert (pair.outcome, pair.challenger) == ("worse", worse.model_id)
        assert pair.estimate == pytest.approx((errors[1] - errors[0]).mean())
