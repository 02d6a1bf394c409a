"""The summary of a model that lacks its cross products."""

import math
from functools import cached_property

import numpy as np

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.summary import Summary
from fitline.errors import InvalidError


def sums_needed() -> InvalidError:
    return InvalidError(
        "sums_left_out",
        "This needs the sums of the model's rows, which its export left out. Export the original "
        "model again with `sums=true`, or save it with --sums, and use that.",
    )


class Margins(Summary):
    """It has each column's mean and spread, NaN where unknown, and refuses whatever reads R."""

    table: Matrix

    def __init__(self, table: Matrix, shift: Vector, n: int, log_weight_sum: float) -> None:
        vars(self).update(table=table, shift=shift, n=n, log_weight_sum=log_weight_sum)

    @staticmethod
    def table_of(weight_sum: float, means: Vector, spreads: Vector) -> Matrix:
        return np.array([np.append(weight_sum, means), np.append(0.0, spreads)])

    @property
    def root(self) -> Matrix:
        raise sums_needed()

    @property
    def weight_sum(self) -> float:
        return float(self.table[0, 0])

    @property
    def means(self) -> Vector:
        return self.table[0, 1:]

    @cached_property
    def spreads(self) -> Vector:
        return self.table[1, 1:]

    @cached_property
    def sizes(self) -> Vector:
        return np.asarray(np.hypot(self.spreads, math.sqrt(self.weight_sum) * self.means))
