"""Gradient descent with every row in every update."""

import math
from collections.abc import Iterator

import numpy as np

from fitline.engine.linalg import Vector
from fitline.engine.solution import DescentOptions
from fitline.engine.solvers.descent import Schedule
from fitline.engine.solvers.working_rows import WorkingRows


def schedule(rows: WorkingRows, options: DescentOptions) -> Schedule:
    if options.learning_rate is None:
        rate = 1 / rows.curvature
        return Schedule("nesterov_momentum", rate, _accelerated(rows, rate))
    return Schedule(
        "plain",
        options.learning_rate,
        _plain(rows, options.learning_rate),
        safe_rate=lambda: 1 / rows.curvature,
        tolerated_growth=1.0,  # at a stable rate, the cost never rises
    )


def _plain(rows: WorkingRows, rate: float) -> Iterator[tuple[Vector, int]]:
    w = np.zeros(rows.z.shape[1])
    while True:
        w = w - rate * rows.gradient(w)
        yield w, 1


def _accelerated(rows: WorkingRows, rate: float) -> Iterator[tuple[Vector, int]]:
    """Nesterov's method, restarted whenever the momentum points uphill."""
    w = ahead = np.zeros(rows.z.shape[1])
    momentum = 1.0
    while True:
        gradient = rows.gradient(ahead)
        previous, w = w, ahead - rate * gradient
        if gradient @ (w - previous) > 0:
            momentum = 1.0
        next_momentum = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        ahead, momentum = w + (momentum - 1) / next_momentum * (w - previous), next_momentum
        yield w, 1
