"""Times a model's export as SQL, and its query in each database, on synthetic rows.

    python -m benchmarks.sql [rows] [model ...]

Each stores its answer in a new table. `copy` does that with a constant for `prediction`.
"""

import sqlite3
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psutil
import psycopg

from fitline.contract.sql import SqlOptions
from fitline.operations.sql import to_sql
from tests.support.fitting import fit
from tests.support.postgres import Postgres

MODELS = {
    "numbers": ("y ~ a + b + c + d + e", {}),
    "category": ("y ~ a + b + c + d + e + region", {}),
    "smooths": ("y ~ s(a) + s(b) + s(c) + s(a, b) + region", {}),
    "dates": ("y ~ a + day + month(day) + weekday(day)", {}),
    "absorbed": ("y ~ a + b | firm + region", {}),
    "groups": ("y ~ a + b", {"by": ["firm"]}),
}
FIRMS = 10_000
COLUMNS = ", ".join(f"{name} DOUBLE PRECISION" for name in "abcdey")
COLUMNS += ", region TEXT, firm TEXT, day DATE"


def synthetic_rows(n):
    draw = np.random.default_rng(0)
    numbers = dict(zip("abcde", draw.normal(size=(5, n)), strict=True))
    return pl.DataFrame(numbers).with_columns(
        y=np.sin(numbers["a"]) + numbers["b"] + draw.normal(size=n),
        region=draw.choice(["north", "south", "east", "west"], n),
        firm=np.char.add("F", (np.arange(n) % FIRMS).astype(str)),
        day=(np.datetime64("2020-01-01") + draw.integers(2000, size=n)).astype(str),
    )


def processor_seconds(process, work, *arguments):
    before = sum(process.cpu_times()[:2])
    result = work(*arguments)
    return sum(process.cpu_times()[:2]) - before, result


def loaded(rows, path, url):
    """Each database's connection, and the process that does its work."""
    rows.write_csv(path, include_header=False)
    postgres, sqlite, duck = psycopg.connect(url), sqlite3.connect(":memory:"), duckdb.connect()
    for connection in (postgres, sqlite, duck):
        connection.execute(f"CREATE TABLE rows ({COLUMNS})")
    with postgres.cursor().copy("COPY rows FROM STDIN (FORMAT csv)") as copy:
        copy.write(path.read_bytes())
    postgres.execute("ANALYZE rows; SET max_parallel_workers_per_gather = 0")
    sqlite.executemany(f"INSERT INTO rows VALUES ({', '.join('?' * rows.width)})", rows.iter_rows())
    duck.execute(f"COPY rows FROM '{path}'")
    return {
        "postgres": (postgres, psutil.Process(postgres.info.backend_pid)),
        "sqlite": (sqlite, psutil.Process()),
        "duckdb": (duck, psutil.Process()),
    }


def stored(connection, query):
    connection.execute(f"CREATE TABLE scored AS {query}")
    [scored] = connection.execute("SELECT count(prediction) FROM scored").fetchone()
    connection.execute("DROP TABLE scored")
    return scored


def main(n="1000000", *names):
    rows, training = synthetic_rows(int(n)), synthetic_rows(10 * FIRMS).to_dict(as_series=False)
    with tempfile.TemporaryDirectory() as folder, Postgres() as cluster:
        databases = loaded(rows, Path(folder) / "rows.csv", cluster.new_database())
        for dialect, (connection, process) in databases.items():
            copying = "SELECT *, 0.0 AS prediction FROM rows"
            seconds, _ = processor_seconds(process, stored, connection, copying)
            print(f"copy, {dialect}: {seconds:.2f} s")
        for name in names or MODELS:
            model = fit(training, MODELS[name][0], **MODELS[name][1])
            for dialect, (connection, process) in databases.items():
                start = time.process_time()
                query = to_sql(model, SqlOptions(dialect=dialect, table="rows"))
                writing = time.process_time() - start
                seconds, scored = processor_seconds(process, stored, connection, query)
                assert scored == len(rows)
                size = len(query.encode()) / 1000
                print(
                    f"{name}, {dialect}: {size:,.0f} kB in {writing:.3f} s, run in {seconds:.2f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
