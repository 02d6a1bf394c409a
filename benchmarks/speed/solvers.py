"""The solvers, selection and the covariances through `/fit`, against peers that run in process."""

import warnings
from functools import partial

import numpy as np
import orjson
import statsmodels.api as sm
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import (
    ElasticNet,
    ElasticNetCV,
    LassoCV,
    LinearRegression,
    Ridge,
    RidgeCV,
    SGDRegressor,
)

from benchmarks.speed import services
from benchmarks.speed.measuring import as_frame, race, timed_rows

LAGS, COMPONENTS = 8, 5


def rows():
    with services.ours() as server, warnings.catch_warnings(action="ignore"):
        for section in (_tuned_wide, _tuned_ridge, _folds, _other_solvers, _selection, _errors):
            yield from section(server)


def _table(n_rows, n_features, n_effects, correlation=0.0):
    """Standardised, so that the peers need no scaler. Neighbouring features are correlated."""
    random = np.random.default_rng(5)
    x = random.normal(size=(n_rows, n_features))
    for j in range(1, n_features):
        x[:, j] = correlation * x[:, j - 1] + np.sqrt(1 - correlation**2) * x[:, j]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    effects = random.choice(n_features, n_effects, replace=False)
    return x, 3 + x[:, effects] @ random.normal(size=n_effects) + random.normal(size=n_rows)


def _as_json(server, x, y, **options):
    body = orjson.dumps({"X": x, "y": y, **options}, option=orjson.OPT_SERIALIZE_NUMPY)
    headers = {"Content-Type": "application/json"}
    return lambda: server.http.post("/fit", content=body, headers=headers).raise_for_status().json()


def _as_parquet(server, frame, **options):
    frame.write_parquet(path := server.folder / "rows.parquet", compression="uncompressed")
    fields = [word for name, value in options.items() for word in ("-F", f"{name}={value}")]
    form = ["-F", f"file=@{path}", "-F", "target=y", *fields]
    return lambda: services.curl(f"{server.url}/fit", *form)


def _column(answer, field="estimate"):
    return np.array([row[field] for row in answer["coefficients"]])


def _tuned_wide(server):
    """The folds and the grids differ, so the two choices of alpha are only near each other."""
    for solver, peer, ratio, n_effects, correlation in (
        ("lasso", LassoCV, 1.0, 20, 0.0),
        ("lasso", LassoCV, 1.0, 20, 0.9),
        ("lasso", LassoCV, 1.0, 200, 0.0),
        ("elastic_net", ElasticNetCV, 0.5, 20, 0.0),
        ("elastic_net", ElasticNetCV, 0.5, 20, 0.9),
    ):
        x, y = _table(500, 2000, n_effects, correlation)
        ours, theirs = _as_json(server, x, y, solver=solver), peer(cv=10)
        times = race({"Fitline": ours, peer.__name__: partial(theirs.fit, x, y)}, rounds=2)
        tuned = (answer := ours())["regularization"]
        same = ElasticNet(tuned["alpha"], l1_ratio=ratio, tol=1e-10, max_iter=10**6).fit(x, y)
        np.testing.assert_allclose(_column(answer)[1:], same.coef_, atol=1e-5)
        least = min(point["rmse"] for point in tuned["tuning"]["curve"])
        np.testing.assert_allclose(least**2, theirs.mse_path_.mean(axis=1).min(), rtol=0.2)
        features = "correlated" if correlation else "independent"
        work = f"Tuned `{solver}`, 500 × 2,000 {features}, {n_effects} true effects"
        yield from timed_rows(work, times, {peer.__name__: 2})


def _tuned_ridge(server):
    x, y = _table(5000, 50, 50)
    ours = _as_json(server, x, y, solver="ridge")
    tuned = (answer := ours())["regularization"]
    same = Ridge(tuned["alpha"] * len(y)).fit(x, y)
    np.testing.assert_allclose(_column(answer)[1:], same.coef_, rtol=1e-8)
    alphas = [point["value"] * len(y) for point in tuned["tuning"]["curve"]]
    runners = {
        "Fitline": ours,
        "RidgeCV": lambda: RidgeCV().fit(x, y),
        "RidgeCV, same penalties": lambda: RidgeCV(alphas).fit(x, y),
    }
    targets = {"RidgeCV": 1, "RidgeCV, same penalties": None}
    yield from timed_rows("Tuned `ridge`, 5,000 × 50", race(runners, 7), targets)


