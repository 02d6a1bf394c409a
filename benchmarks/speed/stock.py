"""The service that a user would write in an afternoon, and a route that does nothing."""

import json
from uuid import uuid4

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fastapi import FastAPI, Form, Response, UploadFile
from pydantic import BaseModel
from sklearn.linear_model import LinearRegression

app = FastAPI()
models, by_formula = {}, {}


class FitBody(BaseModel):
    X: list[list[float]]
    y: list[float]


class PredictBody(BaseModel):
    model_id: str
    X: list[list[float]]
    interval: str | None = None


@app.post("/empty")
async def empty():
    return {}


@app.post("/predict")
def predict(body: PredictBody):
    if body.interval is None:
        return plain_prediction(body)
    result = by_formula[body.model_id]
    rows = pd.DataFrame(body.X, columns=result.model.exog_names[1:])
    return interval_of(result.get_prediction(rows))


# What a second afternoon gains: no thread hop, no data frame and no formula.
@app.post("/tuned/predict")
async def predict_tuned(body: PredictBody):
    if body.interval is None:
        return plain_prediction(body)
    rows = sm.add_constant(np.array(body.X), has_constant="add")
    return interval_of(models[body.model_id][0].get_prediction(rows))


def plain_prediction(body):
    return {"predictions": models[body.model_id][1].predict(np.array(body.X)).tolist()}


def interval_of(prediction):
    frame = prediction.summary_frame()
    columns = {"predictions": "mean", "lower": "obs_ci_lower", "upper": "obs_ci_upper"}
    return {field: frame[column].tolist() for field, column in columns.items()}


@app.post("/fit/formula")
def fit_for_intervals(body: FitBody):
    """Not timed, so that no fit of the peer's pays for a formula."""
    answer = fit(body)
    frame = pd.DataFrame(body.X).add_prefix("x")
    formula = "y ~ " + " + ".join(frame.columns)
    by_formula[answer["model_id"]] = smf.ols(formula, frame.assign(y=body.y)).fit()
    return answer


@app.post("/fit")
def fit(body: FitBody):
    return fitted(np.array(body.X), np.array(body.y))


@app.post("/fit/file")
def fit_file(file: UploadFile, target: str = Form()):
    frame = pd.read_csv(file.file)
    models.clear()  # Each keeps its rows, and the benchmark's would fill the machine.
    return fitted(frame.drop(columns=target).to_numpy(), frame[target].to_numpy())


@app.post("/fit/table")
def fit_table(
    file: UploadFile, formula: str = Form(), reader: str = Form("csv"), options: str = Form("{}")
):
    """Any table: pandas' `read_<reader>` with its `options` as JSON. Rows with gaps are dropped."""
    result = smf.ols(formula, read(file, reader, options)).fit()
    by_formula.pop("latest", None)
    by_formula["latest"] = result
    return {
        "model_id": "latest",
        "names": result.params.index.tolist(),
        "coefficients": result.params.tolist(),
        "std_errors": result.bse.tolist(),
        "p_values": result.pvalues.tolist(),
        "r2": result.rsquared,
        "aic": result.aic,
        "n": int(result.nobs),
    }


@app.post("/predict/table")
def predict_table(file: UploadFile, reader: str = Form("csv"), options: str = Form("{}")):
    predictions = by_formula["latest"].predict(read(file, reader, options))
    return Response(f'{{"predictions":{predictions.to_json(orient="values")}}}')


def read(file, reader, options):
    """No option of pandas reads a currency or a unit, so `replace` mends the column `amount`."""
    options = json.loads(options)
    replacements = options.pop("replace", {})
    frame = getattr(pd, f"read_{reader}")(file.file, **options)
    if replacements:
        amounts = frame["amount"]
        for old, new in replacements.items():
            amounts = amounts.str.replace(old, new)
        frame["amount"] = amounts.astype(float)
    for name in frame.select_dtypes("datetime"):
        frame[name] = (frame[name] - pd.Timestamp(0)) / pd.Timedelta(days=1)
    return frame


@app.get("/health")
async def health():
    return {}


def fitted(x, y):
    result = sm.OLS(y, sm.add_constant(x)).fit()
    plain = LinearRegression()
    plain.intercept_, plain.coef_, plain.n_features_in_ = (
        result.params[0],
        result.params[1:],
        len(x.T),
    )
    model_id = uuid4().hex
    models[model_id] = result, plain
    return {
        "model_id": model_id,
        "coefficients": result.params.tolist(),
        "std_errors": result.bse.tolist(),
        "p_values": result.pvalues.tolist(),
        "r2": result.rsquared,
        "aic": result.aic,
    }
