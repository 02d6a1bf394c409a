"""Request IDs, Prometheus, and what becomes of a bug."""

import asyncio
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fitline.workers.pool import Pool
from fitline.workers.protocol import WorkerFaultError
from tests.support.http import problem


def test_every_answer_has_its_own_request_id_or_the_callers(http):
    assert len({http.get("/health").headers["x-request-id"] for _ in range(5)}) == 5
    assert http.get("/ready", headers={"X-Request-ID": "ab-1"}).headers["x-request-id"] == "ab-1"
    odd = http.get("/nowhere", headers={"X-Request-ID": 'a"} b'})
    problem(odd, 404, "route_not_found")
    assert '"' not in odd.headers["x-request-id"]


def test_prometheus_counts_requests_by_route_not_by_path(server):
    labels = 'method="GET",route="/models/{model_id}",status="404"'
    series = f"fitline_request_duration_seconds_count{{{labels}}}"
    before = server.gauge(series)
    for i in range(3):
        server.http.get(f"/models/absent-{i}")
        server.http.get(f"/absent-{i}")
    assert server.gauge(series) == before + 3
    text = server.http.get("/prometheus").text
    assert "absent" not in text
    assert "fitline_store_up" in {family.name for family in text_string_to_metric_families(text)}


def test_a_bug_in_a_worker_is_reported_without_its_message_and_the_worker_goes_on():
    async def run():
        pool = Pool(1)
        try:
            with pytest.raises(WorkerFaultError) as caught:
                await pool.run(partial(float, "a private cell"))
            return caught.value.args[0], await pool.run(partial(float, "2"))
        finally:
            await pool.close()

    fault, after = asyncio.run(run())
    assert (fault["exception"], after) == ("ValueError", 2)
    assert "private" not in str(fault)
