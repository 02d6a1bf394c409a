"""The service that a user would write in an afternoon, and a route that does nothing."""

from uuid import uuid4

import numpy as np
import pandas as pd
import statsmodels.api as sm
from fastapi import FastAPI, Form, UploadFile
from pydantic import BaseModel
from sklearn.linear_model import LinearRegression

app = FastAPI()
models = {}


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


# On the event loop, since a thread hop would only make the peer slower.
@app.post("/predict")
async def predict(body: PredictBody):
    result, plain = models[body.model_id]
    x = np.array(body.X)
    if body.interval is None:
        return {"predictions": plain.predict(x).tolist()}
    frame = result.get_prediction(sm.add_constant(x, has_constant="add")).summary_frame()
    columns = {"predictions": "mean", "lower": "obs_ci_lower", "upper": "obs_ci_upper"}
    return {field: frame[column].tolist() for field, column in columns.items()}


@app.post("/fit")
def fit(body: FitBody):
    return fitted(np.array(body.X), np.array(body.y))


@app.post("/fit/file")
def fit_file(file: UploadFile, target: str = Form()):
    frame = pd.read_csv(file.file)
    return fitted(frame.drop(columns=target).to_numpy(), frame[target].to_numpy())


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
