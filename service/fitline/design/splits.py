"""Hold-outs and folds, drawn from the seed and the row numbers alone."""

import math
from dataclasses import replace

import numpy as np

from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.engine.hashing import lottery
from fitline.engine.linalg import Indices, Mask
from fitline.errors import InvalidError
from fitline.wording import count

# Tuning uses at least this many folds, so that it still has several inside each fold of `cv`.
TUNING_FOLDS = 10


def held_out(rows: Indices, test_size: float, seed: int) -> Mask:
    # Rounded up, as scikit-learn does; the inner rounding keeps 0.1 × 30 from becoming 4.
    wanted = max(1, math.ceil(round(test_size * len(rows), 9)))
    tickets = lottery(rows, seed, "hold-out")
    return np.asarray(tickets <= np.partition(tickets, wanted - 1)[wanted - 1])


def split(frame: Frame, test_size: float | None, seed: int) -> tuple[Frame, Frame | None]:
    if test_size is None:
        return frame, None
    test = held_out(frame.rows, test_size, seed)
    if test.all():
        raise InvalidError(
            "too_few_rows",
            f"A `test_size` of {test_size:g} leaves none of the {count(len(frame), 'row')} to "
            "fit on. Lower it, or send more rows.",
        )
    return frame.where(~test), frame.where(test)


def with_folds(encoded: Encoded, cv: int | None, tuning: bool, seed: int) -> Encoded:
    """Deals the rows into folds of equal size. A row's fold for `cv` is its number modulo cv."""
    if cv is not None and cv > len(encoded):
        raise InvalidError(
            "too_few_rows",
            f"`cv` asks for {cv} folds, but there are only {count(len(encoded), 'row')}. Lower it.",
        )
    folds = np.empty(len(encoded), dtype=np.intp)
    folds[np.argsort(lottery(encoded.rows, seed, "folds"))] = np.arange(len(encoded))
    return replace(encoded, folds=folds % count_folds(cv, tuning))


def count_folds(cv: int | None, tuning: bool) -> int:
    outer = cv or 1
    return outer * math.ceil(TUNING_FOLDS / outer if tuning else 1)


def has_levels_elsewhere(encoded: Encoded, folds: Indices) -> Mask:
    """False for a row with a level that no other fold holds, which no fit can predict."""
    known, n_folds = np.ones(len(encoded), dtype=bool), int(folds.max()) + 1
    for number in encoded.spec.used_variables:
        if (codes := encoded.codes.get(number)) is not None:
            cells = codes * n_folds + folds
            known &= np.bincount(cells)[cells] < np.bincount(codes)[codes]
    return known
