"""Whether groups miss a curve, a jump or a product: each by its own rows, or all of them alike."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from fitline.engine.diagnostics.assessment import MIN_SHARE
from fitline.engine.diagnostics.error_checks import MIN_SERIAL_CORRELATION
from fitline.engine.diagnostics.sample_fit import ALREADY_IN, FALSE_ALARM_RATE
from fitline.engine.groups.residuals import Sums
from fitline.engine.groups.stack import squares
from fitline.engine.linalg import Matrix, Vector


@dataclass(frozen=True)
class _Trials:
    """Patterns of one kind, by group and pattern."""

    # Along a third axis: the residuals' correlation with each of the pattern's columns.
    correlations: Matrix
    spent: Matrix  # degrees of freedom; 0 where it cannot be tried


def missed_patterns(sums: Sums, df: Vector) -> tuple[Vector, Vector]:
    """For each group: the share of its errors' variance that its plainest pattern explains, and
    the p-value of that. Patterns under `MIN_SHARE` do not count."""
    halved = sums.bins[..., ::2] + sums.bins[..., 1::2]
    serial = sums.serial[:, 0] / df
    kinds = [_of_probes(sums.probes, df), *(_of_bins(b, df, serial) for b in (halved, sums.bins))]
    kinds = [one for one in kinds if one.spent.size]
    tried = np.maximum(sum(np.count_nonzero(one.spent, axis=1) for one in kinds), 1)
    found = [test(one, df) for one in kinds for test in (_own, _shared)]
    shares, p_values = np.array(found).swapaxes(0, 1)
    plainest = p_values.argmin(axis=0), np.arange(len(df))
    return shares[plainest], np.minimum(p_values[plainest] * tried, 1.0)


def _of_probes(probes: Matrix, df: Vector) -> _Trials:
    whole = probes[:, :, -1]
    fresh = whole - squares(probes[:, :, :-2])
    tried = fresh > ALREADY_IN * whole
    correlations = np.where(tried, probes[:, :, -2] / np.sqrt(fresh * df[:, None]), 0.0)
    return _Trials(correlations[:, :, None], tried.astype(np.float64))


def _of_bins(bins: Matrix, df: Vector, serial: Vector) -> _Trials:
    weights, totals = bins[:, :, 0], np.einsum("...b->...", bins)
    pulls = bins[:, :, 1] - weights * (totals[:, :, 1:] / totals[:, :, :1])
    # The model has the level and the line, so it takes a third bin to show anything.
    spent = np.maximum(np.einsum("...b->...", np.sign(weights)) - 2, 0.0)
    # Errors that run in streaks fill the bins of a trend as a curve would.
    serial = np.where(serial >= MIN_SERIAL_CORRELATION, np.minimum(serial, 0.999), 0.0)
    pulls *= ((spent > 0) * np.sqrt((1 - serial) / (1 + serial) / df)[:, None])[:, :, None]
    return _Trials(pulls / np.sqrt(weights + 1e-300), spent)


def _own(trials: _Trials, df: Vector) -> tuple[Vector, Vector]:
    explained = squares(trials.correlations)
    excess = (explained * df[:, None] - trials.spent) / np.sqrt(trials.spent)
    best = np.arange(len(df)), np.where(trials.spent > 0, excess, -np.inf).argmax(axis=1)
    explained, spent = np.minimum(explained[best], 1.0), trials.spent[best]
    share, p_value = explained - (spent - 1) / df, np.ones(len(df))
    at = (spent > 0) & (share >= MIN_SHARE) & (explained * df > 2 * spent)
    p_value[at] = special.betainc((df - spent)[at] / 2, spent[at] / 2, 1 - explained[at])
    return share, p_value


def _shared(trials: _Trials, df: Vector) -> tuple[Vector, Vector]:
    """Small groups can each hide what they show together. This goes by how far different groups
    agree, so no one group decides it. It then holds for each group that cannot rule it out."""
    shares, p_values = np.zeros(len(df)), np.ones(len(df))
    each = trials.correlations
    total, own = each.sum(axis=0), squares(each)
    agreement = squares(total) - own.sum(axis=0)
    sizes = agreement / max(1, len(each) * (len(each) - 1))
    if (size := sizes[best := sizes.argmax()]) >= MIN_SHARE:
        # Were each group's sign a toss of a coin, the agreement would have twice this variance.
        variance = np.square(each[:, best].T @ each[:, best]).sum() - squares(own[:, best])
        along = trials.correlations[:, best] @ total[best] / np.sqrt(squares(total[best]))
        margin = -special.ndtri(FALSE_ALARM_RATE) / np.sqrt(df)
        holds = along > np.sqrt(size) - np.maximum(margin, np.sqrt(size) / 2)
        holds &= trials.spent[:, best] > 0
        shares[holds] = size
        p_values[holds] = special.chdtrc(1, 1 + agreement[best] / np.sqrt(max(variance, 1e-300)))
    return shares, p_values
