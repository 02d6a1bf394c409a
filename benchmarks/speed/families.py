"""A whole logistic fit, with its inference, beside peers that give only the coefficients."""

import numpy as np
from glum import GeneralizedLinearRegressor
from scipy import special
from sklearn.linear_model import LogisticRegression

from benchmarks.speed.measuring import race, timed_rows
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays


def rows():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(1_000_000, 20))
    chances = special.expit(x @ generator.normal(size=20) / 3 - 0.5)
    y = generator.binomial(1, chances).astype(float)

    def ours():
        summary = fit(Arrays(x, y), FitOptions(family="binomial")).summary
        return [row.estimate for row in summary.coefficients]

    def peer(model):
        model.fit(x, y)
        return np.append(model.intercept_, model.coef_)

    runners = {
        "Fitline": ours,
        "scikit-learn": lambda: peer(
            LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-8)
        ),
        "glum": lambda: peer(
            GeneralizedLinearRegressor(family="binomial", alpha=0, gradient_tol=1e-8)
        ),
    }
    for run in runners.values():
        np.testing.assert_allclose(run(), ours(), atol=1e-6)
    targets = {"scikit-learn": 2, "glum": 2}
    yield from timed_rows("Logistic, 1,000,000 × 20", race(runners, rounds=7), targets)
