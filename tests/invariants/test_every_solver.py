"""One battery for every solver: what must not matter, does not."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fitline.design import encoding
from fitline.model import storage
from fitline.streams import parquet
from tests.streams.helpers import streamed
from tests.support.fitting import DESCENT, column, fit, predict

SOLVERS = {
    "ols": {},
    **{solver: {} for solver in DESCENT},
    "ridge": {"alpha": 0.1},
    "lasso": {"alpha": 0.05},
    "elastic_net": {"alpha": 0.05},
    "pcr": {"n_components": 3},
    "pls": {"n_components": 2},
    "robust": {},
    "robust, streamed": {"solver": "robust", "streamed": True},
}
N = 300


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    a, b, noise = generator.normal(size=(3, N))
    g = generator.choice(["p", "q", "r"], N)
    w = generator.uniform(0.2, 3, N)
    return {"a": a, "b": a + b, "g": g, "w": w, "y": 2 + a - 3 * b + (g == "q") + noise}


@pytest.fixture(params=SOLVERS)
def solver(request):
    return request.param


@pytest.fixture(params=[None, "w"])
def fitted(request, solver, tmp_path, monkeypatch):
    def run(data, **options):
        options = {"solver": solver, "weights": request.param, **SOLVERS[solver], **options}
        if not options.pop("streamed", False):
            return fit(data, "y ~ a + b + g", **options)
        monkeypatch.setattr(parquet, "PARTITION_ROWS", 100)
        pl.DataFrame(data).write_parquet(tmp_path / "rows.parquet", row_group_size=100)
        return streamed(tmp_path, formula="y ~ a + b + g", **options)

    return run


@pytest.fixture
def same(solver, data):
    """Descent promises a tenth of a standard error from the optimum; the rest, rounding."""
    errors = column(fit(data, "y ~ a + b + g"), "std_error")

    def check(coefficients, predictions, reference):
        allowed = (0.2 if solver in DESCENT else 1e-8) * errors
        assert (np.abs(coefficients - column(reference)) <= allowed).all()
        assert_allclose(predictions, predict(reference, data).predictions, atol=allowed[0], rtol=0)

    return check


def test_row_order(data, fitted, same):
    order = np.random.default_rng(1).permutation(N)
    model = fitted({name: values[order] for name, values in data.items()})
    same(column(model), predict(model, data).predictions, fitted(data))


def test_units_of_the_features(data, fitted, same):
    scaled = data | {"a": data["a"] * 1e9, "b": data["b"] * 1e-7, "w": data["w"] * 1e4}
    model = fitted(scaled)
    same(column(model) * [1, 1e9, 1e-7, 1, 1], predict(model, scaled).predictions, fitted(data))


@pytest.mark.parametrize("solver", [s for s in SOLVERS if s != "elastic_net"])
def test_units_of_the_target(data, fitted, same, solver):
    # The lasso's alpha is in the target's units; the elastic net's two parts scale apart.
    options = {"alpha": SOLVERS[solver]["alpha"] * 1e-8} if solver == "lasso" else {}
    model = fitted(data | {"y": data["y"] * 1e-8}, **options)
    same(column(model) * 1e8, np.multiply(predict(model, data).predictions, 1e8), fitted(data))


def test_origin(data, fitted, same):
    moved = data | {"a": data["a"] + 1e5, "y": data["y"] - 1e4}
    model = fitted(moved)
    coefficients = column(model)
    coefficients[0] += 1e4 + 1e5 * coefficients[1]
    same(coefficients, np.add(predict(model, moved).predictions, 1e4), fitted(data))


@pytest.mark.parametrize("size", [1, 7, 128])
def test_block_size(data, fitted, same, size, monkeypatch):
    reference = fitted(data)
    monkeypatch.setattr(encoding, "block_rows", lambda _: size)
    model = fitted(data)
    same(column(model), predict(model, data).predictions, reference)


def test_the_same_request_gives_the_same_answer(data, fitted):
    first, second = (fitted(data, test_size=0.2, cv=3).summary for _ in range(2))
    assert first.coefficients == second.coefficients
    assert (first.test_metrics, first.cv_metrics) == (second.test_metrics, second.cv_metrics)
    assert fitted(data, test_size=0.2, seed=1).summary.test_metrics != first.test_metrics


def test_reloading_changes_no_bit(data, fitted):
    model = fitted(data)
    reloaded = storage.load(storage.dump(model))
    options = {"interval": "prediction", "explain": True}
    assert dict(predict(reloaded, data, **options)) == dict(predict(model, data, **options))
    assert reloaded.result() == model.result()


def test_contributions_add_up(data, fitted):
    answer = predict(fitted(data), data, explain=True)
    assert list(answer.contributions[0]) == ["Intercept", "a", "b", "g"]
    assert_allclose([sum(row.values()) for row in answer.contributions], answer.predictions)