def _folds(server):
    x, y = _table(5000, 50, 25)
    for solver in ("ols", "ridge", "lasso", "pls"):
        runners = {cv: _as_json(server, x, y, solver=solver, cv=cv) for cv in (10, 100)}
        few, many = (run()["cv_metrics"]["rmse"] for run in runners.values())
        np.testing.assert_allclose(few, many, rtol=0.01)
        times, peer = race(runners, rounds=1), "ten times `cv=10`"
        times = {"Fitline": times[100], peer: 10 * times[10]}
        yield from timed_rows(f"`{solver}` with `cv=100`, 5,000 × 50", times, {peer: 1})


def _principal_components(x, y):
    components = PCA(COMPONENTS)
    return LinearRegression().fit(components.fit_transform(x), y).coef_ @ components.components_


def _other_solvers(server):
    def descent(x, y):
        return SGDRegressor(random_state=0).fit(x, y).coef_

    def partial_least_squares(x, y):
        return PLSRegression(COMPONENTS, scale=False).fit(x, y).coef_[0]

    few = {"n_components": COMPONENTS}
    for n_rows in (2000, 200_000):
        x, y = _table(n_rows, 20, 10, 0.5)
        # SGDRegressor stops well short of the minimum.
        for solver, options, name, peer, gap in (
            ("batch", {}, "SGDRegressor", descent, 0.1),
            ("sgd", {}, "SGDRegressor", descent, 0.1),
            ("minibatch", {}, "SGDRegressor", descent, 0.1),
            ("pcr", few, "scikit-learn", _principal_components, 1e-8),
            ("pls", few, "scikit-learn", partial_least_squares, 1e-8),
        ):
            ours = _as_parquet(server, as_frame(x, y), solver=solver, **options)
            np.testing.assert_allclose(_column(ours())[1:], peer(x, y), atol=gap)
            times = race({"Fitline": ours, name: partial(peer, x, y)}, rounds=3)
            yield from timed_rows(f"`{solver}`, {n_rows:,} × 20", times, {name: None})


def _backward(x, y):
    """The coefficients that are left when terms are dropped while AIC falls."""
    best = sm.OLS(y, sm.add_constant(x)).fit()
    while True:
        design = best.model.exog
        fits = (sm.OLS(y, np.delete(design, j, axis=1)).fit() for j in range(1, design.shape[1]))
        if (smaller := min(fits, key=lambda fit: fit.aic)).aic >= best.aic:
            return best.params
        best = smaller


def _selection(server):
    for n_rows in (2000, 20_000):
        x, y = _table(n_rows, 20, 10, 0.5)
        ours = _as_parquet(server, as_frame(x, y), select="aic")
        np.testing.assert_allclose(_column(ours()), _backward(x, y), rtol=1e-8)
        times = race({"Fitline": ours, "statsmodels": partial(_backward, x, y)}, rounds=1)
        yield from timed_rows(f"`select: aic`, {n_rows:,} × 20", times, {"statsmodels": None})


def _sandwich(x, y, kind, arguments):
    return sm.OLS(y, sm.add_constant(x)).fit(cov_type=kind, cov_kwds=arguments).bse


def _errors(server):
    for n_rows in (2000, 200_000):
        (x, y), groups = _table(n_rows, 20, 10, 0.5), np.arange(n_rows) % (n_rows // 40)
        for kind, options, arguments in (
            *((kind, {}, {}) for kind in ("hc0", "hc1", "hc2", "hc3")),
            ("hac", {"lags": LAGS}, {"maxlags": LAGS, "use_correction": True}),
            ("cluster", {"cluster": "g"}, {"groups": groups}),
        ):
            frame = as_frame(x, y).with_columns(g=groups) if kind == "cluster" else as_frame(x, y)
            ours = _as_parquet(server, frame, covariance=kind, **options)
            peer = partial(_sandwich, x, y, kind, arguments)
            np.testing.assert_allclose(_column(ours(), "std_error"), peer(), rtol=1e-8)
            times = race({"Fitline": ours, "statsmodels": peer}, rounds=3)
            work = f"`covariance: {kind}`, {n_rows:,} × 20"
            yield from timed_rows(work, times, {"statsmodels": None})
