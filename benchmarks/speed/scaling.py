"""Whether time and memory grow no faster than the job does."""

import tracemalloc

import numpy as np

from benchmarks.speed.measuring import Row, duration, print_table, race, synthetic
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

BASE = (1_000_000, 20)
# Growth up to this many times the job's own is put down to caches and noise.
SLACK = 1.5


def report() -> bool:
    header = ["Engine", "Time", "Against the first", "Job's growth", "Peak memory", "Of the input"]
    return print_table(header, _rows())


def _rows():
    base, _ = measured = _measure(*BASE)
    yield _row("1,000,000 × 20", BASE, measured, base, 1)
    yield _row("10,000,000 × 20", (10**7, 20), _measure(10**7, 20), base, 10)
    # QR takes rows × columns² operations.
    yield _row("200,000 × 500", (200_000, 500), _measure(200_000, 500), base, 0.2 * (502 / 22) ** 2)
    # Written out, the category would make the job 2,200 times as large and take 8 GB.
    wide = _measure(1_000_000, 21, levels=1000)
    yield _row("1,000,000 × 20 and a 1,000-level category", (1_000_000, 21), wide, base, None)


def _measure(n_rows, n_features, levels=0):
    x, y = synthetic(n_rows, n_features)
    if levels:
        x[:, 0] = np.random.default_rng(1).integers(0, levels, n_rows)
        y += np.sin(x[:, 0])
    options = FitOptions(categorical=["x1"] if levels else None)
    seconds = race({"fit": lambda: fit(Arrays(x, y), options)}, 3)["fit"]
    tracemalloc.start()
    fit(Arrays(x, y), options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def _row(work, shape, measured, base, growth):
    (seconds, peak), size = measured, shape[0] * (shape[1] + 1) * 8
    met = peak < 2.5 * size and (growth is None or seconds / base <= SLACK * growth)
    cells = [work, duration(seconds), f"{seconds / base:.1f}×", f"{growth:.0f}×" if growth else ""]
    return Row(
        [*cells, f"{peak / 1e6:,.0f} MB", f"{peak / size:.2f}×{'' if met else ' **missed**'}"], met
    )
