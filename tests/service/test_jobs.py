"""Jobs and appends across replicas, and when processes and stores are lost."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from tests.support.http import ENDLESS, LINE, SLOPE, problem
from tests.support.jobs import ASYNC, busy_worker, ended, in_epochs, submit, uploads
from tests.support.postgres import Postgres
from tests.support.server import Server, wait_until

LEASE = 3
# Ends by itself, but not before it has been seen to run.
SLOW = {**ENDLESS, "max_epochs": 120}
ENDLESS_UPLOAD = {
    "files": {"file": b"x,y\n" + b"1,1\n2,3\n3,2\n4,5\n5,4\n6,6\n" * 100_000},
    "data": {"target": "y"} | {k: v for k, v in ENDLESS.items() if k not in ("X", "y")},
}


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def replicas(postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    settings = {"store": postgres.new_database(), "job_lease_seconds": LEASE, "data_dir": folder}
    with ExitStack() as stack, ThreadPoolExecutor(2) as threads:
        servers = [Server(folder / name, **settings) for name in ("one", "other")]
        yield list(threads.map(stack.enter_context, servers))


def versions(server, name):
    return server.http.get("/models", params={"name": name}).json()["models"]


def test_racing_appends_lose_no_rows(replicas):
    x, y = np.random.default_rng(0).normal(size=(2, 17, 5))
    replicas[0].fit(X=x[0].tolist(), y=y[0].tolist(), name="grown")

    def send(i):
        """Each batch goes to both replicas, under one key."""
        rows, key = {"X": x[i // 2].tolist(), "y": y[i // 2].tolist()}, str(i // 2)
        http = replicas[(i + i // 2) % 2].http
        return http.post("/models/grown/append", json=rows, headers={"Idempotency-Key": key}).json()

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(send, [*range(2, 34, 2), *range(3, 34, 2)]))
    assert answers[:16] == answers[16:]
    assert sorted((a["version"], a["n_obs"]) for a in answers[:16]) == [
        (version, 5 * version) for version in range(2, 18)
    ]
    newest = replicas[1].http.get("/models/grown@17").json()
    slope, intercept = np.polyfit(x.ravel(), y.ravel(), 1)
    found = [row["estimate"] for row in newest["coefficients"]]
    assert found == pytest.approx([intercept, slope], rel=1e-10)


def test_a_source_is_fitted_as_a_job(replicas):
    one, other = replicas
    (one.folder.parent / "line.csv").write_text("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n6,6\n")
    job = ended(other, submit(one, {"source": "*.csv", "target": "y"}))
    model = other.http.get(f"/models/{job['model_id']}").json()
    assert model["coefficients"][1]["estimate"] == pytest.approx(SLOPE)
    problem(other.http.get("/jobs/a%00"), 404, "job_not_found")


def test_another_replica_follows_a_job_past_its_lease_and_cancels_it(replicas):
    one, other = replicas
    key = ASYNC | {"Idempotency-Key": "endless"}
    with ThreadPoolExecutor(2) as threads:
        paths = set(threads.map(lambda to: submit(to, headers=key, **ENDLESS_UPLOAD), replicas))
    [path] = paths
    in_epochs(other, path)
    time.sleep(LEASE + 1)
    [owner] = [replica for replica in replicas if uploads(replica)]
    worker = busy_worker(owner)
    assert (other if owner is one else one).http.delete(path).json()["state"] == "cancelled"
    wait_until(lambda: not worker.is_running() and not uploads(owner))


def test_a_cancel_that_races_completion_has_one_outcome(replicas):
    one, other = replicas
    for i in range(12):
        path = submit(one, {**LINE, "name": f"race-{i}"})
        time.sleep(0.004 * i)
        cancelled = other.http.delete(path).is_success
        wait_until(lambda: one.gauge('fitline_work{lane="fit",state="running"}') == 0)
        job, stored = ended(one, path), versions(one, f"race-{i}")
        assert job["state"] == ("cancelled" if cancelled else "succeeded")
        assert [model["model_id"] for model in stored] == [job["model_id"]] * (not cancelled)


def test_a_job_whose_worker_is_killed_says_so(replicas):
    one, other = replicas
    path = submit(one, ENDLESS)
    in_epochs(other, path)
    busy_worker(one).kill()
    assert ended(other, path)["problem"]["code"] == "worker_lost"


def test_jobs_outlast_the_loss_of_their_store(replicas, postgres):
    one, other = replicas
    finishing, running = submit(one, SLOW), submit(other, ENDLESS)
    in_epochs(one, finishing)
    postgres.stop()
    try:
        problem(other.http.get(running), 503, "store_unavailable")
        time.sleep(LEASE)
        wait_until(lambda: one.gauge('fitline_work{lane="fit",state="running"}') == 0)
    finally:
        postgres.start()
    job = ended(other, finishing)
    model = other.http.get(f"/models/{job['model_id']}").json()
    assert model["training"]["epochs"] == SLOW["max_epochs"]
    assert other.http.delete(running).json()["state"] == "cancelled"


def test_a_job_whose_server_is_killed_says_so(replicas):
    one, other = replicas
    path = submit(one, **ENDLESS_UPLOAD)
    in_epochs(other, path)
    one.kill()
    job = ended(other, path)
    assert (job["state"], job["problem"]["code"]) == ("failed", "job_lost")
    assert uploads(one)
    assert not uploads(one.start())


def test_sigterm_drains_jobs_and_fails_what_outlasts_the_drain(start_server):
    server = start_server(drain_seconds=4, max_running_fits=2)
    endless = submit(server, **ENDLESS_UPLOAD)
    in_epochs(server, endless)
    running, queued = submit(server, {**ENDLESS, "max_epochs": 5}), submit(server, LINE)
    server.process.terminate()
    assert server.process.wait(30) in (0, -signal.SIGTERM)
    assert not uploads(server)
    server.start()
    assert [ended(server, path)["state"] for path in (running, queued)] == ["succeeded"] * 2
    assert ended(server, endless)["problem"]["code"] == "shutting_down"


def test_limits_on_jobs(start_server):
    limits = {"max_running_fits": 1, "max_queued_fits": 1, "max_job_seconds": 2}
    times = {"max_fit_seconds": 0.01, "keep_jobs_seconds": 2, "job_lease_seconds": 2}
    server = start_server(store="memory", api_keys="full", predict_keys="narrow", **limits, **times)
    for method, path in [("GET", "/jobs"), ("GET", "/jobs/example"), ("DELETE", "/jobs/example")]:
        refusal = server.http.request(method, path, headers={"Authorization": "Bearer narrow"})
        problem(refusal, 403, "predict_only_key")
    server.http.headers["Authorization"] = "Bearer full"

    running, queued = submit(server, ENDLESS), submit(server, LINE)
    problem(server.http.post("/fit", json=LINE, headers=ASYNC), 503, "busy")
    assert server.http.get(queued).json()["state"] == "queued"
    assert server.http.delete(queued).is_success
    following = submit(server, LINE)
    stopped = ended(server, running)["problem"]
    assert stopped["code"] == "time_limit"
    assert "2 seconds" in stopped["detail"]
    assert "MAX_JOB_SECONDS" in stopped["detail"]

    model_id = ended(server, following)["model_id"]
    wait_until(lambda: server.http.get(following).status_code == 404)
    assert server.http.get(f"/models/{model_id}").is_success
    assert [job["job_id"] for job in server.http.get("/jobs").json()["jobs"]] == ["example"]
