"""Gradient descent on a few rows an update."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solution import DescentOptions
from fitline.engine.solvers import variance_reduction
from fitline.engine.solvers.descent import Schedule
from fitline.engine.solvers.working_rows import WorkingRows, largest_curvature

_CURVATURE_ROWS = 4096


def schedule(rows: WorkingRows, options: DescentOptions) -> Schedule:
    n = len(rows.y)
    size = min(options.batch_size, n)
    if options.learning_rate is None:
        sampler = variance_reduction.RowSampler(rows, options.seed)
        curvature = largest_curvature(sampler.draw(_CURVATURE_ROWS))
        # A batch is steeper than the whole table, and the more so the smaller it is.
        rate = 1 / (curvature + 2 * sampler.squared_length / size)
        epochs = variance_reduction.epochs(sampler, partial(_corrected_steps, rate, size))
        return Schedule("svrg", rate, epochs)
    last_size = n % size or size
    return Schedule(
        "plain",
        options.learning_rate,
        _plain(rows, options.learning_rate, size, options.seed),
        safe_rate=lambda: 1 / (rows.curvature + float(rows.squared_lengths.max()) / last_size),
    )


def _plain(rows: WorkingRows, rate: float, size: int, seed: int) -> Iterator[tuple[Vector, int]]:
    generator = np.random.default_rng(seed)
    w, starts = np.zeros(rows.z.shape[1]), range(0, len(rows.y), size)
    while True:
        order = generator.permutation(len(rows.y))
        for start in starts:
            chosen = order[start : start + size]
            z = rows.z.take(chosen, axis=0)
            w = w - (rate / len(z)) * ((z @ w - rows.y[chosen]) @ z)
        yield w, len(starts)


def _corrected_steps(
    rate: float, size: int, drawn: Matrix, gradient: Vector
) -> tuple[list[Vector], int]:
    size = min(size, len(drawn))
    drift = rate * gradient
    offset, offsets = np.zeros_like(gradient), []
    for z in drawn[: len(drawn) // size * size].reshape(len(drawn) // size, size, len(gradient)):
        offset = offset - (rate / size) * ((z @ offset) @ z) - drift
        offsets.append(offset)
    return offsets, len(offsets)
