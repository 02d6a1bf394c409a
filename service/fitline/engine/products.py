"""Products of a few long series, held one in each row of a matrix.

They are taken in short runs. For such shapes that is several times quicker than one product, since
BLAS then reads the series without copying, and other threads can work meanwhile.
"""

import numpy as np

from fitline.engine.linalg import THIN, Matrix, slices

# An odd number of cache lines, so that series of whole runs do not compete for the same ones.
RUN = 504
_LINE = 64


def cross_products(left: Matrix, right: Matrix) -> Matrix:
    """left·rightᵀ."""
    whole = left.shape[1] // RUN * RUN
    if whole <= RUN:
        return left @ right.T
    total: Matrix = np.add.reduce(in_runs(left, RUN) @ in_runs(right, RUN).mT)
    if whole < left.shape[1]:
        total += left[:, whole:] @ right[:, whole:].T
    return total


def gram_matrix(series: Matrix) -> Matrix:
    """series·seriesᵀ."""
    if len(series) > THIN:
        return series @ series.T
    # Given one array twice, numpy calls `syrk`, which on so few series takes twice `gemm`'s time.
    gram = np.empty((len(series), len(series)))
    gram[1:] = cross_products(series[1:], series)
    gram[0, 0], gram[0, 1:] = series[0] @ series[0], gram[1:, 0]
    return gram


def combine(weights: Matrix, series: Matrix) -> Matrix:
    """weights·series."""
    out = aligned_empty(len(weights), series.shape[1])
    if len(series) > THIN:
        # Weights are mostly triangular, and panels can skip the zeros that make up half of them.
        for panel in slices(len(weights), THIN):
            used = np.flatnonzero(weights[panel].any(axis=0))
            span = slice(used[0], used[-1] + 1) if len(used) else slice(0)
            np.matmul(weights[panel, span], series[span], out=out[panel])
        return out
    whole = series.shape[1] // RUN * RUN
    if whole:
        np.matmul(weights, in_runs(series, RUN), out=in_runs(out, RUN))
    if whole < series.shape[1]:
        np.matmul(weights, series[:, whole:], out=out[:, whole:])
    return out


def aligned_empty(count: int, length: int) -> Matrix:
    """Starts on a cache line, as malloc's memory does not. BLAS reads it a quarter faster."""
    memory = np.empty(count * length + _LINE // 8)
    start = -memory.ctypes.data % _LINE // 8
    return memory[start : start + count * length].reshape(count, length)


def in_runs(series: Matrix, run: int) -> Matrix:
    """A view with a matrix for each whole run."""
    count = series.shape[1] // run
    return series[:, : count * run].reshape(len(series), count, run).swapaxes(0, 1)
