"""Records an export of each kind of model that joined a format after its stores were recorded.

    python -m tests.model.record_kinds tests/model/format_2

A kind that is in the file already is never recorded again.
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.model.record_stores import answers, synthetic_rows
from tests.support.server import Server

KINDS = {
    "binomial": {"formula": "outcome ~ x + g", "cv": 3},
    "poisson": {"formula": "count ~ x + offset(log(w))", "family": "poisson"},
    "gamma": {"formula": "y ~ s(x) + g", "family": "gamma"},
    "auto": {"target": "outcome", "features": ["x", "g"], "auto": True},
    "remedies": {"formula": "y ~ x + near", "exclude_rows": [7]},
    "mm": {"formula": "y ~ x + g", "solver": "robust"},
    "groups": {"formula": "log(y) ~ x", "by": ["rare"], "cv": 3},
    "absorbed": {"formula": "y ~ x | shop + g", "cluster": ["shop", "rare"]},
    "levels": {"formula": "y ~ x + shop", "weights": "w"},
    "profile": {"formula": "log(y) ~ x + g", "weights": "w", "searched": True},
}


def rows_for_kinds():
    rows, generator = synthetic_rows(200), np.random.default_rng(1)
    x = np.array(rows["x"])
    rows["outcome"] = np.where(generator.logistic(size=200) < x - 3, "won", "lost").tolist()
    rows["count"] = generator.poisson(x * rows["w"]).tolist()
    return rows | {"shop": [f"shop {row % 40}" for row in range(200)]}


def record(path):
    known = json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}
    rows = known.setdefault("rows", rows_for_kinds())
    kinds = known.setdefault("kinds", {})
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server:
        for name in [name for name in KINDS if name not in kinds]:
            fitted = server.fit(data=rows, **KINDS[name])["model_id"]
            text = server.http.get(f"/models/{fitted}/export?sums=true").text
            kinds[name] = {"export": text, "answers": answers(server.http, fitted, rows)}
    path.write_bytes(gzip.compress(json.dumps(known).encode(), mtime=0))


if __name__ == "__main__":
    record(Path(sys.argv[1]) / "kinds.json.gz")
