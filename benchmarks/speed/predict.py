"""Predictions over HTTP."""

import json
import re
import statistics
import subprocess
from functools import partial

import numpy as np
import orjson

from benchmarks.speed import services
from benchmarks.speed.measuring import against, race, settle, synthetic, timed_rows

ROUNDS = 5


def rows():
    x, y = synthetic(100_000, 10)
    with services.ours() as server, services.stock() as stock:
        path = server.folder / "body.json"
        path.write_text(json.dumps({"X": x[:1000].tolist(), "y": y[:1000].tolist()}))
        our_id = services.post_json(f"{server.url}/fit", path)["model_id"]
        their_id = services.post_json(f"{stock}/fit/formula", path)["model_id"]
        models = {
            "Fitline": (f"{server.url}/predict", our_id),
            "stock": (f"{stock}/predict", their_id),
            "tuned stock": (f"{stock}/tuned/predict", their_id),
        }

        def loads(**fields):
            """Each contender's URL and body, once they are seen to give the same answers."""
            found = {}
            for name, (url, model_id) in models.items():
                found[name] = url, server.folder / f"{name}.json"
                found[name][1].write_bytes(orjson.dumps({"model_id": model_id, **fields}))
            field = "upper" if "interval" in fields else "predictions"
            ours, *theirs = (services.post_json(*load)[field] for load in found.values())
            np.testing.assert_allclose(theirs, [ours] * len(theirs), atol=1e-9)
            return found

        plain = loads(X=x[:1].tolist())
        rates = _rates(plain | {"empty route": (f"{stock}/empty", plain["stock"][1])})
        yield _compared("`/predict`, one row of 10, 16 connections", rates, "stock", 3)
        yield _compared("", rates, "tuned stock", None)
        yield _compared("", rates, "empty route", 0.7)

        rates = _rates(loads(X=x[:1].tolist(), interval="prediction"))
        yield _compared("The same with a prediction interval", rates, "stock", 50)
        yield _compared("", rates, "tuned stock", None)

        bodies = loads(X=x.tolist())
        runners = {
            name: partial(services.post_json, *bodies[name]) for name in ("Fitline", "stock")
        }
        yield from timed_rows("`/predict`, 100,000 rows of 10", race(runners, 7), {"stock": 4})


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
    settle()  # A slow server is still at work on the requests that wrk abandoned.
    return float(re.search(r"Requests/sec:\s*(\S+)", output)[1])
