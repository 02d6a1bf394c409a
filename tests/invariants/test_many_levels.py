"""Many-level categories as codes give what their indicators give, in far less room."""

import numpy as np
import pytest

from fitline.contract.options import PredictOptions
from fitline.design import encoding, spec
from fitline.engine import elimination
from fitline.engine.bordered import Bordered
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from tests.support.fitting import column, fit, predict, table

N = 900


def named(prefix, codes):
    return np.array([f"{prefix}{code:04}" for code in codes])


def panel(n=N, seed=0):
    """Synthetic. `region` holds whole shops, `island` and `shop` fall into two sets that never
    meet, `size` is a fact about a shop, and `rare` has levels of one row."""
    generator = np.random.default_rng(seed)
    shop, week, brand = (generator.integers(count, size=n) for count in (70, 40, 34))
    x, z = generator.normal(size=(2, n))
    start = 1.7e9 + generator.uniform(0, 1e5, n)
    duration = generator.uniform(1, 100, n)
    effects = generator.normal(size=(3, 70))
    y = x + effects[0, shop] + effects[1, week] + effects[2, brand] + generator.normal(size=n)
    return {
        "y": y,
        "positive": np.exp(y / 4),
        "x": x,
        "z": z,
        "w": generator.lognormal(size=n),
        "uneven": np.where((shop == 0) | (week == 0), 1e-7, 1.0),
        "year": generator.integers(2000, 2012, n) * 1.0,
        "size": generator.lognormal(size=70)[shop],
        "start": start,
        "end": start + duration,
        "duration": duration,
        "shop": named("s", shop),
        "week": named("w", week),
        "brand": named("b", brand),
        "region": named("r", generator.permutation(70)[shop] // 2),
        "island": named("i", week % 20 + 20 * (shop % 2)),
        "age": named("a", shop % 36 + week),
        "cohort": named("c", shop % 36),
        "rare": named("n", np.where(np.arange(n) < 12, np.arange(n), 12 + week)),
        "kind": named("k", brand % 3),
    }


DATA = panel()
ALIASED = [
    "y ~ size + x + shop",
    "y ~ shop + x + size",
    "y ~ region + shop + x",
    "y ~ shop + region + x",
    "y ~ island + size + shop + week",
    "y ~ cohort + week + age",
    "y ~ 0 + size + region + shop",
    "y ~ start + end + shop + duration",
    "y ~ rare*x",
    "y ~ week*kind + size:shop",
]
FORMULAS = [
    "y ~ x + shop",
    "y ~ week + x + shop + brand + start",
    "y ~ 0 + week + shop + x",
    "y ~ shop*x + week",
    "y ~ year*shop",
    "y ~ shop + week*year",
    "y ~ x:shop",
    "y ~ week + poly(x, 2):week",
    *ALIASED,
]


def answers(model, intervals=True):
    new = {name: values[:60].copy() for name, values in DATA.items()}
    new["shop"][:10], new["week"][5:15] = "new", "new"
    predicted = predict(
        model,
        new,
        unseen="average",
        **{"interval": "confidence", "interval_method": "classical"} if intervals else {},
    )
    values, sample = model.diagnostics, model.sample
    return {
        "estimates": column(model),
        "errors": column(model, "std_error"),
        "standardized": column(model, "standardized"),
        "aliased": model.equation.unestimated,
        "predictions": [predicted.predictions, predicted.upper or predicted.predictions],
        "fit": [model.equation.influence.rss, model.statistics.f_statistic, model.statistics.ess],
        "vif": values.vif,
        "anova": [] if values.anova is None else values.anova[:, :3],
        "condition": [values.condition_number],
        "tests": values.tests[:, 0],
        "leverage": sample.leverage if sample else [],
        "cv": [model.cv_scores.rss] if model.cv_scores else [],
    }


def assert_alike(found, expected, skip=(), rtol=1e-8):
    for name in expected.keys() - set(skip):
        pair = (np.array(one[name], dtype=float) for one in (found, expected))
        np.testing.assert_allclose(*pair, rtol=rtol, atol=1e-9, err_msg=name)


def written_out(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(spec, "_MANY_LEVELS", 10**6)
        model = fit(*arguments, **options)
        assert not model.design.coded_terms
        return answers(model, "solver" not in options)


@pytest.fixture
def never_dense(monkeypatch):
    """The route that is always right, and cubic in the levels, fails."""

    def refuse(r):
        assert isinstance(r, np.ndarray), "a bordered factor was written out"
        return r

    for module in ("factor", "summary", "triangles"):
        monkeypatch.setattr(f"fitline.engine.{module}.in_order", refuse)


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}], ids=["plain", "weighted"])
@pytest.mark.parametrize("formula", FORMULAS)
def test_codes_equal_indicators(formula, weights, monkeypatch, never_dense):
    model = fit(DATA, formula, **weights)
    assert isinstance(model.state.r, Bordered)
    assert bool(model.equation.unestimated) == (formula in ALIASED)
    expected = written_out(monkeypatch, DATA, formula, **weights)
    assert_alike(answers(storage.load(storage.dump(model))), expected)


