"""Work in other processes: killed, abandoned, timed out, queued and drained."""

import os
import signal
import sys
from contextlib import ExitStack

import httpx
import psutil
import pytest

from fitline.contract.models import EXAMPLE_IDS
from tests.support.http import ENDLESS, LINE, answer_to, predict_one, problem, start_fit
from tests.support.server import wait_until

RUNNING = 'fitline_work{lane="fit",state="running"}'
WAITING = 'fitline_work{lane="fit",state="waiting"}'
# Ends by itself, but not at once.
SLOW = {**ENDLESS, "max_epochs": 300}


def begin(server, stack, request):
    """Starts a fit on a server whose workers are idle. Gives the connection and its worker."""
    before = {worker: worker.cpu_times().user for worker in server.children()}
    connection = stack.enter_context(start_fit(server, request))
    [worker] = wait_until(lambda: [w for w in before if w.cpu_times().user > before[w] + 0.03])
    return connection, worker


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def test_a_killed_worker_fails_only_its_own_request(start_server, stack):
    server = start_server()
    victim, worker = begin(server, stack, ENDLESS)
    bystander = stack.enter_context(start_fit(server, SLOW))
    wait_until(lambda: server.gauge(RUNNING) == 2)
    worker.kill()
    problem(answer_to(victim), 503, "worker_lost")
    assert answer_to(bystander).status_code == 201
    assert server.gauge("fitline_workers_lost_total") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only there has each thread a priority")
def test_every_thread_of_a_worker_gives_way_to_the_server(start_server):
    server = start_server(worker_niceness=1)
    worker, *_ = server.children()
    own = psutil.Process(server.process.pid).nice()
    threads = {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in worker.threads()}
    assert threads == {min(own + 1, 19)}


def test_killed_idle_workers_fail_nothing(start_server):
    server = start_server()
    for worker in (workers := server.children()):
        worker.kill()
    wait_until(lambda: not any(worker.is_running() for worker in workers))
    server.fit(**LINE)


def test_a_fit_whose_caller_has_gone_is_stopped(start_server, stack):
    server = start_server()
    connection, worker = begin(server, stack, ENDLESS)
    connection.close()
    wait_until(lambda: not worker.is_running())
    wait_until(lambda: any(entry.get("status") == 499 for entry in server.log()))
    assert server.http.get("/models").json()["total"] == len(EXAMPLE_IDS)
    server.fit(**LINE)


def test_a_fit_is_stopped_at_the_time_limit(start_server, stack):
    server = start_server(max_fit_seconds=1)
    connection, worker = begin(server, stack, ENDLESS)
    assert "1 seconds" in problem(answer_to(connection), 422, "time_limit")
    wait_until(lambda: not worker.is_running())


def test_a_full_queue_refuses_fits_and_holds_up_nothing_else(start_server, stack):
    server = start_server(max_running_fits=1, max_queued_fits=1)
    model_id = server.fit(**LINE)["model_id"]
    running = stack.enter_context(start_fit(server, ENDLESS))
    wait_until(lambda: server.gauge(RUNNING) == 1)
    queued = stack.enter_context(start_fit(server, LINE))
    wait_until(lambda: server.gauge(WAITING) == 1)
    problem(server.http.post("/fit", json=LINE), 503, "busy")

    assert server.http.get("/health").is_success
    assert predict_one(server, model_id).is_success
    assert server.http.post("/predict", json={"model_id": model_id, "X": [1] * 99_999}).is_success
    running.close()
    assert answer_to(queued).status_code == 201


def test_sigterm_to_every_process_drains(start_server, stack):
    server = start_server()
    connection, worker = begin(server, stack, SLOW)
    worker.suspend()
    for process in (psutil.Process(server.process.pid), worker):
        process.terminate()
    wait_until(lambda: refuses_connections(server))
    worker.resume()
    answer = answer_to(connection)
    assert answer.status_code == 201
    assert server.process.wait(30) in (0, -signal.SIGTERM)
    assert not worker.is_running()
    assert any(entry.get("status") == 201 for entry in server.log())
    assert predict_one(server.start(), answer.json()["model_id"]).is_success


def test_what_outlasts_the_drain_gets_a_503(start_server, stack):
    server = start_server(drain_seconds=1)
    connection, worker = begin(server, stack, ENDLESS)
    server.process.terminate()
    problem(answer_to(connection), 503, "shutting_down")
    server.process.wait(30)
    assert not worker.is_running()


def refuses_connections(server):
    try:
        server.http.get("/health")
    except httpx.TransportError:
        return True
    return False
