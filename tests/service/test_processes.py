"""What the server process and its workers each load and do."""

import textwrap

import pytest

from tests.support.http import LINE, predict_one, problem
from tests.support.jobs import ASYNC, ended

ROWS = {"area": [55, 90, 70], "age": [10, 35, 1], "rent": [870, 1150, 1060]}
BREAK_JSON = "import fitline.requests.validation as v; v.from_json = None"


@pytest.fixture
def start_patched(start_server, tmp_path, monkeypatch):
    """Starts a service whose server and workers each run some code before their own."""

    def start(in_worker, in_server="pass"):
        worker, server = (textwrap.indent(code, " ") for code in (in_worker, in_server))
        code = f"import sys\nif 'fitline.workers' in sys.orig_argv:\n{worker}\nelse:\n{server}\n"
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        return start_server()

    return start


def test_workers_need_no_http_and_the_server_needs_no_polars(start_patched):
    # None in `sys.modules` makes an import fail.
    http = start_patched(
        "sys.modules.update(dict.fromkeys(['fitline.api', 'fastapi', 'starlette']))",
        "sys.modules['polars'] = None",
    ).http
    labelled = {"model_id": "example", "data": ROWS}
    tensor = {"name": "X", "datatype": "FP64", "shape": [9999, 2], "data": [55, 10] * 9999}
    upload = {"files": {"file": ("a", b"x,y\n1,1\n2,3\n3,2\n")}, "data": {"target": "y"}}
    pair = [http.post("/fit", json=LINE).json()["model_id"] for _ in range(2)]
    for response in [
        http.post("/fit", **upload),
        http.post("/models/example/append", json={"data": ROWS}),
        http.post("/predict", json=labelled),
        http.post("/predict", json=labelled, headers={"Accept": "text/csv"}),
        http.post("/v2/models/example/infer", json={"inputs": [tensor]}),
        http.post("/metrics", json=labelled),
        http.post("/diagnostics", json=labelled),
        http.post("/compare", json={"model_ids": pair}),
        http.get("/diagnostics?model_id=example"),
        http.get("/models/example/report"),
        http.get("/models/example/plots/fit"),
        http.post("/models/import", json=http.get("/models/example/export").json()),
    ]:
        assert response.is_success, (response.url, response.text)


def test_a_small_but_slow_prediction_is_not_parsed_again_by_its_worker(start_patched):
    server = start_patched(BREAK_JSON)
    text = "x,y\n" + "".join(f"{i / 50},{i * i % 17}\n" for i in range(100))
    form = {"files": {"file": ("a", text)}, "data": {"formula": "y ~ poly(x, 9)"}}
    model_id = server.http.post("/fit", **form).json()["model_id"]
    [expected] = predict_one(server, model_id).json()["predictions"]
    ones = [1] * 6000
    for given in ({"X": ones}, {"data": {"x": ones}}):
        answer = server.http.post("/predict", json={"model_id": model_id, **given})
        assert answer.json()["predictions"] == [expected] * 6000
    tensor = {"name": "x", "datatype": "FP64", "shape": [6000], "data": ones}
    answer = server.http.post(f"/v2/models/{model_id}/infer", json={"inputs": [tensor]})
    assert answer.json()["outputs"][0]["data"] == [expected] * 6000
    # A body that the worker must parse does fail.
    large = server.http.post("/predict", json={"model_id": model_id, "data": {"x": ones * 9}})
    problem(large, 500, "internal_error")


def test_a_bug_in_a_worker_is_logged_for_a_request_and_for_a_job(start_patched):
    server = start_patched(BREAK_JSON)
    failed = server.http.post("/fit", json=LINE)
    problem(failed, 500, "internal_error")
    accepted = server.http.post("/fit", json=LINE, headers=ASYNC)
    assert ended(server, accepted.headers["location"])["problem"]["code"] == "internal_error"
    errors = [entry for entry in server.log() if entry["level"] == "error"]
    assert [(entry["message"], entry["exception"], entry["request_id"]) for entry in errors] == [
        ("A request failed.", "TypeError", failed.headers["x-request-id"]),
        ("A job failed.", "TypeError", accepted.headers["x-request-id"]),
    ]
