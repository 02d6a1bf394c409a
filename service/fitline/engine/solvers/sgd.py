"""Stochastic gradient descent: one row an update."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.linalg import blas

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solution import DescentOptions
from fitline.engine.solvers import variance_reduction
from fitline.engine.solvers.descent import Schedule
from fitline.engine.solvers.working_rows import WorkingRows

# Rows whose updates are worked out together. It changes the speed, not the result.
_RUN = 64


def schedule(rows: WorkingRows, options: DescentOptions) -> Schedule:
    if options.learning_rate is None:
        sampler = variance_reduction.RowSampler(rows, options.seed)
        rate = 0.5 / sampler.squared_length
        epochs = variance_reduction.epochs(sampler, partial(_corrected_steps, rate))
        return Schedule("svrg", rate, epochs)
    return Schedule(
        "plain",
        options.learning_rate,
        _plain(rows, options.learning_rate, options.seed),
        safe_rate=lambda: 1 / float(rows.squared_lengths.max()),
    )


def _row_by_row(z: Matrix, errors: Vector, rate: float) -> Vector:
    """The sum of the steps that updating on each row in turn takes, with no loop over rows.

    A row's error is that at the run's start, less the effect of the earlier rows' steps:
    (I + rate · strictly_lower(ZZᵀ)) · current = errors.
    """
    overlaps = blas.dgemm(rate, z.T, z.T, trans_a=True)
    current: Vector = blas.dtrsv(overlaps, errors, lower=True, diag=True)
    return rate * (current @ z)


def _plain(rows: WorkingRows, rate: float, seed: int) -> Iterator[tuple[Vector, int]]:
    generator = np.random.default_rng(seed)
    w, n = np.zeros(rows.z.shape[1]), len(rows.y)
    while True:
        order = generator.permutation(n)
        for start in range(0, n, _RUN):
            chosen = order[start : start + _RUN]
            z = rows.z.take(chosen, axis=0)
            w = w - _row_by_row(z, z @ w - rows.y[chosen], rate)
        yield w, n


def _corrected_steps(rate: float, drawn: Matrix, gradient: Vector) -> tuple[list[Vector], int]:
    """offset ← offset − rate · (z·zᵀ·offset + gradient), for each drawn row z."""
    drift = rate * gradient
    drifted = (drawn @ drift) * (np.arange(len(drawn)) % _RUN)
    offset, offsets = np.zeros_like(gradient), []
    for start in range(0, len(drawn), _RUN):
        z = drawn[start : start + _RUN]
        errors = z @ offset - drifted[start : start + _RUN]
        offset = offset - _row_by_row(z, errors, rate) - len(z) * drift
        offsets.append(offset)
    return offsets, len(drawn)
