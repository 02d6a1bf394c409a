"""An append may not take from a name what its callers get."""

import time
from dataclasses import replace

import pytest

from fitline.model import Model
from fitline.operations.append import append
from fitline.requests.abilities import losses
from tests.support.fitting import fit, linear_data, table
from tests.support.http import problem

ROWS = {name: values.tolist() for name, values in linear_data(p=2).items()}
ROWS["g"] = ["alone", *(f"g{row % 40}" for row in range(199))]


@pytest.mark.parametrize(
    "options",
    [{"covariance": "hc3"}, {"covariance": "hac"}, {"covariance": "cluster", "cluster": "g"}],
    ids=str,
)
@pytest.mark.parametrize("formula", ["y ~ x1", "y ~ x1 + C(g)", "y ~ 1"])
def test_robust_errors_and_their_intervals_are_lost(formula, options):
    model = fit(ROWS, formula, **options)
    lost = losses(model, append(model, table(ROWS)))
    assert lost[:2] == ["standard errors", "`interval: confidence`"]


@pytest.mark.parametrize(
    "options", [{}, {"solver": "ridge"}, {"solver": "sgd"}, {"cv": 3}], ids=str
)
def test_other_fits_lose_nothing(options):
    model = fit(ROWS, "y ~ x1 + x2", **options)
    assert losses(model, append(model, table(ROWS))) == []


def test_any_choice_of_predict_counts():
    model = fit(ROWS | {"y": [abs(y) + 1 for y in ROWS["y"]]}, "log(y) ~ x1")
    parts = dict(model) | {"equation": replace(model.equation, smearing=None)}
    assert losses(model, Model(**parts)) == ["`scale: original_mean`"]


def test_the_name_is_left_as_it_was_unless_the_loss_is_asked_for(server, http):
    name = f"robust-{time.time_ns()}"
    server.fit(data=ROWS, formula="y ~ x1", covariance="hc3", name=name)
    path = f"/models/{name}/append"
    refused = http.post(path, json={"data": ROWS})
    assert "`allow_loss: true`" in problem(refused, 409, "append_loses_answers")
    assert "`interval: confidence`" in refused.json()["lost"]
    request = {"model_id": name, "X": [0.5], "interval": "confidence"}
    assert http.post("/predict", json=request).json()["lower"] != [None]

    assert http.post(path, json={"data": ROWS, "allow_loss": True}).json()["version"] == 2
    assert http.post("/predict", json=request).json()["lower"] == [None]
    assert http.post(path, json={"data": ROWS}).json()["version"] == 3


def test_a_model_with_no_name_has_no_callers_to_fail(server, http):
    model_id = server.fit(data=ROWS, formula="y ~ x1", covariance="hc3")["model_id"]
    assert http.post(f"/models/{model_id}/append", json={"data": ROWS}).status_code == 201