@pytest.mark.parametrize("formula", FORMULAS)
def test_short_blocks_change_nothing(formula, monkeypatch):
    """Each lacks levels, and has dependencies that the whole has not."""
    expected = answers(fit(DATA, formula, weights="w"))
    monkeypatch.setattr(encoding, "block_rows", lambda _: 130)
    monkeypatch.setattr(elimination, "TALL", 50)
    monkeypatch.setattr(elimination, "_WRITTEN_CELLS", 200)
    assert_alike(answers(fit(DATA, formula, weights="w")), expected)


@pytest.mark.parametrize(
    "options",
    [
        {"covariance": "hc3"},
        {"covariance": "cluster", "cluster": "age"},
        {"covariance": "hac", "lags": 2},
        {"cv": 3},
        {"select": "bic"},
        {"weights": "uneven"},
        {"solver": "ridge"},
        {"solver": "lasso", "alpha": 0.02},
    ],
    ids=str,
)
@pytest.mark.parametrize("formula", ["y ~ x + z + rare + shop + brand", "y ~ week*x + shop"])
def test_options_give_what_they_give_on_indicators(formula, options, monkeypatch):
    found = answers(fit(DATA, formula, **options), "solver" not in options)
    assert_alike(found, written_out(monkeypatch, DATA, formula, **options), rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("positive ~ x + shop + week", {"family": "gamma"}),
        ("positive ~ size + shop + region", {"family": "gamma", "covariance": "hc1"}),
        ("y ~ s(x) + shop + s(C(week)) + brand", {}),
        ("y ~ x + week + brand", {"solver": "robust"}),
        ("y ~ x + shop + week", {"by": ["kind"]}),
        ("y ~ x + shop + week", {"covariance": "cluster", "cluster": ["age", "brand"]}),
    ],
    ids=str,
)
def test_other_estimators_give_what_they_give_on_indicators(formula, options, monkeypatch):
    model = storage.load(storage.dump(fit(DATA, formula, **options)))
    found = answers(model, "solver" not in options)
    assert_alike(found, written_out(monkeypatch, DATA, formula, **options), rtol=1e-6)


def test_a_long_chain_of_nearly_nested_levels_keeps_its_digits(monkeypatch, never_dense):
    """One row links each level to the next, and there are rows enough for a Gram matrix."""
    at = np.arange(6000)
    x, noise = np.random.default_rng(0).normal(size=(2, len(at)))
    linked = np.minimum(at // 100 + (at % 100 == 0), 59)
    rows = {"y": x + noise, "x": x, "a": named("a", at // 50), "b": named("b", linked)}
    model = fit(rows, "y ~ a + x + b")
    monkeypatch.setattr(spec, "_MANY_LEVELS", 10**6)
    expected = fit(rows, "y ~ a + x + b")
    for field in ("estimate", "std_error"):
        np.testing.assert_allclose(column(model, field), column(expected, field), 1e-10, 1e-13)
    np.testing.assert_allclose(model.sample.leverage.max(), 1, rtol=1e-11)


@pytest.mark.parametrize(
    "formula", ["y ~ x + shop + week", "y ~ shop*x", "y ~ x + x:shop", "y ~ size + shop + region"]
)
@pytest.mark.parametrize(
    "first",
    [DATA["shop"] > "s0004", DATA["shop"] < "s0035", DATA["shop"] > "s0050", DATA["z"] > -1],
    ids=["new baseline", "outgrows another", "becomes coded", "same levels"],
)
def test_an_append_equals_one_fit(formula, first, never_dense):
    earlier, later = ({k: v[rows] for k, v in DATA.items()} for rows in (first, ~first))
    model = append(fit(earlier, formula), table(later))
    assert isinstance(model.state.r, Bordered)
    found = answers(storage.load(storage.dump(model)))
    assert_alike(found, answers(fit(DATA, formula)), skip=["tests", "leverage"])


@pytest.mark.parametrize("formula", ["y ~ x + shop + week + brand", "y ~ shop*x + week"])
def test_a_row_alone_gets_the_same_bits_as_in_a_batch(formula):

    model, options = fit(DATA, formula), {"interval": "prediction"}
    batch = predict(model, DATA, **options)
    for row in range(0, N, 41):
        cells = {name: values[row].item() for name, values in DATA.items()}
        alone = predict_one(model, cells, PredictOptions(**options))
        assert (*alone.predictions, *alone.upper) == (batch.predictions[row], batch.upper[row])
