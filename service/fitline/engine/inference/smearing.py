"""Duan's smearing: what the errors add, on average, once a transformed target is turned back."""

from typing import Self

import numpy as np

from fitline.engine.residuals import ResidualBlock


class SmearingSums:
    """Of the raw residuals e: Σe, Σe² and Σexp(e)."""

    def __init__(self) -> None:
        self.sums = np.zeros(3)

    def add(self, part: ResidualBlock) -> None:
        errors = part.scaled / part.root_weights
        with np.errstate(over="ignore"):
            self.sums += [errors.sum(), errors @ errors, np.exp(errors).sum()]

    def merge(self, later: Self) -> None:
        self.sums += later.sums
