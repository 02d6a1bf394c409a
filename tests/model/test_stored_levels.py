"""A stored model with a many-level category: its size, its damage, and its earlier form."""

import msgpack
import numpy as np
import pytest

from fitline.design import spec
from fitline.engine.bordered import Bordered
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from tests.support.fitting import column, fit, predict, table


def with_levels(n_levels):
    """Synthetic. `size` is a fact about a level, and most rows have one level of `h`."""
    generator, at = np.random.default_rng(0), np.arange(8 * n_levels)
    g, x = at % n_levels, generator.normal(size=len(at))
    h = np.where(at < 99, at // 3, 7)
    y = x + np.sin(g) + generator.normal(size=len(at))
    return {
        "x": x,
        "size": np.cos(g),
        "g": g,
        "h": h,
        "y": y,
        "count": generator.poisson(9 + 0 * x),
    }


ROWS = with_levels(40)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + C(g)", {}),
        ("y ~ size + C(g)", {}),
        ("y ~ 0 + C(g) + x", {}),
        ("count ~ x + C(g)", {"family": "poisson"}),
    ],
)
def test_it_takes_under_200_bytes_a_level_before_and_after_an_append(formula, options):
    rows = with_levels(1500)
    models = [fit(rows, formula, keep_sample=False, **options)]
    if not options:
        models.append(append(models[0], table(rows | {"g": rows["g"] - 5})))
    for model in models:
        stored = storage.dump(model)
        assert len(stored) < 200 * 1500
        asked = {"interval": "confidence"}
        assert predict(storage.load(stored), ROWS, **asked) == predict(model, ROWS, **asked)


@pytest.mark.parametrize(
    "options",
    [{}, {"covariance": "hc1"}, {"solver": "ridge", "alpha": 0.1}, {"fit_intercept": False}],
    ids=str,
)
@pytest.mark.parametrize("formula", ["y ~ x + C(g) + C(h)", "y ~ size + C(g) + C(h)"])
def test_one_stored_with_dense_and_shifted_indicators_answers_the_same(
    formula, options, monkeypatch
):
    """That is how earlier releases held any category but the largest."""
    asked = {"interval": "prediction", "unseen": "average"}
    new = ROWS | {"h": ROWS["h"] + 1}
    with monkeypatch.context() as patch:
        patch.setattr(spec, "_MANY_LEVELS", 10**6)
        earlier = fit(ROWS, formula, **options)
        assert earlier.state.shift[earlier.design.column_names.index("h[7]")] == 1
        stored, expected = storage.dump(earlier), predict(earlier, new, **asked)
        grown = append(earlier, table(ROWS)) if "covariance" not in options else None
    model = storage.load(stored)
    assert model.design.coded_terms == [1, 2]
    assert model.result() == earlier.result()
    found = predict(model, new, **asked)
    assert found.warnings == expected.warnings
    for name in ("predictions", "upper"):
        pair = (np.array(getattr(one, name), dtype=float) for one in (found, expected))
        np.testing.assert_allclose(*pair, rtol=1e-10)
    if grown:
        again = append(model, table(ROWS))
        assert isinstance(again.state.r, Bordered)
        np.testing.assert_allclose(column(again), column(grown), rtol=1e-9)


def packed(values):
    values = np.array(values, dtype="<f8")
    bits = np.packbits(values != 0).tobytes()
    return {"shape": values.shape, "nonzero": bits, "values": values[values != 0].tobytes()}


@pytest.mark.parametrize(
    ("part", "value"),
    [
        ("rows", np.arange(39)[::-1]),
        ("rows", np.arange(39) + 1e9),
        ("columns", np.arange(39) + 1),
        ("columns", np.full(39, 2)),
        ("columns", np.full(39, np.nan)),
        ("diagonal", np.ones(38)),
        ("diagonal", np.zeros(39)),
        ("diagonal", np.full(39, np.nan)),
        ("diagonal", np.ones((39, 1))),
        ("border", np.ones((42, 3))),
        ("border", np.ones((10, 3))),
        ("border", np.ones(42)),
        ("border", None),
    ],
)
def test_a_damaged_diagonal_is_refused(part, value):
    document = msgpack.unpackb(storage.dump(fit(ROWS, "y ~ x + C(g)")))
    document["state"]["r"][part] = value if value is None else packed(value)
    with pytest.raises(InvalidError, match="not a whole Fitline model"):
        storage.load(msgpack.packb(document))
