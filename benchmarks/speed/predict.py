"""Predictions over HTTP."""

import json
import re
import statistics
import subprocess

import numpy as np
import orjson

from benchmarks.speed import services
from benchmarks.speed.measuring import against, race, synthetic, timed_rows

ROUNDS = 5


def rows():
    x, y = synthetic(100_000, 10)
    with services.ours() as server, services.stock() as stock:
        urls = {"Fitline": server.url, "stock": stock}
        path = server.folder / "body.json"
        path.write_text(json.dumps({"X": x[:1000].tolist(), "y": y[:1000].tolist()}))
        ids = {
            name: services.post_json(f"{url}/fit", path)["model_id"] for name, url in urls.items()
        }

        def body(name, **fields):
            path = server.folder / f"{name}-{len(fields['X'])}-{len(fields)}.json"
            path.write_bytes(orjson.dumps({"model_id": ids[name], **fields}))
            return f"{urls[name]}/predict", path

        yield from _one_row(body, x[:1].tolist(), stock)
        bodies = {name: body(name, X=x.tolist()) for name in urls}
        runners = {name: lambda to=to: services.post_json(*to) for name, to in bodies.items()}
        np.testing.assert_allclose(*(run()["predictions"] for run in runners.values()), atol=1e-9)
        yield from timed_rows("`/predict`, 100,000 rows of 10", race(runners, 7), {"stock": 4})


def _one_row(body, row, stock):
    loads = {name: body(name, X=row) for name in ("Fitline", "stock")}
    rates = _rates(loads | {"empty route": (f"{stock}/empty", loads["stock"][1])})
    yield _compared("`/predict`, one row of 10, 16 connections", rates, "stock", 3)
    yield _compared("", rates, "empty route", 0.7)
    loads = {name: body(name, X=row, interval="prediction") for name in ("Fitline", "stock")}
    np.testing.assert_allclose(*(services.post_json(*load)["upper"] for load in loads.values()))
    yield _compared("The same with a prediction interval", _rates(loads), "stock", 50)


def _compared(work, rates, peer, target):
    ours = f"{rates['Fitline']:,.0f}/s" if work else ""
    return against(
        work, ours, f"{peer} {rates[peer]:,.0f}/s", rates["Fitline"] / rates[peer], target
    )


def _rates(loads):
    """Median requests a second. The servers take turns."""
    rounds = [{name: _wrk(*load) for name, load in loads.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(rates[name] for rates in rounds) for name in loads}


def _wrk(url, path):
    script = path.with_suffix(".lua")
    script.write_text(
        f'wrk.method = "POST"\nwrk.body = io.open("{path}"):read("*a")\n'
        'wrk.headers["Content-Type"] = "application/json"\n'
    )
    output = subprocess.check_output(["wrk", "-t1", "-c16", "-d2s", "-s", script, url], text=True)
    assert "Non-2xx" not in output, output
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])
