"""Hold-outs and folds. They depend on the seed and the rows, and not on any partitions."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Mask

# Tuning uses at least this many folds, so that it still has several inside each fold of `cv`.
TUNING_FOLDS = 10
# Ranking the rows takes memory for each. Past this many, a row's own number decides its lot.
MOST_RANKED_ROWS = 10_000_000

# For each row: its lot, which is a fold or a part of one, or `HELD_OUT`.
Lots = NDArray[np.uint8]
HELD_OUT = 255


@dataclass(frozen=True)
class Part:
    """One partition's rows, and the fold or hold-out that each is in."""

    frame: Frame
    lots: Lots | None  # by position in the frame's table


@dataclass(frozen=True)
class Split:
    """Deals rows at random, by their numbers."""

    test_size: float | None
    n_folds: int
    seed: int
    cv: int = 1  # the folds that are scored, each of which joins one or more of the `n_folds`

    @staticmethod
    def of(options: FitOptions, tuning: bool) -> "Split":
        cv = options.cv or 1
        n_folds = cv * math.ceil(TUNING_FOLDS / cv if tuning else 1)
        return Split(options.test_size, n_folds, options.seed, cv)

    @property
    def divides(self) -> bool:
        return self.test_size is not None or self.n_folds > 1

    def rank(self, usable: Mask) -> Lots:
        """Holds out exactly the share asked for, and deals the rest into folds of equal size."""
        rows, lots = np.flatnonzero(usable), np.full(len(usable), HELD_OUT, dtype=np.uint8)
        if self.test_size is not None:
            rows = rows[~held_out(rows, self.test_size, self.seed)]
        if self.n_folds > 1:
            rows = rows[np.argsort(random_keys(rows, self.seed, "folds"))]
        for fold in range(self.n_folds):
            lots[rows[fold :: self.n_folds]] = fold
        return lots

    def training(self, part: Part) -> Part:
        if not self.divides:
            return part
        lots = self.lots_of(part)
        return Part(part.frame.where(lots[part.frame.rows] != HELD_OUT), lots)

    def test(self, part: Part) -> Frame:
        return part.frame.where(self.lots_of(part)[part.frame.rows] == HELD_OUT)

    def fold_of(self, lots: Indices) -> Indices:
        """The fold of `cv` that scores each of these training lots; −1 if none does."""
        return lots % self.cv

    def trains(self, lots: Indices, fold: int) -> Mask:
        """Which of these lots the fit for that fold may see."""
        return np.asarray(self.fold_of(lots) != fold)

    def lots_of(self, part: Part) -> Lots:
        if part.lots is not None:
            return part.lots
        rows = np.arange(part.frame.table.n_rows) + part.frame.offset
        # Each run of k rows gives one to every fold, starting from a random fold.
        turns = random_keys(rows // self.n_folds, self.seed, "folds") % np.uint64(self.n_folds)
        lots = ((rows + turns.astype(np.intp)) % self.n_folds).astype(np.uint8)
        if self.test_size is not None:
            keys = random_keys(rows, self.seed, "hold-out")
            lots[keys < np.uint64(int(self.test_size * 2**64))] = HELD_OUT
        return lots


def held_out(rows: Indices, test_size: float, seed: int) -> Mask:
    wanted, keys = held_out_count(len(rows), test_size), random_keys(rows, seed, "hold-out")
    return np.asarray(keys <= np.partition(keys, wanted - 1)[wanted - 1])


def held_out_count(n: int, test_size: float) -> int:
    # Rounded up, as scikit-learn does; the inner rounding keeps 0.1 × 30 from becoming 4.
    return max(1, math.ceil(round(test_size * n, 9)))
