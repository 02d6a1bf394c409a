"""SVRG: stochastic updates corrected by a full gradient, so that their noise decays.

Plain stochastic descent at a constant rate never converges; this reaches the optimum.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fitline.engine.linalg import Matrix, Vector
from fitline.engine.solvers.working_rows import WorkingRows

# Epochs start this short and double up to the number of rows: on a large, well-conditioned
# table a few thousand updates gain all that one full gradient allows.
_FIRST_EPOCH_ROWS = 16_384

# From the drawn rows and the full gradient: the offsets from the epoch's start that the
# updates passed through, and the number of updates.
Steps = Callable[[Matrix, Vector], tuple[list[Vector], int]]


class RowSampler:
    """Draws long rows more often and shortens them to match, so no outlier limits the rate."""

    def __init__(self, rows: WorkingRows, seed: int) -> None:
        self.rows = rows
        self.generator = np.random.default_rng(seed)
        self.cumulative = np.cumsum(rows.squared_lengths)
        self.squared_length = float(self.cumulative[-1]) / len(rows.y) or 1.0

    def draw(self, count: int) -> Matrix:
        # Evenly spaced draws, shuffled, cover the rows better than independent ones.
        spots = (np.arange(count) + self.generator.random()) * (self.cumulative[-1] / count)
        chosen = np.searchsorted(self.cumulative[:-1], spots, side="right")
        self.generator.shuffle(chosen)
        lengths = self.rows.squared_lengths[chosen]
        drawn: Matrix = self.rows.z.take(chosen, axis=0)
        drawn *= np.sqrt(self.squared_length / np.where(lengths > 0, lengths, 1.0))[:, None]
        return drawn


def epochs(sampler: RowSampler, steps: Steps) -> Iterator[tuple[Vector, int]]:
    rows = sampler.rows
    w, count = np.zeros(rows.z.shape[1]), _FIRST_EPOCH_ROWS
    while True:
        count = min(count, len(rows.y))
        offsets, updates = steps(sampler.draw(count), rows.gradient(w))
        w = w + np.mean(offsets[len(offsets) // 2 :], axis=0)
        yield w, updates
        count *= 2
