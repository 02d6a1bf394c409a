"""Many-level categories as ordinary terms, from a CSV file in memory to the fit's answer.

To compare with another release, set FITLINE_EARLIER to its `service` folder.
"""

import os
import subprocess
import sys

import numpy as np
import polars as pl

from benchmarks.speed.measuring import Row, against, duration, race
from fitline.contract.options import FitOptions, ReadOptions
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.fit import fit
from fitline.tables.files import read_file

# As `scaling`: growth up to this many times the job's own is put down to caches and noise.
SLACK = 1.5
_TIMED = """
import statistics, sys, time
from fitline.contract.options import FitOptions, ReadOptions
from fitline.operations.fit import fit
from fitline.tables.files import read_file
data, seconds = sys.stdin.buffer.read(), []
for _ in range(3):
    started = time.perf_counter()
    fit(read_file(data, ReadOptions()), FitOptions(formula=sys.argv[1])).result()
    seconds.append(time.perf_counter() - started)
print(statistics.median(seconds))
"""


def synthetic_csv(n: int, *levels: int) -> bytes:
    generator = np.random.default_rng(0)
    columns = {f"x{j}": generator.normal(size=n).round(4) for j in (1, 2, 3)}
    y = sum(columns.values()) + generator.normal(size=n)
    for name, count in zip("abc", levels, strict=False):
        codes = generator.permutation(np.arange(n) % count)
        y += generator.normal(size=count)[codes]
        columns[name] = [f"{name}{code}" for code in codes]
    return pl.DataFrame(columns | {"y": y.round(4)}).write_csv().encode()


def seconds_of(data: bytes, formula: str, **environment: str) -> float:
    """In a process of its own, so that each release is timed alike."""
    command = [sys.executable, "-c", _TIMED, formula]
    return float(subprocess.check_output(command, input=data, env=os.environ | environment))


def compared(work: str, data: bytes, formula: str, target: float | None) -> Row:
    ours = seconds_of(data, formula)
    if not (folder := os.environ.get("FITLINE_EARLIER")):
        return Row([work, duration(ours), "", "", ""])
    earlier = seconds_of(data, formula, PYTHONPATH=folder)
    peer = f"The earlier release {duration(earlier)}"
    return against(work, duration(ours), peer, earlier / ours, target)


def steps(levels: int) -> tuple[dict[str, float], int]:
    data = synthetic_csv(4 * levels, levels)

    def fitted():
        model = fit(read_file(data, ReadOptions()), FitOptions(target="y"))
        return model, model.result()

    model = fitted()[0]
    stored = storage.dump(model)
    runners = {
        "Fit": fitted,
        "Load": lambda: storage.load(stored),
        "Append to": lambda: append(model, read_file(data, ReadOptions())).result(),
    }
    return race(runners, rounds=5), len(stored)


def rows():
    work = "200,000 × 3 and categories of 500, 300 and 200 levels"
    yield compared(work, synthetic_csv(200_000, 500, 300, 200), "y ~ .", 10)
    work = "200,000 rows, a slope for each of 500 levels"
    yield compared(work, synthetic_csv(200_000, 500), "y ~ a*x1", None)
    (few, _), (many, size) = steps(800), steps(3200)
    for step, seconds in many.items():
        linear = f"Four times that of 800 levels: {duration(4 * few[step])}"
        work, ratio = f"{step} a model of 3,200 levels", 4 * few[step] / seconds
        yield against(work, duration(seconds), linear, ratio, round(1 / SLACK, 2))
    yield against("Its stored size", f"{size / 1e6:.2f} MB", "5 MB", 5e6 / size, 1)
