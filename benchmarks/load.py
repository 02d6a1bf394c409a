"""Steadiness under load, against a real server on loopback.

    python -m benchmarks.load [--seconds 30] [--rows 1000000] [--levels 3000]

First, the slowest small answer during one large fit, as a share of that fit's time. Then a mixed
load of fixed length, with hang-ups, slow callers and a wide model. It must bring no 500, leave
memory flat, and keep one-row predictions near their quiet speed. Exits with 1 on a miss.
"""

import argparse
import io
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import orjson
import polars as pl
import psutil

from benchmarks.probe import ONE_ROW, prober, waits
from fitline.settings import Settings
from tests.support.server import Server

MOST_STALL = 0.1
MOST_GROWTH = 1.1
MOST_SLOWDOWN = 5
CALLERS = 6
QUIET_SECONDS = 5
# Short, so that slow callers are cut off and come back several times in a run.
STALL_SECONDS = 5
# Servers for tests turn this off.
AS_SHIPPED = {"worker_niceness": Settings.model_fields["worker_niceness"].default}


def synthetic(n_rows: int, n_features: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, n_features))
    return pl.DataFrame(x).with_columns(y=x.sum(axis=1) + rng.normal(size=n_rows))


def arrays(table: pl.DataFrame) -> dict[str, object]:
    return {"X": table.drop("y").to_numpy().tolist(), "y": table["y"].to_list()}


def stall_during(server: Server, label: str, curl_arguments: list[str]) -> bool:
    """The fit is sent by another process, so that sending it cannot delay the probes."""
    command = ["curl", "-sSf", "--noproxy", "*", *curl_arguments, f"{server.url}/fit"]
    probes = [
        lambda: server.http.get("/health"),
        lambda: server.http.post("/predict", json=ONE_ROW),
    ]
    times = []
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as fit:
        while fit.poll() is None:
            for probe in probes:
                sent = time.perf_counter()
                probe().raise_for_status()
                times.append(time.perf_counter() - sent)
            time.sleep(0.002)
    seconds = time.perf_counter() - started
    share = max(times) / seconds
    print(
        f"{label}: fit {seconds:.2f} s; slowest of {len(times):,} small answers "
        f"{max(times) * 1000:.0f} ms, {share:.1%} of it (limit {MOST_STALL:.0%})"
    )
    return fit.returncode == 0 and share < MOST_STALL


