"""Every pass gives the same result however its rows are cut into blocks and partitions."""

from itertools import pairwise

import numpy as np
import pytest

from fitline.design import encoding, spec
from fitline.engine import products, shifted
from fitline.engine.blocks import run_pass
from fitline.engine.solvers import refinement
from tests.support.fitting import everything, fit, predict

N = 7000


@pytest.fixture(scope="module")
def data():
    generator = np.random.default_rng(0)
    x, noise = generator.normal(size=(2, N))
    shop = generator.integers(0, 45, N)
    y = np.exp(0.3 * x - 0.05 * x**2 + shop / 50 + 0.2 * noise)
    return {"x": x, "shop": shop, "firm": np.arange(N) // 100, "w": 1 + shop % 3, "y": y}


def numbers(value):
    """Every leaf of a nested answer."""
    if isinstance(value, dict):
        return [leaf for part in value.values() for leaf in numbers(part)]
    if isinstance(value, list | tuple | np.ndarray):
        return [leaf for part in value for leaf in numbers(part)]
    return [value]


def answers(model, data):
    predicted = predict(model, data, interval="prediction", scale="original_mean")
    return numbers([everything(model), predicted.predictions, predicted.upper])


def assert_alike(found, expected):
    words = [[leaf for leaf in side if not isinstance(leaf, float)] for side in (found, expected)]
    floats = [[leaf for leaf in side if isinstance(leaf, float)] for side in (found, expected)]
    assert words[0] == words[1]
    np.testing.assert_allclose(*floats, rtol=1e-8, atol=1e-10)


def in_uneven_partitions(self, start):
    blocks = list(self.blocks())
    cuts = [0, 0, 1, 2, 2, 9, len(blocks)]
    first, *rest = (run_pass(start, blocks[a:b]) for a, b in pairwise(cuts))
    for later in rest:
        first.merge(later)
    return first


OPTIONS = [
    {"covariance": "hc3", "weights": "w", "cv": 3},
    {"covariance": "hac", "lags": 400},
    {"covariance": "cluster", "cluster": "firm", "test_size": 0.1},
]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("formula", ["log(y) ~ poly(x, 2)", "log(y) ~ x + C(shop)"])
def test_partitions_merge_exactly(data, formula, options, monkeypatch):
    expected = answers(fit(data, formula, **options), data)
    monkeypatch.setattr(encoding, "block_rows", lambda _: 300)
    monkeypatch.setattr(encoding.Encoded, "run", in_uneven_partitions)
    assert_alike(answers(fit(data, formula, **options), data), expected)


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("formula", ["log(y) ~ poly(x, 2)", "log(y) ~ x + C(shop)"])
def test_tiles_add_up_exactly(data, formula, options, monkeypatch):
    expected = answers(fit(data, formula, **options), data)
    monkeypatch.setattr(products, "RUN", 24)
    monkeypatch.setattr(shifted, "tile_rows", lambda _: 130)
    monkeypatch.setattr(refinement, "_TILE_CELLS", 0)
    assert_alike(answers(fit(data, formula, **options), data), expected)


@pytest.mark.parametrize("options", [*OPTIONS, {"select": "bic"}, {"fit_intercept": False}])
def test_a_category_as_codes_equals_its_indicators(data, options, monkeypatch):
    formula = "log(y) ~ x + C(shop) + C(w):x"
    coded = fit(data, formula, **options)
    assert coded.design.coded_terms
    found = answers(coded, data)
    monkeypatch.setattr(spec, "_MANY_LEVELS", 1000)
    expanded = fit(data, formula, **options)
    assert not expanded.design.coded_terms
    assert_alike(found, answers(expanded, data))


@pytest.mark.parametrize("covariance", ["classical", "hc1"])
@pytest.mark.parametrize("formula", ["log(y) ~ poly(x, 9) + exp(x):w", "y ~ I(w^x) + C(shop)"])
def test_a_row_alone_gets_the_same_bits_as_in_a_batch(data, formula, covariance):
    model = fit(data, formula, covariance=covariance)
    options = {"interval": "prediction", "scale": "original"}
    batch = predict(model, data, **options)
    for row in range(0, N, 97):
        alone = predict(model, [{k: v[row].item() for k, v in data.items()}], **options)
        assert alone.predictions + alone.lower == [batch.predictions[row], batch.lower[row]]
