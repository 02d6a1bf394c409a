"""Each peer's least squares coefficients, the intercept first, by its default method."""

import warnings

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (adds `least_squares` to expressions)
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression


def _with_intercept_first(model, intercept: bool) -> np.ndarray:
    return np.r_[[model.intercept_] * intercept, model.coef_]


def scikit_learn(x, y, intercept=True):
    return _with_intercept_first(LinearRegression(fit_intercept=intercept).fit(x, y), intercept)


def glum(x, y, intercept=True):
    with warnings.catch_warnings(action="ignore"):
        model = GeneralizedLinearRegressor(family="normal", alpha=0, fit_intercept=intercept)
        return _with_intercept_first(model.fit(x, y), intercept)


def polars_least_squares(frame: pl.DataFrame, intercept=True):
    features = map(pl.col, frame.columns[:-1])
    fit = pl.col("y").least_squares.ols(*features, add_intercept=intercept, mode="coefficients")
    return np.roll(list(frame.select(fit).item().values()), int(intercept))


def statsmodels(x, y, intercept=True):
    """With standard errors, which it computes on request."""
    with warnings.catch_warnings(action="ignore"):
        result = sm.OLS(y, sm.add_constant(x) if intercept else x).fit()
        return np.array([result.params, result.bse])[0]
