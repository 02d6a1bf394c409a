"""Records how a release stores models, for later releases to be tested against.

    python -m tests.model.record_stores tests/model/format_2

Run it once for each new format. It uses HTTP alone, so it also runs in an earlier release's clone.
"""

import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from tests.support.postgres import Postgres
from tests.support.server import Server, wait_until

FITS = {
    "plain": {"formula": "y ~ x + g", "cv": 3, "test_size": 0.2},
    "curved": {"formula": "y ~ x + near", "weights": "w"},
    "robust": {"formula": "log(y) ~ poly(x, 2) + rare + gappy", "covariance": "hc3"},
    "clustered": {"formula": "y ~ 0 + x + twice + g", "covariance": "cluster", "cluster": "rare"},
    "selected": {"target": "y", "select": "bic", "missing": "fill", "min_level_count": 3},
    "lasso": {"formula": "y ~ x + near + I(x^2)", "solver": "lasso", "keep_sample": False},
    "pls": {"formula": "y ~ x + near + gappy", "solver": "pls"},
    "stopped": {"formula": "y ~ x + near", "solver": "batch", "max_epochs": 3, "cv": 2},
}


def synthetic_rows(n=80):
    generator = np.random.default_rng(0)
    x, noise, other = generator.uniform(1, 5, n), *generator.normal(size=(2, n))
    columns = {"x": x, "near": x + other / 20, "twice": 2 * x, "w": 1.0 + np.arange(n) % 3}
    columns |= {"y": np.exp(x / 2 + noise / 8), "g": generator.choice(["a", "b", "c"], n)}
    rows = {name: values.tolist() for name, values in columns.items()}
    rows["rare"] = ["alone", *generator.choice(["p", "q", "r", "s"], n - 1).tolist()]
    rows["gappy"] = [None if at % 16 == 5 else value for at, value in enumerate(other.tolist())]
    return rows


def answers(http, reference, rows):
    """All that a caller can learn of a model."""
    some = {name: values[:6] for name, values in rows.items()}
    request = {"model_id": reference, "data": some, "unseen": "skip"}
    return {
        "fit": http.get(f"/models/{reference}").json(),
        "metrics": http.get("/metrics", params={"model_id": reference}).json(),
        "diagnostics": http.get("/diagnostics", params={"model_id": reference}).json(),
        "predict": http.post("/predict", json=request | {"interval": "prediction"}).json(),
        "rows": http.post("/diagnostics", json=request | {"data": rows}).json(),
    }


def fill(folder, store):
    rows = synthetic_rows()
    with Server(folder, store=store) as server:
        http = server.http
        for name, options in FITS.items():
            server.fit(data=rows, name=name, **options)
        http.put("/models/plain/aliases/live", json={"version": 1}).raise_for_status()
        headers = {"Idempotency-Key": "once", "Prefer": "respond-async"}
        job = http.post("/models/plain/append", json={"data": rows}, headers=headers).json()
        wait_until(lambda: http.get(f"/jobs/{job['job_id']}").json()["model_id"])
        references = [*FITS, "plain@live"]
        return {
            "rows": rows,
            "list": http.get("/models").json(),
            "answers": {name: answers(http, name, rows) for name in references},
            "exports": {name: http.get(f"/models/{name}/export").text for name in references},
        }


def record(target):
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        path, url = Path(scratch) / "models.db", postgres.new_database()
        recorded = {"sqlite": fill(scratch, path), "postgresql": fill(scratch, url)}
        with closing(sqlite3.connect(path)) as connection:
            recorded["sqlite"]["sql"] = "\n".join(connection.iterdump())
        lines = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", url], text=True)
        statements = (line for line in lines.splitlines() if not line.startswith(("\\", "--")))
        recorded["postgresql"]["sql"] = "\n".join(statements)
    del recorded["postgresql"]["exports"]
    target.mkdir(exist_ok=True)
    (target / "stores.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))


if __name__ == "__main__":
    record(Path(sys.argv[1]))
