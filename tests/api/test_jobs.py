"""Jobs on one service. Those that lose a process or their store are in tests/service."""

import json
import re
import time

import pytest

from tests.support.http import ENDLESS, LINE, SLOPE, open_request, problem
from tests.support.jobs import ASYNC, ended, in_epochs, job_when, submit, uploads
from tests.support.server import wait_until

RUNNING = 'fitline_work{lane="fit",state="running"}'
# Too large to be held in memory while it waits.
LARGE = b"x,y\n" + b"1,1\n2,3\n3,2\n4,5\n5,4\n6,6\n" * 100_000


def keyed(prefer="respond-async"):
    return {"Prefer": prefer, "Idempotency-Key": str(time.time_ns())}


def slope_of(server, job):
    return server.http.get(f"/models/{job['model_id']}").json()["coefficients"][1]["estimate"]


def test_a_job_ends_in_a_model(server):
    job = ended(server, submit(server, LINE))
    assert (job["state"], job["kind"], job["progress"]) == ("succeeded", "fit", None)
    assert re.fullmatch(r"[0-9a-f]{32}", job["job_id"])
    assert slope_of(server, job) == pytest.approx(SLOPE)
    refusal = server.http.delete(f"/jobs/{job['job_id']}")
    problem(refusal, 409, "job_ended")
    assert refusal.json()["model_id"] == job["model_id"]


def test_a_job_ends_in_the_problem_that_a_request_would_get(server):
    request, tag = {"X": [1, "two"], "y": [1, 2]}, {"X-Request-ID": "mine"}
    job = ended(server, submit(server, request, headers=ASYNC | tag))
    assert job["state"] == "failed"
    assert job["problem"] == server.http.post("/fit", json=request, headers=tag).json()


@pytest.mark.parametrize("target", ["y", "absent"])
def test_an_upload_outlives_its_request_but_not_its_job(server, target):
    job = ended(server, submit(server, files={"file": LARGE}, data={"target": target}))
    if target == "y":
        assert slope_of(server, job) == pytest.approx(SLOPE)
    else:
        assert job["problem"]["code"] == "unknown_column"
    wait_until(lambda: not uploads(server))


def test_a_job_reports_epochs_until_it_is_cancelled(server):
    path = submit(server, ENDLESS)
    first = in_epochs(server, path)
    assert (first["state"], first["progress"]["total"]) == ("running", ENDLESS["max_epochs"])
    job_when(server, path, lambda job: job["progress"]["done"] > first["progress"]["done"])
    running = server.http.get("/jobs", params={"state": "running"}).json()["jobs"]
    assert [job["job_id"] for job in running] == [first["job_id"]]

    cancelled = server.http.delete(path).json()
    assert (cancelled["state"], cancelled["problem"]["code"]) == ("cancelled", "job_cancelled")
    wait_until(lambda: server.gauge(RUNNING) == 0)
    assert server.http.delete(path).json() == server.http.get(path).json() == cancelled


@pytest.mark.parametrize(
    ("prefer", "status"),
    [
        ("Respond-Async", 202),
        ("return=minimal, respond-async; a=b", 202),
        ("respond-async, wait=soon", 202),
        ('wait = "30", respond-async', 201),
        ("wait=5", 201),
        ("not-respond-async", 201),
    ],
)
def test_preferences(http, prefer, status):
    before = http.get("/jobs").json()["total"]
    response = http.post("/fit", json=LINE, headers={"Prefer": prefer})
    assert response.status_code == status
    assert http.get("/jobs").json()["total"] - before == (status == 202)


def test_a_caller_who_hangs_up_within_the_wait_leaves_no_job(server):
    body, before = json.dumps(ENDLESS).encode(), server.http.get("/jobs").json()["total"]
    wait_until(lambda: server.gauge(RUNNING) == 0)
    headers = {"Prefer": "respond-async, wait=60", "Content-Length": len(body)}
    with open_request(server, "/fit", headers, body):
        wait_until(lambda: server.gauge(RUNNING) == 1)
    wait_until(lambda: server.gauge(RUNNING) == 0)
    assert server.http.get("/jobs").json()["total"] == before


def test_a_key_gives_the_same_job_for_as_long_as_its_model_lasts(server):
    headers = keyed()
    path = submit(server, LINE, headers=headers)
    assert submit(server, LINE, headers=headers) == path
    model_id = ended(server, path)["model_id"]
    again = server.http.post("/fit", json=LINE, headers=headers)
    assert (again.headers["location"], again.headers["idempotent-replayed"]) == (path, "true")
    plain = server.http.post("/fit", json=LINE, headers=headers | {"Prefer": ""})
    assert (plain.status_code, plain.json()["model_id"]) == (201, model_id)
    server.http.delete(f"/models/{model_id}")
    problem(server.http.post("/fit", json=LINE, headers=headers), 409, "model_deleted")


def test_a_key_is_held_by_an_open_job_and_freed_by_its_failure(server):
    headers = keyed()
    path = submit(server, ENDLESS, headers=headers)
    problem(server.http.post("/fit", json=LINE, headers=headers), 422, "idempotency_key_reused")
    server.http.delete(path)
    assert ended(server, submit(server, LINE, headers=headers))["state"] == "succeeded"


def test_a_key_that_made_a_model_gives_a_job_with_that_model(server):
    headers = keyed()
    first = server.http.post("/fit", json=LINE, headers=headers | {"Prefer": ""}).json()
    assert ended(server, submit(server, LINE, headers=headers))["model_id"] == first["model_id"]


def test_jobs_are_listed_in_pages(server):
    paths = [submit(server, LINE) for _ in range(2)]
    first = server.http.get("/jobs", params={"limit": 1}).json()
    second = server.http.get("/jobs", params={"limit": 1, "cursor": first["next_cursor"]}).json()
    assert [f"/jobs/{page['jobs'][0]['job_id']}" for page in (second, first)] == paths
    assert {ended(server, path)["state"] for path in paths} == {"succeeded"}
    for method in ("GET", "DELETE"):
        problem(server.http.request(method, "/jobs/absent"), 404, "job_not_found")
