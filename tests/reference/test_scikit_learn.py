"""The penalised solvers and cross-validation, against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import ElasticNet, LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fitline.design.splits import held_out
from fitline.engine.hashing import random_keys
from tests.support.fitting import codes, column, fit


def collinear(n, p, seed=0):
    generator = np.random.default_rng(seed)
    x = (generator.normal(size=(n, 1)) + 0.5 * generator.normal(size=(n, p))) * np.arange(1, p + 1)
    x += 5
    y = 4 + x[:, 0] - 0.5 * x[:, 2] + generator.normal(size=n)
    return x, y, {**{f"x{j}": x[:, j] for j in range(p)}, "y": y}


def dealt(n, k, seed=0):
    """The documented deal: rows in the order of their tickets go to the folds in turn."""
    folds = np.empty(n, dtype=int)
    folds[np.argsort(random_keys(np.arange(n), seed, "folds"))] = np.arange(n) % k
    return folds


@pytest.mark.parametrize(("solver", "ratio"), [("ridge", 0), ("lasso", 1), ("elastic_net", 0.3)])
@pytest.mark.parametrize("alpha", [0.02, 0.5])
@pytest.mark.parametrize("shape", [(80, 6), (20, 45)])
@pytest.mark.parametrize("variant", ["plain", "raw", "weighted", "through zero"])
def test_the_penalised_minimum(solver, ratio, alpha, shape, variant):
    x, y, data = collinear(*shape)
    intercept = variant != "through zero"
    w = np.linspace(0.5, 9, len(y)) if variant == "weighted" else np.ones(len(y))
    centre = np.average(x, axis=0, weights=w) * intercept
    scale = np.sqrt(np.average((x - centre) ** 2, axis=0, weights=w)) if variant != "raw" else 1.0
    peer = Ridge(alpha * w.sum(), fit_intercept=intercept, solver="svd")
    if ratio:
        peer = ElasticNet(alpha, l1_ratio=ratio, fit_intercept=intercept, tol=1e-14, max_iter=10**7)
    peer.fit(x / scale, y, sample_weight=w)
    options = {"l1_ratio": ratio} if solver == "elastic_net" else {}
    options |= {"standardize": variant != "raw", "fit_intercept": intercept, "weights": "w"}
    model = fit(data | {"w": w}, solver=solver, alpha=alpha, **options)
    expected = [*[peer.intercept_] * intercept, *(peer.coef_ / scale)]
    assert_allclose(column(model), expected, rtol=1e-6 if ratio else 1e-8, atol=1e-9)
    assert ((column(model) == 0) == (np.array(expected) == 0)).all()
    assert np.isnan(column(model, "std_error")).all()
    assert model.summary.metrics.aic is None
    assert "no_classical_inference" in codes(model)


def test_cv_metrics_are_those_of_refitting_each_fold():
    x, y, data = collinear(53, 4)
    predicted = cross_val_predict(LinearRegression(), x, y, cv=PredefinedSplit(dealt(53, 5, 7)))
    metrics = fit(data, cv=5, seed=7).summary.cv_metrics
    errors = y - predicted
    expected = [
        np.sqrt(np.mean(errors**2)),
        np.abs(errors).mean(),
        1 - np.mean(errors**2) / y.var(),
    ]
    assert_allclose([metrics.rmse, metrics.mae, metrics.r2], expected, rtol=1e-10)


def test_the_curve_scales_inside_each_fold():
    x, y, data = collinear(40, 8)
    chosen = fit(data, solver="lasso").summary.regularization
    for point in chosen.tuning.curve[::7]:
        lasso = ElasticNet(point.value, l1_ratio=1, tol=1e-13, max_iter=10**6)
        folds = PredefinedSplit(dealt(40, 10))
        predicted = cross_val_predict(make_pipeline(StandardScaler(), lasso), x, y, cv=folds)
        assert point.rmse == pytest.approx(np.sqrt(np.mean((y - predicted) ** 2)), rel=1e-6)
    assert chosen.alpha == min(chosen.tuning.curve, key=lambda point: point.rmse).value


def wide(n_effects, noise):
    generator = np.random.default_rng(3)
    x = generator.normal(size=(110, 160)) + np.arange(160)
    y = x[:, :n_effects].sum(axis=1) + noise * generator.normal(size=110)
    return x, y, {**{f"x{j}": x[:, j] for j in range(160)}, "y": y}


def held_out_rmse(model, x, y):
    folds = PredefinedSplit(dealt(len(y), 10))
    predicted = cross_val_predict(make_pipeline(StandardScaler(), model), x, y, cv=folds)
    return np.sqrt(np.mean((y - predicted.ravel()) ** 2))


@pytest.mark.parametrize(
    ("solver", "peer"),
    [
        ("lasso", lambda alpha: ElasticNet(alpha, l1_ratio=1, tol=1e-11, max_iter=10**6)),
        ("elastic_net", lambda alpha: ElasticNet(alpha, tol=1e-11, max_iter=10**6)),
        ("ridge", lambda alpha: Ridge(alpha * 99)),
        ("pls", lambda count: PLSRegression(int(count), scale=False)),
    ],
)
def test_the_curve_with_more_columns_than_rows(solver, peer):
    x, y, data = wide(25, 0.1)
    curve = fit(data, solver=solver).summary.regularization.tuning.curve
    assert len(curve) > 44  # far enough that the lasso has resumed its paths twice
    for point in curve[4:47:7]:
        assert point.rmse == pytest.approx(held_out_rmse(peer(point.value), x, y), rel=1e-6)


def test_a_wide_lasso_stops_once_its_error_has_clearly_risen():
    x, y, data = wide(3, 1.0)
    chosen = fit(data, solver="lasso").summary.regularization
    curve = chosen.tuning.curve
    assert len(curve) < 35
    for alpha in curve[-1].value * np.array([0.7, 0.3]):
        weaker = held_out_rmse(ElasticNet(alpha, l1_ratio=1, max_iter=10**5), x, y)
        assert weaker > min(point.rmse for point in curve)


def test_many_folds_are_joined_into_ten_for_tuning_inside_each():
    x, y, data = collinear(60, 4)
    cells, predicted = dealt(60, 20), np.empty(60)
    for fold in range(20):
        test, errors = cells == fold, []
        for count in range(1, 5):
            inner = PredefinedSplit(cells[~test] // 2)
            left_out = cross_val_predict(PLSRegression(count), x[~test], y[~test], cv=inner)
            errors.append(np.square(y[~test] - left_out).sum())
        best = PLSRegression(int(np.argmin(errors)) + 1).fit(x[~test], y[~test])
        predicted[test] = best.predict(x[test])
    ours = fit(data, solver="pls", cv=20).summary.cv_metrics.rmse
    assert ours == pytest.approx(np.sqrt(np.mean((y - predicted) ** 2)), rel=1e-8)


def test_cv_tunes_again_inside_each_fold():
    x, y, data = collinear(60, 6)
    cells, predicted = dealt(60, 10), np.empty(60)
    for fold in range(5):
        test = cells % 5 == fold
        grid = {"n_components": range(1, 7)}
        inner = PredefinedSplit(cells[~test])
        search = GridSearchCV(PLSRegression(), grid, cv=inner, scoring="neg_mean_squared_error")
        predicted[test] = search.fit(x[~test], y[~test]).predict(x[test])
    ours = fit(data, solver="pls", cv=5).summary.cv_metrics.rmse
    assert ours == pytest.approx(np.sqrt(np.mean((y - predicted) ** 2)), rel=1e-8)


def test_a_test_split_is_never_trained_on():
    x, y, data = collinear(50, 3)
    test = held_out(np.arange(50), 0.3, 4)
    peer = LinearRegression().fit(x[~test], y[~test])
    model = fit(data, test_size=0.3, seed=4)
    assert (model.summary.n_obs, model.summary.test_metrics.n_obs) == (35, 15)
    assert_allclose(column(model), [peer.intercept_, *peer.coef_], rtol=1e-10)
    assert model.summary.test_metrics.r2 == pytest.approx(peer.score(x[test], y[test]), rel=1e-10)


@pytest.mark.parametrize("solver", ["ridge", "lasso", "elastic_net", "pcr", "pls"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_tuning_reaches_a_good_fit_in_any_units_of_the_target(solver, unit):
    x, y, data = collinear(300, 5)
    best = LinearRegression().fit(x, y).score(x, y)
    assert fit(data | {"y": y * unit}, solver=solver).summary.metrics.r2 > best - 0.02


@pytest.mark.parametrize("solver", ["ridge", "lasso", "elastic_net"])
def test_no_penalty_is_least_squares(solver):
    x, y, data = collinear(80, 6)
    peer = LinearRegression().fit(x, y)
    ours = column(fit(data, solver=solver, alpha=0))
    assert_allclose(ours, [peer.intercept_, *peer.coef_], rtol=1e-8)
