"""POST /models/{model_id}/append. Races between replicas are in tests/service."""

import time

import numpy as np
import pytest

from fitline.report.plots import KINDS
from tests.support.http import INTERCEPT, LINE, SLOPE, problem
from tests.support.jobs import ended, submit

FIRST = {"X": LINE["X"][:4], "y": LINE["y"][:4]}
REST = {"X": [5, 6], "y": [4, 6]}


def estimates(answer):
    return [row["estimate"] for row in answer["coefficients"]]


@pytest.fixture
def name(server):
    return server.fit(**FIRST, name=f"grown-{time.time_ns()}")["name"]


@pytest.mark.parametrize(
    "rows",
    [
        {"json": REST},
        {"json": {"data": [{"y": 4, "x1": 5}, {"y": 6, "x1": 6}]}},
        {
            "files": {"file": b"y;x1\n4,000;5\n6,000;6\nNA;7\n"},
            "data": {"decimal": ","},
        },
    ],
    ids=["arrays", "table", "file"],
)
def test_rows_come_in_every_way(server, http, rows):
    old = server.fit(**FIRST)
    response = http.post(f"/models/{old['model_id']}/append", **rows)
    assert response.status_code == 201, response.text
    new = response.json()
    assert estimates(new) == pytest.approx([INTERCEPT, SLOPE], rel=1e-12)
    assert (new["n_obs"], new["name"], new["metrics"]["mae"]) == (6, None, None)
    assert http.get(response.headers["location"]).json() == new
    assert http.get(f"/models/{old['model_id']}").json() == old


def test_a_pinned_reference_must_be_the_newest(http, name):
    first = http.put(f"/models/{name}/aliases/live", json={"version": 1}).json()["model_id"]
    assert http.post(f"/models/{name}@live/append", json=REST).json()["version"] == 2
    for stale in (first, f"{name}@1", f"{name}@live"):
        detail = problem(http.post(f"/models/{stale}/append", json=REST), 409, "not_newest")
        assert f"{name}@1 " in detail
    newest = http.post(f"/models/{name}/append", json=REST).json()
    assert (newest["version"], newest["n_obs"]) == (3, 8)
    assert http.get(f"/models/{name}@live").json()["version"] == 1


def test_a_retry_adds_its_rows_once(http, name):
    path, key = f"/models/{name}@1/append", {"Idempotency-Key": name}
    first, again = (http.post(path, json=REST, headers=key) for _ in range(2))
    assert (again.json(), again.headers["idempotent-replayed"]) == (first.json(), "true")
    assert http.get(f"/models/{name}").json()["n_obs"] == 6
    elsewhere = http.post("/models/example/append", json=REST, headers=key)
    problem(elsewhere, 422, "idempotency_key_reused")


@pytest.mark.parametrize("reference", ["example", "example@1", "example-simple"])
def test_the_examples_stay_as_they_are(http, reference):
    before = http.get(f"/models/{reference}").json()
    rows = {"data": [{"area": 50, "age": 5, "rent": 840}]}
    new = http.post(f"/models/{reference}/append", json=rows).json()
    assert (new["n_obs"], new["name"]) == (201, None)
    assert http.get(f"/models/{reference}").json() == before


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "no_rows"),
        ({"X": [1]}, "missing_field"),
        ({"data": {"x1": [1]}}, "unknown_column"),
        ({**REST, "solver": "ridge"}, "invalid_request"),
    ],
)
def test_a_refusal_stores_nothing(http, name, body, code):
    problem(http.post(f"/models/{name}/append", json=body), 422, code)
    assert http.get(f"/models/{name}").json()["version"] == 1


def test_an_unknown_model(http):
    problem(http.post("/models/absent/append", json=REST), 404, "model_not_found")


def test_an_append_can_be_a_job(server, name):
    job = ended(server, submit(server, REST, f"/models/{name}/append"))
    new = server.http.get(f"/models/{name}").json()
    assert (job["kind"], job["model_id"], new["n_obs"]) == ("append", new["model_id"], 6)


def test_the_report_and_plots_are_of_all_the_rows_or_absent(server, http):
    x, noise = np.random.default_rng(0).normal(size=(2, 300))
    y = np.where(np.arange(300) < 100, 2, 9) * x + noise
    old = server.fit(X=x[:100].tolist(), y=y[:100].tolist())["model_id"]
    added = http.post(f"/models/{old}/append", json={"X": x[100:].tolist(), "y": y[100:].tolist()})
    path = added.headers["location"]
    page = http.get(f"{path}/report").text
    assert f"{np.polyfit(x, y, 1)[0]:.4g}" in page
    assert "The errors were not checked" in page
    statuses = {kind: http.get(f"{path}/plots/{kind}").status_code for kind in KINDS}
    assert set(statuses.values()) == {200, 404}
    assert (statuses["coefficients"], statuses["residuals"]) == (200, 404)
