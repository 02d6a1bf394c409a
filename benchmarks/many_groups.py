"""How long a model of 1,000,000 groups holds up the server's other answers.

    python -m benchmarks.many_groups

The figures are those of `benchmarks.wide_model`.
"""

import io
import tempfile
from functools import partial

import numpy as np
import polars as pl

from benchmarks.wide_model import measure
from tests.support.server import Server

GROUPS = 1_000_000


def synthetic_parquet(n: int) -> bytes:
    (x, noise), g = np.random.default_rng(0).normal(size=(2, n)), np.arange(n) % GROUPS
    frame = pl.DataFrame({"x": x, "g": g, "y": x + g % 7 + noise})
    frame.with_columns(g="G" + pl.col("g").cast(str)).write_parquet(written := io.BytesIO())
    return written.getvalue()


def main() -> None:
    asked = {"model_id": "many", "interval": "prediction"}
    print(f"{'':34}{'step':>10}{'/health':>12}{'processor':>12}")
    with tempfile.TemporaryDirectory() as folder:
        with Server(folder) as server:
            form = {"formula": "y ~ x", "by": "g", "name": "many"}
            files = {"file": synthetic_parquet(5 * GROUPS)}
            fit = partial(server.http.post, "/fit", data=form, files=files, timeout=None)
            measure(server, "Fit and store", fit)
        with Server(folder) as server:
            get, predict = (
                partial(server.http.get, timeout=None),
                partial(server.http.post, "/predict", timeout=None),
            )
            steps = {
                "Load, and one row's interval": partial(
                    predict, json=asked | {"data": [{"x": 0.1, "g": "G7"}]}
                ),
                "A misspelt key": partial(predict, json=asked | {"data": [{"x": 0.1, "g": "g7"}]}),
                "1,000 rows from a file": partial(
                    predict, data=asked, files={"file": synthetic_parquet(1000)}
                ),
                "The fit's answer": partial(get, "/models/many"),
                "One group's metrics": partial(get, "/metrics?model_id=many&group=G7"),
                "The 100 worst groups": partial(get, "/models/many/groups?sort=-verdict"),
                "The report": partial(get, "/models/many/report"),
            }
            for step, send in steps.items():
                measure(server, step, send)
            print(f"In the cache: {server.gauge('fitline_cached_bytes') / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
