"""Nothing is lost: kills, full disks, lost files and full caches."""

import resource
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import psutil
import pytest

from fitline.contract.models import EXAMPLE_IDS
from tests.support.http import LINE, line, open_request, predict_one, problem
from tests.support.server import wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's prlimit")


def test_twenty_kills_amid_fits_lose_no_model_that_got_its_201(start_server):
    server = start_server()
    slopes, acknowledged = count(), []

    def fit_until_killed():
        try:
            while True:
                slope = next(slopes)
                acknowledged.append((slope, server.fit(**line(slope), name="nightly")))
        except httpx.TransportError:
            pass

    for round_number in range(20):
        with ThreadPoolExecutor(4) as threads:
            wanted = len(acknowledged) + 4
            callers = [threads.submit(fit_until_killed) for _ in range(4)]
            try:
                wait_until(lambda wanted=wanted: len(acknowledged) >= wanted)
                time.sleep(round_number / 500)
            finally:
                server.kill()
        for caller in callers:
            caller.result()
        server.start()

    assert len({fit["version"] for _, fit in acknowledged}) == len(acknowledged) >= 80
    for slope, fit in acknowledged:
        assert server.http.get(f"/models/{fit['model_id']}").json() == fit
        answer = predict_one(server, f"nightly@{fit['version']}").json()
        assert answer["predictions"] == [pytest.approx(slope, abs=1e-9)]


def test_aliases_deletions_and_retry_keys_survive_a_kill(start_server):
    server = start_server()

    def retried():
        request = {"json": {**LINE, "name": "n"}, "headers": {"Idempotency-Key": "k"}}
        return server.http.post("/fit", **request).json()

    first = retried()
    server.fit(**LINE, name="n")
    server.http.put("/models/n/aliases/live", json={"version": 1})
    server.http.delete("/models/n@2")
    server.kill()
    server.start()
    assert retried() == first
    assert predict_one(server, "n@live").json()["version"] == 1
    problem(predict_one(server, "n@2"), 404, "model_not_found")


def test_a_killed_server_leaves_no_workers_and_its_uploads_go_at_the_next_start(start_server):
    server = start_server()

    def uploads():
        return [path for path in server.folder.glob("tmp/fitline-upload-*") if path.stat().st_size]

    with open_request(server, "/fit", {"Content-Length": 10**7}, b" " * 5_000_000):
        wait_until(uploads)
        start_server()
        assert uploads(), "a neighbour's start must spare a live upload"
        workers = server.children()
        server.kill()
    wait_until(lambda: not any(map(is_alive, workers)))
    server.start()
    assert not uploads()


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@linux_only
def test_the_default_store_is_a_private_file_in_the_data_directory(server):
    mode = (server.folder / "data" / "fitline" / "models.db").stat().st_mode
    assert stat.S_IMODE(mode) == 0o600


@linux_only
def test_a_disk_that_takes_no_more_gives_503_and_then_recovers(start_server):
    server = start_server()
    kept = server.fit(**line(7))["model_id"]
    # No file can grow past one byte, so writes fail as they do on a full disk.
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, unlimited))
    problem(server.http.post("/fit", json=LINE), 503, "store_unavailable")
    problem(server.http.post("/fit", content=b" " * 5_000_000), 503, "disk_full")
    problem(server.http.delete(f"/models/{kept}"), 503, "store_unavailable")
    assert predict_one(server, kept).json()["predictions"] == [pytest.approx(7)]

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    later = server.fit(**LINE)["model_id"]
    listed = [model["model_id"] for model in server.http.get("/models").json()["models"]]
    assert listed == [later, kept, "example-simple", "example"]


def test_a_store_file_that_vanishes_is_not_written_to(start_server, tmp_path):
    server = start_server(store=tmp_path / "volume" / "models.db")
    kept = server.fit(**LINE)["model_id"]
    (tmp_path / "volume").rename(tmp_path / "unmounted")
    problem(server.http.post("/fit", json=LINE), 503, "store_unavailable")
    wait_until(lambda: server.http.get("/ready").status_code == 503)
    assert predict_one(server, kept).is_success
    (tmp_path / "unmounted").rename(tmp_path / "volume")
    wait_until(lambda: server.http.get("/ready").is_success)
    server.fit(**LINE)


def test_a_small_cache_evicts_and_reloads(start_server):
    server = start_server(cache_size="1MB")
    ids = [server.fit(**line(slope))["model_id"] for slope in range(60)]
    for slope, model_id in enumerate(ids):
        assert predict_one(server, model_id).json()["predictions"] == [pytest.approx(slope)]
    assert server.gauge("fitline_cached_models") < 60
    assert server.gauge("fitline_cached_bytes") <= 1_000_000


def test_a_full_memory_store_refuses_and_never_evicts(start_server):
    server = start_server(store="memory", cache_size="1MB")
    answers = [server.http.post("/fit", json=LINE) for _ in range(60)]
    ids = [answer.json()["model_id"] for answer in answers if answer.is_success]
    problem(answers[-1], 503, "registry_full")
    assert all(predict_one(server, model_id).is_success for model_id in ids)
    assert server.http.get("/models").json()["total"] == len(ids) + len(EXAMPLE_IDS)
    server.http.delete(f"/models/{ids[0]}")
    server.http.delete(f"/models/{ids[1]}")
    server.fit(**LINE)
    assert not (server.folder / "data").exists()
