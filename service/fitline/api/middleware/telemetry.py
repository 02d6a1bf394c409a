"""The service's own figures, for Prometheus."""

import os
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from fitline.registry.registry import Registry
from fitline.workers.lane import Lane
from fitline.workers.pool import Pool

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 600)


class Telemetry(Collector):
    def __init__(self, registry: Registry, pool: Pool, lanes: Mapping[str, Lane]) -> None:
        self._registry = registry
        self._pool = pool
        self._lanes = lanes
        self._collectors = CollectorRegistry()
        # Several server processes count requests in shared files, and any of them adds those up.
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        if shared:
            MultiProcessCollector(self._collectors)  # type: ignore[no-untyped-call]
        self._requests = Histogram(
            "fitline_request_duration_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=None if shared else self._collectors,
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        ProcessCollector(registry=self._collectors)
        self._collectors.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        key = (method, route, status)
        if key not in self._series:
            self._series[key] = self._requests.labels(*key)
        self._series[key].observe(seconds)

    def render(self) -> bytes:
        return generate_latest(self._collectors)

    def collect(self) -> Iterator[Metric]:
        registry = self._registry
        yield GaugeMetricFamily("fitline_store_up", "1 if the store answers.", registry.available)
        yield GaugeMetricFamily("fitline_cached_models", "Models in memory.", len(registry.cache))
        yield GaugeMetricFamily("fitline_cached_bytes", "Their size.", registry.cache.size)
        yield CounterMetricFamily(
            "fitline_workers_lost", "Workers killed at work.", self._pool.lost
        )
        work = GaugeMetricFamily("fitline_work", "Requests for workers.", labels=["lane", "state"])
        for name, lane in self._lanes.items():
            work.add_metric([name, "running"], lane.running)
            work.add_metric([name, "waiting"], lane.admitted - lane.running)
        yield work
