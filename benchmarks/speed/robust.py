"""`solver: robust` beside R's lmrob, each with its standard errors. Needs R's robustbase."""

import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed.measuring import race, synthetic, timed_rows
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

_ROWS, _FEATURES, _ROUNDS = 100_000, 10, 5
_LMROB = f"""
table <- matrix(readBin(commandArgs(TRUE), "double", {_ROWS * (_FEATURES + 1)}), {_ROWS})
y <- table[, 1]; x <- table[, -1]
for (round in 0:{_ROUNDS}) cat(system.time(fit <- robustbase::lmrob(y ~ x))[["elapsed"]], "")
cat("\\n", format(coef(fit), digits = 15), "\\n")
"""


def rows():
    x, y = synthetic(_ROWS, _FEATURES)
    y[::10] += 30
    x[5::10, 0] += 20
    with tempfile.TemporaryDirectory() as folder:
        np.vstack([y, x.T]).tofile(path := Path(folder) / "table")
        printed = subprocess.check_output(["Rscript", "-e", _LMROB, path], text=True)
    seconds, estimates = ([*map(float, line.split())] for line in printed.splitlines())

    def ours():
        return fit(Arrays(x, y), FitOptions(solver="robust")).summary.coefficients

    for row, theirs in zip(ours(), estimates, strict=True):
        assert abs(row.estimate - theirs) < 0.01 * row.std_error
    times = race({"Fitline": ours}, _ROUNDS) | {"lmrob": statistics.median(seconds[1:])}
    yield from timed_rows("Robust fit, 100,000 × 10, a fifth wrong", times, {"lmrob": 2})
