"""Work stops when its caller goes, and only predictions queue ahead of a prediction."""

import json
import os
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.support.server import Server, wait_until

# Tasks never end while the file `hold` exists, except those that predict.
HOLD_TASKS = """
import os, pickle, sys, time
if "fitline.workers" in sys.orig_argv:
    def loads(message, loads=pickle.loads):
        is_task = b"Outcome" not in message
        while is_task and b"predict_body" not in message and os.path.exists("hold"):
            time.sleep(0.02)
        return loads(message)

    pickle.loads = loads
"""
ROWS = {"area": [55, 90, 70], "age": [10, 35, 1], "rent": [870, 1150, 1060]}
LABELLED = {"model_id": "example", "data": ROWS}
ASKS = [
    ("GET", "/models/example/report", None),
    ("GET", "/models/example/plots/fit", None),
    ("GET", "/models/example/export", None),
    ("GET", "/diagnostics?model_id=example", None),
    ("POST", "/diagnostics", LABELLED),
    ("POST", "/metrics", LABELLED),
    ("POST", "/compare", {"model_ids": ["example", "example-simple"]}),
    ("POST", "/models/example/append", {"data": ROWS}),
    ("POST", "/models/import", {}),
]


@pytest.fixture(scope="module")
def held(tmp_path_factory):
    folder = tmp_path_factory.mktemp("held")
    (folder / "sitecustomize.py").write_text(HOLD_TASKS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        server = Server(folder, max_running_fits=1)
    with server:
        yield server


@pytest.fixture(autouse=True)
def _holding(held):
    (held.folder / "hold").touch()
    yield
    (held.folder / "hold").unlink(missing_ok=True)
    wait_until(lambda: not work(held, "running"))


def work(server, state):
    lines = server.http.get("/prometheus").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if f'state="{state}"' in line)


def ask(server, method, path, body):
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request(method, path, body if body is None else json.dumps(body))
    return closing(connection)


def predict_in_a_worker(server):
    headers = {"Accept": "text/csv"}
    return server.http.post("/predict", json=LABELLED, headers=headers, timeout=60)


def test_running_and_waiting_work_stops_on_every_route(held):
    with ExitStack() as callers:
        for request in ASKS:
            callers.enter_context(ask(held, *request))
        wait_until(lambda: work(held, "running") + work(held, "waiting") == len(ASKS))
    wait_until(lambda: work(held, "running") == work(held, "waiting") == 0)
    wait_until(lambda: sum(entry.get("status") == 499 for entry in held.log()) == len(ASKS))


def test_reports_never_queue_ahead_of_a_prediction(held):
    with ExitStack() as callers:
        for request in ASKS * 2:
            callers.enter_context(ask(held, *request))
        wait_until(lambda: work(held, "running") + work(held, "waiting") == 2 * len(ASKS))
        assert predict_in_a_worker(held).is_success


def test_abandoned_work_never_takes_the_worker_that_predicts(held):
    predict_in_a_worker(held)
    before = set(held.children())
    for _ in range(len(before)):
        with ask(held, *ASKS[0]):
            wait_until(lambda: work(held, "running"))
        wait_until(lambda: not work(held, "running"))
    others = set(held.children()) - before
    assert before & set(held.children())
    for worker in others:
        worker.suspend()
    try:
        assert predict_in_a_worker(held).is_success
    finally:
        for worker in others:
            worker.resume()
