"""What a fit expects to need, against its real peak of memory. Linux only.

    python -m benchmarks.fit_memory [PART OF A NAME]

Each fit runs as a worker runs it, in a new process. All data is synthetic.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import orjson
import polars as pl

from fitline import memory
from fitline.requests.decode import Form, RequestBody
from fitline.requests.tasks import PRELOAD, fit_body
from fitline.workers.protocol import ONE_BLAS_THREAD, pickled

# Format, rows, numeric features, levels of a category, options.
CASES = {
    "CSV, 1,000,000 × 20": ("csv", 1_000_000, 20, 0, {}),
    "Parquet, 1,000,000 × 20": ("parquet", 1_000_000, 20, 0, {}),
    "Parquet, 5,000,000 × 2": ("parquet", 5_000_000, 2, 0, {}),
    "Parquet, 20,000 × 1,000": ("parquet", 20_000, 1_000, 0, {}),
    "Parquet, 50,000 × 300": ("parquet", 50_000, 300, 0, {}),
    "JSON arrays, 200,000 × 20": ("arrays", 200_000, 20, 0, {}),
    "JSON columns, 200,000 × 20": ("columns", 200_000, 20, 0, {}),
    "JSON records, 200,000 × 20": ("records", 200_000, 20, 0, {}),
    "test_size, 1,000,000 × 20": ("parquet", 1_000_000, 20, 0, {"test_size": 0.2}),
    "cv, 1,000,000 × 20": ("parquet", 1_000_000, 20, 0, {"cv": 5}),
    "sgd, 1,000,000 × 20": ("parquet", 1_000_000, 20, 0, {"solver": "sgd", "max_epochs": 2}),
    "1,500 levels": ("parquet", 30_000, 2, 1_500, {}),
    "2,500 levels": ("parquet", 30_000, 2, 2_500, {}),
    "1,500 levels, hc3": ("parquet", 30_000, 2, 1_500, {"covariance": "hc3"}),
    "1,000 levels, cv": ("parquet", 30_000, 2, 1_000, {"cv": 10}),
    "1,000 levels, ridge": ("parquet", 30_000, 2, 1_000, {"solver": "ridge"}),
    "by, 10,000 groups × 100 × 10": ("parquet", 1_000_000, 10, 10_000, {"by": "g"}),
    "by, 100,000 groups × 20 × 3": ("parquet", 2_000_000, 3, 100_000, {"by": "g"}),
    "by, 300,000 groups × 5 × 1": ("parquet", 1_500_000, 1, 300_000, {"by": "g"}),
    "by, 100 groups × 10,000 × 10": ("parquet", 1_000_000, 10, 100, {"by": "g"}),
}


def write_body(path, kind, n_rows, n_features, n_levels, options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, n_features)).round(4)
    y = (x.sum(axis=1) + rng.normal(size=n_rows)).round(4)
    table = pl.DataFrame(x).with_columns(y=y)
    if n_levels:
        table = table.with_columns(g=pl.format("g{}", pl.int_range(n_rows) % n_levels))
    options = {"target": "y", **options}
    if kind in ("csv", "parquet"):
        getattr(table, f"write_{kind}")(path)
        return RequestBody(path, Form([(k, str(v)) for k, v in options.items()], True, 2**30))
    if kind == "arrays":
        rows = {"X": x, "y": y}
    elif kind == "columns":
        rows = {"data": {column.name: column.to_numpy() for column in table}}
    else:
        rows = {"data": orjson.Fragment(table.write_json())}
    path.write_bytes(orjson.dumps(rows | options, option=orjson.OPT_SERIALIZE_NUMPY))
    return RequestBody(path)


def fit(body, expected):
    """`expected` gets the highest mark that any check asked room for."""
    start = memory.held_by(os.getpid())

    def note(size, *_):
        held = memory.held_by(os.getpid()) - start
        expected.value = max(expected.value, held + size)

    memory.require = note
    pickled(fit_body(body, None, None, is_job=False))


def main():
    os.environ.update(ONE_BLAS_THREAD, NUMPY_MADVISE_HUGEPAGE="0")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(PRELOAD))
    print("| Fit | Expected | Peak | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        if "".join(sys.argv[1:]) not in name:
            continue
        with tempfile.TemporaryDirectory() as folder:
            body, expected = write_body(Path(folder) / "body", *case), context.Value("q")
            process = context.Process(target=fit, args=(body, expected))
            process.start()
            start = peak = memory.held_by(process.pid)
            while process.is_alive():
                peak = max(peak, memory.held_by(process.pid))
                time.sleep(0.002)
        assert process.exitcode == 0
        peak -= start
        cells = [name, memory.in_mib(expected.value), memory.in_mib(peak)]
        print("|", " | ".join([*cells, f"{expected.value / peak:.2f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
