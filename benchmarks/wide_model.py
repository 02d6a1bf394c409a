"""How long a model of 3,000 levels holds up the server's other answers.

    python -m benchmarks.wide_model

During each step, one caller asks for /health over and over. The figures are for its slowest answer:
the time that it took, and the processor time that the server spent meanwhile, which a busy machine
does not inflate.
"""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import numpy as np
import psutil

from tests.support.server import Server

LEVELS = 3000


def synthetic_csv(n: int) -> bytes:
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    lines = (f"{x[i]},g{i % LEVELS},{x[i] + i % LEVELS / 100 + noise[i]}" for i in range(n))
    return "\n".join(["x,g,y", *lines]).encode()


def measure(server: Server, step: str, send: Callable[[], httpx.Response]) -> None:
    process, slowest, busiest = psutil.Process(server.process.pid), 0.0, 0.0
    began = time.perf_counter()
    with ThreadPoolExecutor(1) as caller:
        answer = caller.submit(send)
        while True:
            started, used = time.perf_counter(), sum(process.cpu_times()[:2])
            server.http.get("/health")
            slowest = max(slowest, time.perf_counter() - started)
            busiest = max(busiest, sum(process.cpu_times()[:2]) - used)
            if answer.done():
                break
            time.sleep(0.005)
    answer.result().raise_for_status()
    took = time.perf_counter() - began
    print(f"{step:34}{took:8.2f} s{slowest * 1000:9.0f} ms{busiest * 1000:9.0f} ms", flush=True)


def main() -> None:
    rows = [{"x": 0.1, "g": f"g{level}"} for level in range(16)]
    tensors = [
        {"name": name, "datatype": kind, "shape": [16], "data": [row[name] for row in rows]}
        for name, kind in (("x", "FP64"), ("g", "BYTES"))
    ]
    asked = {"model_id": "wide", "interval": "confidence"}
    print(f"{'':34}{'step':>10}{'/health':>12}{'processor':>12}")
    with tempfile.TemporaryDirectory() as folder:
        with Server(folder) as server:
            form = {"formula": "y ~ x + C(g)", "name": "wide"}
            files = {"file": synthetic_csv(5 * LEVELS)}
            fit = partial(server.http.post, "/fit", data=form, files=files, timeout=None)
            measure(server, "Fit and store", fit)
        with Server(folder) as server:
            post = partial(server.http.post, timeout=None)
            predict = partial(post, "/predict")
            steps = {
                "Load, and one row's interval": partial(predict, json=asked | {"data": rows[:1]}),
                "16 rows' intervals": partial(predict, json=asked | {"data": rows}),
                "The same on /v2": partial(
                    post,
                    "/v2/models/wide/infer",
                    json={"inputs": tensors, "parameters": {"interval": "confidence"}},
                ),
                "The same from a file": partial(
                    predict, data=asked, files={"file": synthetic_csv(16)}
                ),
                "Diagnostics": partial(server.http.get, "/diagnostics?model_id=wide", timeout=None),
            }
            for step, send in steps.items():
                measure(server, step, send)
            print(f"In the cache: {server.gauge('fitline_cached_bytes') / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
