"""A grouped model through the routes, the client and the command line."""

import csv
import io
import subprocess

import numpy as np
import polars as pl
import pytest

import fitline
from fitline.contract.options import PredictOptions
from fitline.operations.predict_one import predict_one
from tests.groups.shops import shops, where
from tests.support.fitting import fit, predict
from tests.support.http import problem
from tests.support.server import FITLINE, environment

DATA = shops([2, 40, 60, 80, 100, 120, 140])
DATA["code"] = np.array(["007", "=1+1", "a,b", "<b>", "10", "9", "x"])[
    np.unique(DATA["shop"], return_inverse=True)[1]
]
DATA["y"] += (DATA["code"] == "9") * (DATA["price"] - 10) ** 2
CSV = pl.DataFrame(DATA).write_csv().encode()
FORMULA = "y ~ price + heat"


@pytest.fixture(scope="module")
def model(http):
    fields = {"formula": FORMULA, "by": ["shop", "code"], "cv": "3", "name": "by-shop"}
    answer = http.post("/fit", files={"file": CSV}, data=fields)
    assert answer.status_code == 201, answer.text
    return answer.json()


def test_the_fit_counts_the_groups_and_names_their_faults(http, model):
    assert (model["n_groups"], model["n_borrowed"]) == (7, 1)
    assert "nonlinearity" in model["findings"]
    assert model["verdict"]["predictions"] != "sound"
    found = http.get("/diagnostics", params={"model_id": "by-shop"}).json()["findings"]
    curved = next(one for one in found if one["code"] == "nonlinearity")
    assert curved["evidence"]["worst_groups"][0] == {"shop": "s005", "code": "9"}


def test_groups_come_in_pages_and_in_order(http, model):
    seen, query = [], {"sort": "-rmse", "limit": 3}
    while query.get("cursor", 0) is not None:
        page = http.get("/models/by-shop/groups", params=query).json()
        seen, query["cursor"] = seen + page["groups"], page["next_cursor"]
    errors = [group["metrics"]["rmse"] for group in seen]
    assert (len(errors), errors) == (7, sorted(errors, reverse=True))
    worst = http.get("/models/by-shop/groups", params={"sort": "-verdict"}).json()["groups"][0]
    assert worst["key"]["code"] == "9"
    by_slope = http.get("/models/by-shop/groups", params={"sort": "estimate:price"}).json()
    slopes = [group["coefficients"][1]["estimate"] for group in by_slope["groups"]]
    assert slopes == sorted(slopes)
    refused = http.get("/models/by-shop/groups", params={"sort": "test_rmse"})
    assert "`test_size`" in problem(refused, 422, "invalid_request")
    none = http.get("/models/example/groups").json()
    assert (none["groups"], none["warnings"][0]["code"]) == ([], "not_grouped")


def test_the_csv_keeps_keys_as_text(http, model):
    answer = http.get("/models/by-shop/groups", headers={"Accept": "text/csv"})
    rows, listed = [*csv.DictReader(io.StringIO(answer.text))], http.get("/models/by-shop/groups")
    assert [row["code"] for row in rows] == ["007", "'=1+1", "a,b", "<b>", "10", "9", "x"]
    for row, group in zip(rows, listed.json()["groups"], strict=True):
        assert float(row["std_error:heat"]) == group["coefficients"][2]["std_error"]
        assert float(row["cv_rmse"]) == group["cv_metrics"]["rmse"]
        assert row["verdict:intervals"] == group["verdict"]["intervals"]
        assert row["borrowed"] == (group["borrowed"] or "")
    cut = http.get("/models/by-shop/groups?limit=2&cursor=1", headers={"Accept": "text/csv"})
    assert cut.text.splitlines()[1:] == answer.text.splitlines()[2:4]
    assert cut.headers["Fitline-Next-Cursor"] == "3"


def test_group_picks_one(http, model):
    alone = fit(where(DATA, DATA["code"] == "9"), FORMULA)
    query = {"model_id": "by-shop", "group": ["s005", "9"]}
    assert http.get("/metrics", params=query).json()["aic"] == pytest.approx(
        alone.summary.metrics.aic
    )
    found = http.get("/diagnostics", params=query | {"group": "S005,9"}).json()
    assert "nonlinearity" in [one["code"] for one in found["findings"]]
    assert found["collinearity"]["vif"][0]["vif"] == pytest.approx(alone.checks.vif[0].vif)
    tiny = http.get("/diagnostics", params=query | {"group": ["s000", "007"]}).json()
    assert tiny["warnings"][0]["code"] == "groups_borrowed"
    problem(http.get("/metrics", params=query | {"group": ["s005", "7"]}), 404, "group_not_found")
    problem(http.get("/metrics", params=query | {"group": "s005"}), 422, "invalid_request")
    problem(http.get("/metrics", params=query | {"model_id": "example"}), 422, "not_grouped")


