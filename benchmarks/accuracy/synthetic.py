"""`auto` on synthetic rows: how often chance bends the model, and what a million rows cost."""

import multiprocessing
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy.tables import as_table
from benchmarks.speed.measuring import Row
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

TRIALS = 50
SHAPES = ((50, 2), (200, 5), (1000, 10), (300, 20))


def plain_rows():
    """Of the numbers one is skewed, and there is an idle category. The target has a log."""
    for truth, strength in (("Noise", 0), ("A straight line", 1)):
        for n, p in SHAPES:
            kept = sum(_stays_plain(n, p, strength, seed) for seed in range(TRIALS))
            met = kept >= 0.9 * TRIALS
            share = f"{kept} of {TRIALS}{'' if met else ' **missed**'}"
            yield Row([truth, f"{n:,} × {p + 1}", share], met)


def _stays_plain(n: int, p: int, strength: float, seed: int) -> bool:
    """Fewer terms are simpler, and so are the same terms under a ridge penalty."""
    random = np.random.default_rng([seed, n, strength])
    x = random.normal(size=(n, p))
    x[:, 0] = np.exp(x[:, 0])
    y = 50 + strength * x @ random.normal(size=p) + random.normal(size=n)
    frame = pd.DataFrame(x).add_prefix("x").assign(g=random.choice(list("abcd"), n), y=y)
    steps = fit(as_table(frame), FitOptions(target="y", auto=True)).summary.auto.steps
    return all(step.action in ("start", "drop", "ridge") for step in steps)


def large_rows():
    for name, bent in (
        ("All straight", 0),
        ("5 curves and a pair", 5),
        ("20 curves and a pair", 20),
    ):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            processor, wall, peak, rmse = pool.apply(_fit_a_million, [bent])
        quick, small = wall < 10, peak < 1e9
        cells = [name, f"{processor:.1f} s", f"{wall:.1f} s{'' if quick else ' **missed**'}"]
        cells += [f"{peak / 1e6:.0f} MB{'' if small else ' **missed**'}", f"{rmse:.3f}"]
        yield Row(cells, quick and small)


def _fit_a_million(bent: int):
    """In a process of its own. Its peak counts the table and the interpreter."""
    random = np.random.default_rng(0)
    x = random.normal(size=(1_000_000, 20))
    y = x @ random.normal(size=20) + random.normal(size=len(x)) + (bent > 0) * x[:, 0] * x[:, 1]
    for column in range(bent):
        y += np.sin(2 * x[:, column])
    processor, wall = time.process_time(), time.perf_counter()
    model = fit(Arrays(x, y), FitOptions(auto=True))
    processor, wall = time.process_time() - processor, time.perf_counter() - wall
    # Not `ru_maxrss`, which starts from the parent's.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]
    return processor, wall, 1024 * int(peak), model.summary.metrics.rmse
