"""Absorbed effects beside pyfixest and R's fixest, whose Rscript is named by FIXEST_RSCRIPT."""

import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyfixest

from benchmarks.speed.measuring import race, settle, timed_rows
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays

FORMULA = "y ~ x1 + x2 + x3 | worker + plant + year"
# With every core, its default tolerance and classical errors. Reading the file is not timed.
_FIXEST = f"""
suppressMessages(library(fixest))
setFixest_nthreads(0)
arguments <- commandArgs(TRUE)
rows <- as.data.frame(matrix(readBin(arguments[1], "double", 7e6), ncol = 7))
names(rows) <- c("x1", "x2", "x3", "worker", "plant", "year", "y")
rows[4:6] <- lapply(rows[4:6], as.integer)
run <- function(rows) summary(feols({FORMULA}, rows, notes = FALSE), "iid")
invisible(run(rows[rows$worker < 500, ]))
seconds <- numeric()
for (turn in seq_len(arguments[2])) seconds[turn] <- system.time(model <- run(rows))[["elapsed"]]
cat(format(c(median(seconds), coef(model)), digits = 15))
"""


def panel(nested: bool, n: int = 1_000_000) -> pd.DataFrame:
    generator = np.random.default_rng(0)
    worker, plant, year = (generator.integers(0, size, n) for size in (100_000, 5_000, 10))
    if nested:
        moves = generator.integers(-2, 3, n) * (generator.random(n) < 0.1)
        plant = np.clip(worker // 20 + moves, 0, 4_999)

    def effects():
        return sum(generator.normal(size=one.max() + 1)[one] for one in (worker, plant, year))

    x = {f"x{j}": generator.normal(size=n) + effects() for j in (1, 2, 3)}
    y = sum(x.values()) + effects() + generator.normal(size=n)
    return pd.DataFrame(x | {"worker": worker, "plant": plant, "year": year, "y": y})


def fixest(frame: pd.DataFrame, rounds: int) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "rows"), Path(folder, "fit.R")
        frame.to_numpy(float).T.tofile(data)
        script.write_text(_FIXEST)
        settle()
        command = [os.environ.get("FIXEST_RSCRIPT", "Rscript"), script, data, str(rounds)]
        seconds, *slopes = map(float, subprocess.check_output(command, text=True).split())
    return seconds, slopes


def compared(work: str, nested: bool, targets: dict[str, float]):
    frame = panel(nested)
    features = frame.drop(columns="y")
    arrays = Arrays(features.to_numpy(float), frame["y"].to_numpy(), list(features))

    def ours():
        return [
            row.estimate for row in fit(arrays, FitOptions(formula=FORMULA)).summary.coefficients
        ]

    def theirs():
        return pyfixest.feols(FORMULA, frame, vcov="iid").coef().to_numpy()

    runners = {"Fitline": ours}
    if "pyfixest" in targets:
        np.testing.assert_allclose(theirs(), ours(), rtol=1e-4)
        runners["pyfixest"] = theirs
    times = race(runners, rounds=5)
    times["fixest"], slopes = fixest(frame, rounds=1 if nested else 5)
    np.testing.assert_allclose(slopes, ours(), rtol=1e-4)
    yield from timed_rows(work, times, targets)


def rows():
    warnings.filterwarnings("ignore", ".* singleton fixed effect")
    work = "Absorbed effects of 100,000, 5,000 and 10 levels, 1,000,000 × 3"
    yield from compared(work, False, {"fixest": 1, "pyfixest": 1})
    # pyfixest is left out here, where it runs for minutes.
    yield from compared("The same, nearly nested", True, {"fixest": 20})
