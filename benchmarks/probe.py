"""Times one-row predictions from a process of its own, which the load's threads cannot delay."""

import json
import multiprocessing
import time
from contextlib import closing
from http.client import HTTPConnection

ONE_ROW = {"model_id": "example", "X": [[55, 10]]}
INTERVAL = 0.005


def waits(port: int, seconds: float) -> list[float]:
    """A slow answer also counts for each call that was due meanwhile, or a stall would hide."""
    body, found = json.dumps(ONE_ROW).encode(), []
    deadline = time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        while time.monotonic() < deadline:
            sent = time.perf_counter()
            connection.request("POST", "/predict", body)
            answer = connection.getresponse()
            assert answer.read()
            assert answer.status == 200
            wait = time.perf_counter() - sent
            found += [wait - missed * INTERVAL for missed in range(int(wait / INTERVAL) + 1)]
            time.sleep(INTERVAL - wait % INTERVAL)
    return found


def prober():
    """A pool of one process, to run `waits` in."""
    return multiprocessing.get_context("spawn").Pool(1)