def test_the_report_shows_the_groups_and_keeps_keys_as_text(http, model):
    page = http.get("/models/by-shop/report").text
    assert "How the groups differ" in page
    assert ("&lt;b&gt;" in page, "<b>" in page) == (True, False)
    assert page.count("<svg") == 4
    one = http.get("/models/by-shop/report", params={"group": ["s000", "007"]}).text
    assert "This group has under 6 rows" in one
    problem(http.get("/models/by-shop/plots/fit"), 404, "plot_not_applicable")


def test_predict_v2_and_append_agree(http, model):
    row = {"shop": "s002", "code": "a,b", "price": 9.5, "heat": 0.25}
    alone = fit(where(DATA, DATA["shop"] == "s002"), FORMULA)
    expected = pytest.approx(predict(alone, [row]).predictions, rel=1e-10)
    assert (
        http.post("/predict", json={"model_id": "by-shop", "data": [row]}).json()["predictions"]
        == expected
    )
    inputs = [
        {"name": k, "shape": [1], "datatype": "BYTES" if type(v) is str else "FP64", "data": [v]}
        for k, v in row.items()
    ]
    answer = http.post("/v2/models/by-shop/infer", json={"inputs": inputs}).json()
    assert answer["outputs"][0]["data"] == expected
    copy = http.post(
        "/models/import?name=by-copy",
        content=http.get("/models/by-shop/export?sums=true").content,
        headers={"Content-Type": "application/json"},
    )
    assert copy.json()["verdict"] == model["verdict"]
    grown = http.post("/models/by-copy/append", json={"data": [row | {"shop": "new", "y": 50}]})
    assert (grown.json()["version"], grown.json()["n_groups"]) == (2, 8)


def test_a_model_that_the_server_abridges_answers_the_same(http):
    data = shops([12] * 2500)
    body = {"data": {name: values.tolist() for name, values in data.items()}}
    made = http.post("/fit", json=body | {"formula": FORMULA, "by": ["shop"]}).json()
    here, query = fit(data, FORMULA, by=["shop"]), {"model_id": made["model_id"]}
    assert made["verdict"] == here.result().verdict.model_dump()
    for count in (1, 3, 30_000):
        rows = {name: data[name][:count].tolist() for name in ("shop", "price", "heat")}
        answer = http.post("/predict", json=query | {"data": rows, "interval": "prediction"}).json()
        assert answer["upper"] == pytest.approx(predict(here, rows, interval="prediction").upper)
    assert http.get("/metrics", params=query | {"group": "s007"}).json()["n_obs"] == 12
    assert http.get("/diagnostics", params=query | {"group": "s007"}).json()["collinearity"]["vif"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        ("y ~ price*day + offset(heat)", {"interval": "prediction"}),
        ("log(y) ~ price + heat", {"interval": "confidence", "scale": "original_mean"}),
    ],
)
def test_the_path_for_one_row_gives_the_same_bits(formula, options):
    model, taken = fit(DATA, formula, by=["shop"]), 0
    cells = pl.DataFrame(DATA).sort("shop").gather([0, 1, *range(2, 540, 20)]).to_dicts()
    batch = predict(model, cells, **options)
    for place, row in enumerate(cells):
        if answer := predict_one(model, row, PredictOptions(**options)):
            assert answer == predict(model, [row], **options)
            assert answer.predictions[0] == batch.predictions[place]
            assert not answer.upper or answer.upper[0] == batch.upper[place]
            taken += 1
    assert taken > 25


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
def test_the_client(server):
    with fitline.Client(server.url, api_key="") as client:
        model = client.fit(pl.DataFrame(DATA), formula=FORMULA, by="shop")
        assert [group.n_obs for group in model.groups(sort="-n_obs")][:2] == [140, 120]
        assert model.group_metrics("s001").n_obs == 40
        assert model.group_diagnostics("s005").findings
        assert b"in the group" in model.report("s001").content
        assert b"for each" in model.report().content
        assert model.groups_csv(limit=1).content.count(b"\n") == 2
        assert "7 groups" in model.summary()


def test_the_command_line(tmp_path, server):
    def run(*words):
        env = environment(tmp_path / "home")
        return subprocess.run(
            [FITLINE, *words], cwd=tmp_path, env=env, capture_output=True, check=True, text=True
        ).stdout

    (tmp_path / "shops.csv").write_bytes(CSV)
    fitting = ["fit", "shops.csv", "--formula", FORMULA, "--by", "shop"]
    assert "Pooled coefficients" in run(*fitting, "--save", "m.json", "--sums")
    lines = run("groups", "m.json", "--sort", "-n_obs", "--limit", "2").splitlines()
    assert [line.split(",")[:2] for line in lines] == [
        ["shop", "n_obs"],
        ["s006", "140"],
        ["s005", "120"],
    ]
    run(*fitting, "--url", server.url, "--name", "by-cli")
    assert (
        run(
            "groups", "by-cli", "--url", server.url, "--sort", "-n_obs", "--limit", "2"
        ).splitlines()
        == lines
    )
