"""Fits over HTTP, from the first byte sent to the last received."""

import shutil
import statistics
import time
import warnings
from contextlib import ExitStack

import httpx
import numpy as np
import orjson

from benchmarks.speed import services
from benchmarks.speed.measuring import as_frame, race, synthetic, timed_rows

_JSON = {"Content-Type": "application/json"}


def rows():
    yield from _first_fits()
    with services.ours() as server, services.stock() as stock:
        yield from _json_fits(server, stock)
        yield from _small_fits(server, stock)
        yield from _csv_fits(server, stock)


def _arrays(n_rows, n_features):
    x, y = synthetic(n_rows, n_features)
    return orjson.dumps({"X": x, "y": y}, option=orjson.OPT_SERIALIZE_NUMPY)


def _check_alike(runners):
    ours, theirs = (runners[name]()["coefficients"] for name in ("Fitline", "stock"))
    np.testing.assert_allclose([row["estimate"] for row in ours], theirs, rtol=1e-8)


def _json_fits(server, stock):
    (body := server.folder / "fit.json").write_bytes(_arrays(100_000, 20))
    runners = {
        "Fitline": lambda: services.post_json(f"{server.url}/fit", body),
        "stock": lambda: services.post_json(f"{stock}/fit", body),
    }
    _check_alike(runners)
    yield from timed_rows("`/fit`, JSON arrays, 100,000 × 20", race(runners, 7), {"stock": 5})


def _first_fits(rounds=5):
    """Each contender is started anew for every round, and is timed on its first request."""
    body, times = _arrays(100_000, 20), {"Fitline": [], "stock": []}

    def first_fit(name, url):
        with httpx.Client(headers=_JSON, timeout=120, trust_env=False) as http:
            started = time.perf_counter()
            answer = http.post(f"{url}/fit", content=body).raise_for_status()
            times[name].append(time.perf_counter() - started)
        return answer.json

    for _ in range(rounds):
        with services.ours() as server:
            ours = first_fit("Fitline", server.url)
        with services.stock() as stock:
            _check_alike({"Fitline": ours, "stock": first_fit("stock", stock)})
    medians = {name: statistics.median(seconds) for name, seconds in times.items()}
    work = "JSON arrays, 100,000 × 20, by httpx, as a new service's first request"
    yield from timed_rows(work, medians, {"stock": 6})


def _small_fits(server, stock):
    body = _arrays(500, 10)
    with httpx.Client(headers=_JSON, trust_env=False) as http:
        runners = {
            name: lambda url=url: http.post(f"{url}/fit", content=body).raise_for_status()
            for name, url in (("Fitline", server.url), ("stock", stock))
        }
        yield from timed_rows("`/fit`, JSON arrays, 500 × 10", race(runners, 100), {"stock": None})


def _csv_fits(server, stock):
    as_frame(*synthetic(1_000_000, 20)).write_csv(path := server.folder / "fit.csv")
    form = ["-F", f"file=@{path}", "-F", "target=y"]
    runners = {
        "Fitline": lambda: services.curl(f"{server.url}/fit", *form),
        "stock": lambda: services.curl(f"{stock}/fit/file", *form),
    }
    _check_alike(runners)
    with ExitStack() as stack:
        if shutil.which("java"):
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            h2o = stack.enter_context(services.h2o_cluster(server.folder))
            runners["H2O"] = lambda: _h2o_fit(h2o, path)
        rested, busy = race(runners, 5), race(runners, 5, primed=True)
    targets = {peer: 2 for peer in runners if peer != "Fitline"}
    yield from timed_rows("`/fit`, CSV by curl, 1,000,000 × 20", rested, targets)
    yield from timed_rows("The same, straight after another such fit", busy, targets)


def _h2o_fit(h2o, path):
    model = h2o.estimators.H2OGeneralizedLinearEstimator(lambda_=0, compute_p_values=True)
    model.train(y="y", training_frame=(frame := h2o.upload_file(str(path))))
    h2o.remove(frame)
