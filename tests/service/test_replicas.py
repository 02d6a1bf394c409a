"""Several processes on one store."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.http import LINE, line, predict_one, problem
from tests.support.postgres import Postgres
from tests.support.server import wait_until

PROMISED_SECONDS = 1


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as cluster:
        yield cluster


def start_pair(start_server, store):
    """Both at once, so that they race to set the store up."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(lambda _: start_server(store=store), range(2)))


@pytest.fixture(params=["sqlite", "postgresql"])
def replicas(request, start_server, tmp_path):
    if request.param == "sqlite":
        return start_pair(start_server, tmp_path / "models.db")
    return start_pair(start_server, request.getfixturevalue("postgres").new_database())


def test_replicas_agree(replicas):
    one, other = replicas
    doomed = one.fit(**LINE)["model_id"]
    assert predict_one(other, doomed).json() == predict_one(one, doomed).json()
    one.fit(**line(1), name="n")
    one.http.put("/models/n/aliases/live", json={"version": 1})
    assert [predict_one(other, ref).json()["version"] for ref in ("n", "n@live")] == [1, 1]

    one.fit(**line(2), name="n")
    assert predict_one(other, "n@2").json()["predictions"] == [pytest.approx(2)]
    one.http.put("/models/n/aliases/live", json={"version": 2})
    one.http.delete(f"/models/{doomed}")
    time.sleep(PROMISED_SECONDS)
    assert [predict_one(other, ref).json()["version"] for ref in ("n", "n@live")] == [2, 2]
    problem(predict_one(other, doomed), 404, "model_not_found")


def test_racing_replicas_share_versions_and_retry_keys(replicas):
    def send(i):
        request = {"json": {**LINE, "name": "n"}, "headers": {"Idempotency-Key": f"key-{i // 2}"}}
        return replicas[i % 2].http.post("/fit", **request).json()

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(send, range(32)))
    assert answers[::2] == answers[1::2]
    assert sorted(answer["version"] for answer in answers[::2]) == list(range(1, 17))


def test_replicas_survive_a_crash_of_postgresql(start_server, postgres):
    one, other = replicas = start_pair(start_server, postgres.new_database())
    one.fit(**line(5), name="n")
    one.http.put("/models/n/aliases/live", json={"version": 1})
    predict_one(other, "n@live")
    unseen = one.fit(**LINE)["model_id"]

    postgres.stop()
    try:
        for replica in replicas:
            problem(replica.http.post("/fit", json=LINE), 503, "store_unavailable")
            wait_until(lambda replica=replica: replica.http.get("/ready").status_code == 503)
            assert replica.http.get("/health").is_success
            assert predict_one(replica, "n@live").json()["predictions"] == [pytest.approx(5)]
        problem(predict_one(other, unseen), 503, "store_unavailable")
    finally:
        postgres.start()

    wait_until(lambda: all(replica.http.get("/ready").is_success for replica in replicas))
    assert predict_one(other, unseen).is_success
    assert other.fit(**line(6), name="n")["version"] == 2
    time.sleep(PROMISED_SECONDS)
    assert predict_one(one, "n").json()["predictions"] == [pytest.approx(6)]


def test_the_workers_of_one_service_share_models_and_telemetry(start_server):
    server = start_server(workers=2)
    wait_until(lambda: server.log_path.read_text().count("startup complete") == 2, 120)
    model_id = server.fit(**LINE)["model_id"]
    processes, sent = set(), []

    def reached_both():
        response = httpx.get(f"{server.url}/models/{model_id}", trust_env=False)
        sent.append(response.status_code)
        processes.add(response.headers["x-request-id"].partition("-")[0])
        return len(processes) == 2

    wait_until(reached_both)
    assert set(sent) == {200}
    series = 'fitline_request_duration_seconds_count{method="GET",route="/models/{model_id}"'
    wait_until(lambda: server.gauge(series) == len(sent))
