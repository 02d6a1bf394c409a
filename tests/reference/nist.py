"""Reads NIST's Statistical Reference Datasets for linear least squares."""

import re
from dataclasses import dataclass

import numpy as np

DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": 1}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}


@dataclass
class Certified:
    y: np.ndarray
    x: np.ndarray
    degree: int
    intercept: bool
    estimates: np.ndarray
    errors: np.ndarray
    rse: float
    r2: float

    @property
    def powers(self):
        """The design matrix as doubles, without the ones column."""
        return self.x if self.degree == 1 else self.x ** np.arange(1, self.degree + 1)


def read(folder, name):
    lines = (folder / f"{name}.dat").read_text().splitlines()
    head, rows = "\n".join(lines[30:60]), np.loadtxt(lines[60:])
    table = np.array(re.findall(r"^ *B\d+ +(\S+) +(\S+)", head, re.MULTILINE), dtype=float)
    rse = float(re.search(r"Standard Deviation +([-\d.]\S*)", head)[1])
    r2 = float(re.search(r"R-Squared +(\S+)", head)[1])
    intercept = not name.startswith("NoInt")
    return Certified(rows[:, 0], rows[:, 1:], DEGREES[name], intercept, *table.T, rse, r2)


def digits(ours, certified):
    """The fewest correct digits, out of 15. Where the truth is 0, the error is absolute."""
    ours, certified = np.atleast_1d(np.array(ours, dtype=float), certified)
    errors = np.abs(ours - certified) / np.where(certified == 0, 1, np.abs(certified))
    return max(0.0, -np.log10(max(np.nan_to_num(errors, nan=1).max(), 1e-15)))
