"""Rows that Cook's distance misses: outliers that hide each other, and rows of leverage 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fitline.engine.blocks import Block, run_pass
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE, unit_length
from fitline.engine.exposure import plain_hat
from fitline.engine.factor import factorise
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Mask, Vector, norms, sum_of_squares
from fitline.engine.mm.bisquare import M_CUTOFF
from fitline.engine.mm.start import QUICK, s_estimate
from fitline.engine.residuals import FULL_LEVERAGE, LISTED_ROWS, ResidualBlock
from fitline.engine.shifted import ShiftedBlock
from fitline.engine.solution import Solution
from fitline.engine.summary import Summariser, typical_row

_SEARCHED_ROWS, _ROWS_A_COLUMN = 250, 8
_MOST_COLUMNS = 60
# In standard deviations of the other rows: where their errors end, and where outliers' begin.
_NEAR, _FAR = 3.0, 7.0
_MOST_BETWEEN = 0.1
# A target that is one value this often is a count or has a floor, and its other values are real.
_MOST_TIED = 0.4


@dataclass(frozen=True)
class Outliers:
    found: Mask  # of the sample's rows
    size: float  # their median error, in standard deviations of the other rows' errors
    pull: float  # how far they move the other rows' fitted values, in the same units
    unexplained: float  # the share of the RSS that is left without them


@np.errstate(all="ignore")
def find_outliers(sample: Block, intercept: bool) -> Outliers | None:
    """Rows that stand well apart from the others. None if there is only a tail, or no telling.

    A quick S-estimate picks the suspects, and least squares on the other rows judges them.
    """
    n, width = len(sample.y), sample.n_columns + intercept
    if not 0 < width <= min(_MOST_COLUMNS, n / 2.5):
        return None
    order = np.argsort(random_keys(sample.rows, 0, "outliers"))
    searched = sample.take(order[: max(_SEARCHED_ROWS, _ROWS_A_COLUMN * width)])
    shift = typical_row(searched) * intercept
    start = s_estimate(searched, shift, np.arange(1 - intercept, len(shift)), 0, QUICK)
    rows = ShiftedBlock(sample, shift)
    found = ~(np.abs(rows.y - rows.times(start.theta)) < M_CUTOFF * start.scale)
    if not 0 < found.sum() < (n - width) / 2:
        return None

    z = rows.expanded()
    for _ in range(2):
        summary = run_pass(lambda: Summariser(shift), [sample.take(~found)]).summary()
        others = factorise(summary, intercept)
        errors = rows.y - z @ others.solve()
        spread = max(math.sqrt(others.least_rss / others.df_resid), start.least_scale)
        # A level that the others lack has a huge leverage here, which clears its rows.
        sizes = np.abs(errors) / spread
        sizes[found] /= np.hypot(1.0, norms(z[found] @ plain_hat(summary), axis=1))
        if (cleared := found & (sizes <= M_CUTOFF)).sum() in (0, found.sum()):
            break
        found &= ~cleared
    if not (found := found & ~cleared).any() or _is_tied(sample.y[~found]):
        return None
    if (size := float(np.median(sizes[found]))) < _FAR or _is_a_tail(sizes, size):
        return None
    whole = factorise(
        summary.merged(run_pass(Summariser, [sample.take(found)]).summary()), intercept
    )
    if not _is_significant(n, int(found.sum()), others.df_resid, whole.least_rss / spread**2):
        return None
    moved = (z @ (whole.solve() - others.solve()))[~found] / spread
    pull = math.sqrt(sum_of_squares(moved) / len(moved))
    return Outliers(found, size, pull, others.least_rss / whole.least_rss)


def _is_tied(values: Vector) -> bool:
    return bool(np.unique(values, return_counts=True)[1].max() > _MOST_TIED * len(values))


def _is_significant(n: int, k: int, df: int, whole_rss: float) -> bool:
    """The F test of k rows' shifts, allowing for every set of k that could have been picked.
    `whole_rss` is in units of the other rows' variance."""
    log_sets = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
    share = min(1.0, df / whole_rss)
    if (p_value := special.betainc(df / 2, k / 2, share)) > 0:
        return bool(math.log(p_value) + log_sets < math.log(FALSE_ALARM_RATE))
    # Too small for a double. This is the leading term of its log.
    log_p = (
        special.xlogy(df / 2, share) + k / 2 * math.log1p(-share) - special.betaln(df / 2, k / 2)
    )
    return bool(log_p + log_sets < 0)


def _is_a_tail(sizes: Vector, typical: float) -> bool:
    """A tail thins out slowly. Wrong rows leave a nearly empty stretch short of themselves."""
    far = int((sizes > min(max(typical / 2, 5.0), 10.0)).sum())
    by_chance = 0.005 * len(sizes) + 0.5
    return int((sizes > _NEAR).sum()) - far - by_chance > _MOST_BETWEEN * far


class LoneRows:
    """The rows of leverage 1 on which a coefficient among `columns` rests."""

    def __init__(self, solution: Solution, columns: Sequence[int]) -> None:
        self.solution, self.positions = solution, [column + 1 for column in columns]
        self.rows: list[int] = []

    def add(self, part: ResidualBlock) -> None:
        lone = np.flatnonzero(part.leverage >= FULL_LEVERAGE)
        if len(lone) and self.positions and len(self.rows) < LISTED_ROWS:
            hat, block = (
                self.solution.hat,
                ShiftedBlock(part.block.take(lone), self.solution.line.shift),
            )
            # What each row's error does to each coefficient, in its standard errors.
            axes = unit_length(hat[self.positions])
            effects = np.array([block.times(hat @ axis) for axis in axes])
            self.rows += part.block.rows[lone[np.abs(effects).max(axis=0) > 1e-4]].tolist()

    def merge(self, later: Self) -> None:
        self.rows += later.rows
