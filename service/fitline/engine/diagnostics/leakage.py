"""Features that seem to be worked out from the target, or the target from them."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy import special

from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE, unit_length
from fitline.engine.linalg import Indices, Matrix, Vector, sum_of_squares

MIN_ROWS = 30
# Shares of the target's variance that are left unexplained.
_NEARLY, _EXACTLY = 0.01, 1e-4
_OF_A_SUM, _OF_A_PRODUCT = 1e-3, 3e-3  # A ratio is often rounded, or has 1 added.
_STRONGEST, _MOST_SERIES = 3, 60
_NEAR_A_CUT = 8


@dataclass(frozen=True)
class Leak:
    how: Literal["copy", "sum", "product", "bands"]
    series: list[int]
    explained: float  # the share of the variance of the target, or of its ranks or its log


def find_leak(series: Matrix, y: Vector, sources: Indices, *, is_close: bool) -> Leak | None:
    """`sources` gives one number to the series that come from one column of the table. `is_close`
    says that the model leaves little unexplained, as it must if the target is a sum of its terms.

    A lone feature that fits closely is a calibration, so it takes two or more.
    """
    if len(y) < MIN_ROWS or len(set(sources.tolist())) < 2 or y.min() == y.max():
        return None
    target, y_ranks = _centred(y), cache(lambda: _ranks(y))
    strength = np.abs((centred := _centred(series)) @ target)
    ranked = np.argsort(-strength, kind="stable")[:_MOST_SERIES]
    for at in ranked[:_STRONGEST][strength[ranked[:_STRONGEST]] > 0.3].tolist():
        others = ranked[sources[ranked] != sources[at]]
        if strength[at] > 0.5 and (explained := _copies(series[at], y, y_ranks(), centred[others])):
            return Leak("copy", [at], explained)
        labels = _labels(series[sources == sources[at]], series[at])
        if _are_bands(labels, y) or _are_bands(y, series[at]):
            return Leak("bands", [at], float(strength[at] ** 2))
    if is_close and (sum_found := _sums_to(series[ranked], y, _OF_A_SUM, spare=1)):
        return Leak("sum", sorted(ranked[sum_found[0]].tolist()), sum_found[1])
    rows = y > 0
    positive = ranked[((series[ranked] > 0) | ~rows).all(axis=1)]
    if len(positive) >= 2 and rows.sum() >= MIN_ROWS:
        logs = np.log(series[positive].compress(rows, axis=1))
        if product := _sums_to(logs, np.log(y[rows]), _OF_A_PRODUCT, spare=0):
            return Leak("product", sorted(positive[product[0]].tolist()), product[1])
    return None


def _centred(series: Matrix) -> Matrix:
    series = series - series.mean(axis=-1, keepdims=True)
    largest = np.abs(series).max(axis=-1, keepdims=True)
    return unit_length(series / np.where(largest > 0, largest, 1.0))


def _ranks(values: Vector) -> Vector:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[level])


def _copies(x: Vector, y: Vector, y_ranks: Vector, others: Matrix) -> float | None:
    """A copy leaves the other features nothing to explain, though they do predict the target."""
    pair, ranks = _centred(np.array([x, y])), _centred(np.array([_ranks(x), y_ranks]))
    # A far row alone can make values agree, and a shared trend can make ranks agree.
    by_value, by_rank = float(pair[0] @ pair[1]) ** 2, float(ranks[0] @ ranks[1]) ** 2
    left = 1 - by_rank if by_rank > 1 - _EXACTLY else max(1 - by_value, (1 - by_rank) / 5)
    if left > _NEARLY or len(others) > len(y) / 3:
        return None
    scale = pair if by_value >= by_rank else ranks
    alone, beside = _left_by(others, scale[1]), _left_by(np.vstack([others, scale[0]]), scale[1])
    p_value = special.betainc((len(y) - len(others) - 1) / 2, len(others) / 2, alone)
    predicts = p_value < FALSE_ALARM_RATE and 20 * left < alone < 0.95
    is_idle = beside > 0.8 * (1 - max(by_value, by_rank))
    is_exact = 1 - by_value < 1e-10 and len(others) > 1
    return max(by_value, by_rank) if is_exact or (predicts and (is_idle or left < 1e-10)) else None


def _slopes(series: Matrix, target: Vector) -> Vector:
    return np.asarray(np.linalg.lstsq(series @ series.T, series @ target, rcond=1e-12)[0])


def _left_by(series: Matrix, target: Vector) -> float:
    return min(1.0, sum_of_squares(target - _slopes(series, target) @ series))


def _labels(kin: Matrix, own: Vector) -> Vector:
    """A category is judged whole, since one level may lie apart by chance."""
    are_indicators = len(kin) > 1 and ((kin == 0) | (kin == 1)).all()
    return np.arange(1.0, len(kin) + 1) @ kin if are_indicators else own


def _are_bands(labels: Vector, values: Vector) -> bool:
    """Whether the labels are the values, cut at thresholds. Natural groups that do not overlap
    thin out where they meet, and a cut runs through the thick of the rows."""
    lowest = labels == labels.min()
    inside, outside = values[lowest], values[~lowest]
    if len(inside) < _NEAR_A_CUT or len(outside) < _NEAR_A_CUT:
        return False
    if ((outside >= inside.min()) & (outside <= inside.max())).any():
        return False
    distinct, place = np.unique(values, return_inverse=True)
    label_of = np.zeros(len(distinct))
    label_of[place] = labels
    cuts = np.flatnonzero(np.diff(label_of))
    if (label_of[place] != labels).any() or len(cuts) + 1 != len(np.unique(labels)):
        return False
    half, steps = _NEAR_A_CUT // 2, np.diff(distinct)
    if len(distinct) < _NEAR_A_CUT * (len(cuts) + 1) / 2:
        return False
    near = [steps[max(0, cut - half) : cut + half + 1].mean() for cut in cuts]
    return bool(
        np.median(near) <= 2 * np.ptp(np.quantile(distinct, [0.1, 0.9])) / (0.8 * len(steps))
    )


def _sums_to(series: Matrix, y: Vector, most: float, spare: int) -> tuple[Indices, float] | None:
    """The two to five series that give the target when added or subtracted, if `spare` are left.
    One row in a hundred may break the rule."""
    if len(y) < 2 * len(series):
        return None
    series, y = series - series.mean(axis=1, keepdims=True), y - y.mean()
    unit, target = _centred(series), _centred(y)
    slopes = _slopes(unit, target)
    parts = np.flatnonzero(np.abs(slopes) > 0.03)
    if not 2 <= len(parts) <= min(5, len(series) - spare):
        return None
    scale = np.abs(y).max()
    gaps = np.sort(np.abs(y - np.sign(slopes[parts]) @ series[parts]) / scale)
    left = sum_of_squares(gaps[: len(y) - len(y) // 100]) / sum_of_squares(y / scale)
    return (parts, 1 - left) if left < most else None