def stalls(server: Server, n_rows: int) -> bool:
    table, csv, json = synthetic(n_rows, 20), server.folder / "a.csv", server.folder / "a.json"
    table.write_csv(csv)
    json.write_bytes(orjson.dumps(arrays(table.head(n_rows // 4))))
    as_json = ["-H", "Content-Type: application/json", "--data-binary", f"@{json}"]
    return all(
        [
            stall_during(server, f"CSV, {n_rows:,} × 20", ["-F", f"file=@{csv}", "-F", "target=y"]),
            stall_during(server, f"JSON, {n_rows // 4:,} × 20", as_json),
        ]
    )


class Traffic:
    """Each method is one kind of request."""

    def __init__(self, server: Server, n_levels: int) -> None:
        self.http = server.http
        self.small = arrays(synthetic(500, 5))
        self.many_rows = arrays(synthetic(5_000, 5))["X"]
        self.file = synthetic(30_000, 5).write_csv().encode()
        self.ids = [server.fit(**self.small, name="nightly")["model_id"]]
        wide = synthetic(4 * n_levels, 1).with_columns(g=pl.int_range(pl.len()) % n_levels)
        server.fit(data=wide.to_dict(as_series=False), formula="y ~ column_0 + C(g)", name="wide")
        self.wide_rows = wide.head(16).to_dicts()

    def mix(self) -> dict:
        return {
            self.predict_one: 50,
            self.infer: 10,
            self.fit: 14,
            self.diagnose: 6,
            self.bad_input: 8,
            self.retrain: 3,
            self.fit_and_delete: 3,
            self.predict_many: 3,
            self.upload: 2,
            self.predict_wide: 1,
            self.abandon: 0.1,
            self.abandon_report: 0.3,
        }

    def predict_one(self) -> httpx.Response:
        request = {"model_id": random.choice(self.ids), "X": self.many_rows[:1]}
        return self.http.post("/predict", json={**request, "interval": "prediction"})

    def predict_many(self) -> httpx.Response:
        return self.http.post("/predict", json={"model_id": "nightly", "X": self.many_rows})

    def predict_wide(self) -> httpx.Response:
        rows = self.wide_rows[: random.choice([1, 16])]
        return self.http.post("/predict", json={"model_id": "wide", "data": rows})

    def infer(self) -> httpx.Response:
        tensor = {"name": "X", "datatype": "FP64", "shape": [1, 5], "data": self.many_rows[0]}
        return self.http.post("/v2/models/nightly/infer", json={"inputs": [tensor]})

    def fit(self) -> httpx.Response:
        solver = random.choice(["ols", "ols", "sgd", "ridge"])
        response = self.http.post("/fit", json={**self.small, "solver": solver})
        if response.is_success:
            self.ids.append(response.json()["model_id"])
        return response

    def retrain(self) -> httpx.Response:
        response = self.http.post("/fit", json={**self.small, "name": "nightly"})
        if not response.is_success:
            return response
        target = {"version": response.json()["version"]}
        return self.http.put("/models/nightly/aliases/live", json=target)

    def fit_and_delete(self) -> httpx.Response:
        response = self.http.post("/fit", json=self.small)
        return self.http.delete(response.headers["location"]) if response.is_success else response

    def upload(self) -> httpx.Response:
        return self.http.post("/fit", files={"file": io.BytesIO(self.file)}, data={"target": "y"})

    def diagnose(self) -> httpx.Response:
        return self.http.get("/diagnostics", params={"model_id": random.choice(self.ids)})

    def bad_input(self) -> httpx.Response:
        body = random.choice(
            [b'{"X": [1, "a"], "y": [1, 2]}', b"[" * 9999, b"{", b'{"model_id": 1}']
        )
        return self.http.post(random.choice(["/fit", "/predict"]), content=body)

    def abandon(self) -> httpx.Response:
        endless = {**self.small, "solver": "sgd", "max_epochs": 10**6, "tolerance": 0}
        return self._hang_up("POST", "/fit", json=endless)

    def abandon_report(self) -> httpx.Response:
        return self._hang_up("GET", f"/models/{random.choice(['nightly', 'wide'])}/report")

    def _hang_up(self, method: str, path: str, **request) -> httpx.Response:
        try:
            return self.http.request(method, path, timeout=0.3, **request)
        except httpx.TimeoutException:
            return httpx.Response(499)


def slow_callers(server: Server, deadline: float) -> None:
    """66 uploads of a byte a second, 66 silent connections, and 4 callers that never read."""
    head = b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
    rows = orjson.dumps({"model_id": "example", "X": [[55, 10]] * 100_000})
    openings = [head % (b"/fit", 10**6)] * 66 + [b""] * 66
    openings += [head % (b"/predict", len(rows)) + rows] * 4
    while time.monotonic() < deadline:
        with ExitStack() as stack:
            callers = []
            for opening in openings:
                callers.append(stack.enter_context(socket.socket()))
                callers[-1].connect(("127.0.0.1", server.port))
                callers[-1].sendall(opening)
                time.sleep(0.005)
            until = min(time.monotonic() + STALL_SECONDS + 3, deadline)
            while time.monotonic() < until:
                for caller in callers[:66]:
                    with suppress(ConnectionError):
                        caller.sendall(b" ")
                    time.sleep(1 / 66)


def memory(server: Server) -> tuple[float, float]:
    """Resident MiB of the server, and of its largest worker."""
    workers = [0]
    for child in server.children():
        with suppress(psutil.NoSuchProcess):
            workers.append(child.memory_info().rss)
    return psutil.Process(server.process.pid).memory_info().rss / 2**20, max(workers) / 2**20


def mixed_load(server: Server, seconds: float, n_levels: int) -> bool:
    traffic = Traffic(server, n_levels)
    with prober() as probe:
        probe.apply(waits, (server.port, 2))  # Meanwhile, the spare worker finishes starting.
        quiet = probe.apply(waits, (server.port, QUIET_SECONDS))
        # The callers stand for other machines, so they give way to the server and the probe.
        os.nice(10)
        loaded = probe.apply_async(waits, (server.port, seconds))
        return all([run_mix(server, traffic, seconds), stays_quick(quiet, loaded.get())])


def stays_quick(quiet: list[float], loaded: list[float]) -> bool:
    before, after = (np.percentile(times, [50, 99, 100]) * 1000 for times in (quiet, loaded))
    for label, (median, high, slowest) in (("quiet", before), ("under load", after)):
        print(f"One row, {label}: median {median:.2f} ms, p99 {high:.2f}, slowest {slowest:.0f}")
    ratio = after[1] / before[1]
    print(f"99th percentile over its quiet value: {ratio:.1f} (limit {MOST_SLOWDOWN})")
    return ratio <= MOST_SLOWDOWN


def run_mix(server: Server, traffic: Traffic, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    kinds, weights = zip(*traffic.mix().items(), strict=True)

    def call() -> Counter:
        statuses = Counter()
        while time.monotonic() < deadline:
            statuses[random.choices(kinds, weights)[0]().status_code] += 1
        return statuses

    samples = []
    with ThreadPoolExecutor(CALLERS + 1) as threads:
        slow = threads.submit(slow_callers, server, deadline)
        callers = [threads.submit(call) for _ in range(CALLERS)]
        while time.monotonic() < deadline:
            samples.append(memory(server))
            time.sleep(0.25)
    slow.result()
    statuses = sum((caller.result() for caller in callers), Counter())
    print(
        f"Mixed load, {seconds:g} s: {statuses.total():,} calls, {dict(sorted(statuses.items()))}"
    )
    print(
        f"Models: {len(traffic.ids):,} kept, {server.gauge('fitline_cached_models'):.0f} in memory"
    )
    own, workers = zip(*samples, strict=True)
    return all([is_flat("Server", own), is_flat("Largest worker", workers), max(statuses) < 500])


def is_flat(label: str, samples: tuple[float, ...]) -> bool:
    """The first quarter is left out: the cache fills and the workers start in it."""
    quarter = len(samples) // 4
    early = statistics.median(samples[quarter : 2 * quarter])
    late = statistics.median(samples[-quarter:])
    print(
        f"{label}: {early:.0f} MiB in the second quarter, {late:.0f} in the last, "
        f"ratio {late / early:.2f} (limit {MOST_GROWTH})"
    )
    return late / early < MOST_GROWTH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips the large fits")
    parser.add_argument("--levels", type=int, default=3_000)
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as folder:
        responsive = True
        if arguments.rows:
            with Server(Path(folder) / "stalls", **AS_SHIPPED) as server:
                responsive = stalls(server, arguments.rows)
        # A cache that fills in seconds, so that the load also evicts and reloads models.
        settings = {"cache_size": "4MiB", "max_stall_seconds": STALL_SECONDS, **AS_SHIPPED}
        with Server(Path(folder) / "mixed", **settings) as server:
            steady = mixed_load(server, arguments.seconds, arguments.levels)
    sys.exit(0 if responsive and steady else 1)


if __name__ == "__main__":
    main()
