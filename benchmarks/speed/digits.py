"""Correct digits of the worst coefficient on NIST's linear regression problems, out of 15."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.speed import peers
from benchmarks.speed.measuring import Row, as_frame, print_table
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays
from tests.reference import nist

_LM = """d <- read.csv(file("stdin"))
cat(sprintf("%.17g", coef(lm(as.formula(commandArgs(TRUE)), d))))"""


def report(folder: Path) -> bool:
    if not folder.is_dir():
        print(f"No digits: NIST's StRD files, such as Filip.dat, are not in {folder}.")
        return True
    solvers = {"Fitline": _ours, **({"R": _r} if shutil.which("Rscript") else {})}
    solvers |= {"statsmodels": peers.statsmodels, "scikit-learn": peers.scikit_learn}
    solvers |= {"glum": peers.glum, "polars-ols": _polars_ols}
    rows = (_row(name, nist.read(folder, name), solvers) for name in nist.DEGREES)
    return print_table(["Problem", "Fitline, `poly`", *solvers], rows)


def _row(name, certified, solvers):
    def digits(solve):
        try:
            estimates = solve(certified.powers, certified.y, certified.intercept)
        except (ArithmeticError, ValueError):
            return "fails"
        return f"{nist.digits(estimates, certified.estimates):.1f}"

    cells = [digits(solve) for solve in solvers.values()]
    by_formula = ""
    if certified.degree > 1:
        formula = f"y ~ poly(x1, {certified.degree})"
        by_formula = digits(lambda _, y, intercept: _ours(certified.x, y, intercept, formula))
    return Row([name, by_formula, *cells], float(by_formula or cells[0]) >= 13)


def _ours(x, y, intercept, formula=None):
    model = fit(Arrays(x, y), FitOptions(fit_intercept=intercept, formula=formula))
    return [row.estimate for row in model.summary.coefficients]


def _r(x, y, intercept):
    command = ["Rscript", "-e", _LM, "y~." if intercept else "y~.-1"]
    output = subprocess.check_output(command, input=as_frame(x, y).write_csv(), text=True)
    return np.array(output.replace("NA", "nan").split(), dtype=float)


def _polars_ols(x, y, intercept):
    return peers.polars_least_squares(as_frame(x, y), intercept)
