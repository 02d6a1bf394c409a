"""Hold-outs and folds in which a row's lot depends on nothing but the seed and its number."""

from dataclasses import dataclass

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.frame import Frame
from fitline.design.gaps import Gaps
from fitline.design.training import training_frame
from fitline.engine.hashing import lottery
from fitline.engine.linalg import Indices
from fitline.streams.batches import Batch
from fitline.streams.planning import TypedPlan


@dataclass(frozen=True)
class Parted:
    training: Frame
    held_out: Frame | None
    gaps: Gaps


def part(batch: Batch, typed: TypedPlan, options: FitOptions) -> Parted:
    usable, gaps = training_frame(typed.plan, typed.frame(batch), options)
    if options.test_size is None:
        return Parted(usable, None, gaps)
    tickets = lottery(usable.rows + usable.offset, options.seed, "hold-out")
    test = tickets < np.uint64(int(options.test_size * 2**64))
    return Parted(usable.where(~test), usable.where(test), gaps)


def deal(rows: Indices, n_folds: int, seed: int) -> Indices:
    """Each run of `n_folds` rows gives one to every fold, starting from a random fold."""
    turns = lottery(rows // n_folds, seed, "folds") % np.uint64(n_folds)
    return (rows + turns.astype(np.intp)) % n_folds
