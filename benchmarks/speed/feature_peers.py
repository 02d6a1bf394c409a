"""The peers of `features.py`, as a service that takes Fitline's requests and mimics its answers."""

import pickle
from functools import cache

import numpy as np
import orjson
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fastapi import FastAPI, Request, Response
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer
from statsmodels.stats import diagnostic, outliers_influence, stattools

app = FastAPI()
FAMILIES = {
    "binomial": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
}
# Fitline's terms in patsy's spelling, which glum reads too.
SPELLINGS = {
    "poly(age, 3)": "age + I(age**2) + I(age**3)",
    "ns(age, 4)": "cr(age, df=4, constraints='center')",
    "~ s(age)": "~ cr(age, df=9, constraints='center')",
    " | ": " + ",
    "month(day)": "C(month)",
    "weekday(day)": "C(weekday)",
    "year(day)": "year",
}
models, tables = {}, {}


@app.get("/health")
async def health():
    return {}


@app.post("/{peer}")
async def answer(peer: str, request: Request):
    rows = None
    if request.headers["content-type"].startswith("multipart"):
        asked = dict(await request.form())
        rows = pd.read_csv(asked.pop("file").file)
    elif "data" in (asked := orjson.loads(await request.body())):
        rows = pd.DataFrame(asked.pop("data"))
    if rows is not None and "day" in rows:
        day = pd.to_datetime(rows["day"]).dt
        rows = rows.assign(year=day.year, month=day.month, weekday=day.weekday)
    found = globals()[peer](rows, **asked)
    if request.headers["accept"] == "text/csv":
        return Response(pd.DataFrame(found).to_csv(index=False))
    return Response(orjson.dumps(found, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY))


def spelt(formula, by=None):
    for ours, theirs in SPELLINGS.items():
        formula = formula.replace(ours, theirs)
    return formula.replace("~", f"~ {by} * (") + ")" if by else formula


def target_of(rows, formula):
    return rows[formula.split()[0]].to_numpy()


def fit_statsmodels(rows, formula, family=None, by=None, name=None):
    if family:
        result = smf.glm(spelt(formula), rows, family=FAMILIES[family]).fit()
    else:
        result = smf.ols(spelt(formula, by), rows).fit()
    if name:
        models[name], tables[name] = result, rows
    figures = {"deviance": result.deviance} if family else {"rss": result.ssr}
    return {"errors": result.bse.to_numpy(), "metrics": figures}


def fit_glum(rows, formula, family="normal", solver=None, alpha=None, by=None, name=None):
    options = {"formula": spelt(formula, by), "family": family, "drop_first": True}
    if solver:
        options |= {"l1_ratio": float(solver == "lasso"), "scale_predictors": True}
    if solver and not alpha:
        model = GeneralizedLinearRegressorCV(cv=10, **options).fit(rows)
    else:
        model = GeneralizedLinearRegressor(alpha=float(alpha or 0), **options).fit(rows)
    if name:
        models[f"{name} by glum"] = model
    loss = model.family_instance.deviance(target_of(rows, formula) * 1.0, model.predict(rows))
    return {"metrics": {"deviance": loss, "rss": loss}}


def fit_splines(rows, formula):
    curves = SplineTransformer(n_knots=10, knots="quantile"), ["age", "income", "score"]
    model = make_pipeline(
        make_column_transformer(curves, (OneHotEncoder(), ["region"]), sparse_threshold=0),
        RidgeCV(np.logspace(-3, 3, 13)),
    )
    y = target_of(rows, formula)
    return {"metrics": {"rss": np.square(y - model.fit(rows, y).predict(rows)).sum()}}


def fit_boosting(rows, target, auto, test_size):
    y = rows.pop(target)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    rows, held, y, truth = train_test_split(rows, y, test_size=float(test_size), random_state=0)
    model = HistGradientBoostingRegressor(early_stopping=True, random_state=0).fit(rows, y)
    return {"test_metrics": {"rmse": metrics.root_mean_squared_error(truth, model.predict(held))}}


def predict(rows, model_id, interval=None, interval_method=None):
    result = models[model_id]
    if interval is None:
        return {"predictions": result.predict(rows).to_numpy()}
    if interval_method == "calibrated":  # Conformal, of one width.
        middle, margin = result.predict(rows).to_numpy(), _margin(model_id)
        return {"predictions": middle, "lower": middle - margin, "upper": middle + margin}
    found = result.get_prediction(rows)
    lower, upper = found.conf_int(**{"obs": True} if interval == "prediction" else {}).T.copy()
    return {"predictions": found.predicted_mean, "lower": lower, "upper": upper}


@cache
def _margin(model_id):
    return np.quantile(np.abs(models[model_id].resid), 0.95)


def predict_glum(rows, model_id):
    return {"predictions": models[f"{model_id} by glum"].predict(rows)}


def score(rows, model_id):
    result = models[model_id]
    y, predicted = rows[result.model.endog_names], result.predict(rows)
    chosen = {"mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    if hasattr(result, "family"):
        chosen |= {"auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}
    return {name: metric(y, predicted) for name, metric in chosen.items()}


def diagnose_rows(rows, model_id):
    """From the stored fit, since these are its training rows."""
    influence = (result := models[model_id]).get_influence()
    return {
        "fitted": result.fittedvalues.to_numpy(),
        "residual": result.resid.to_numpy(),
        "leverage": influence.hat_matrix_diag,
        "studentized_residual": np.asarray(influence.resid_studentized_internal),
        "cooks_distance": np.asarray(influence.cooks_distance[0]),
    }


def diagnose(_, model_id):
    x, errors = (result := models[model_id]).model.exog, result.resid
    vifs = np.diag(np.linalg.inv(np.corrcoef(x[:, 1:].T))).tolist()
    tests = {
        "durbin_watson": stattools.durbin_watson(errors),
        "jarque_bera": stattools.jarque_bera(errors),
        "breusch_pagan": diagnostic.het_breuschpagan(errors, x),
        "reset": outliers_influence.reset_ramsey(result, 3).pvalue.item(),
    }
    return {"vif": vifs, "residuals": tests, "anova": sm.stats.anova_lm(result, typ=2).to_json()}


def effects(rows, model_id, variable):
    """At the training rows, which these are."""
    names, found = (result := models[model_id]).model.exog_names, result.get_margeff()
    return {"slopes": [{"std_error": found.margeff_se[names.index(variable) - 1]}]}


def compare(_, model_ids):
    results = [models[name] for name in model_ids]
    table = sm.stats.anova_lm(*results)
    return {"aic": [one.aic for one in results], "f_tests": [{"f_statistic": table["F"][1]}]}


def append(rows, model_id):
    return fit_statsmodels(pd.concat([tables[model_id], rows]), models[model_id].model.formula)


def move(_, model_id):
    """A pickle, which is not safe to take from a caller."""
    model = pickle.loads(pickle.dumps(models[f"{model_id} by glum"]))
    return {"coefficients": [{"estimate": model.intercept_}]}


def infer(_, model_id, inputs):
    x, theta = np.reshape(inputs[0]["data"], inputs[0]["shape"]), models[model_id].params.to_numpy()
    return {"outputs": [{"data": theta[0] + x @ theta[1:]}]}
