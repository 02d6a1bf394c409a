"""Reads curves backwards: where each row's curve meets its goal, and where its band holds that.

A curve may turn, jump or end, so it is scanned, and each crossing is then narrowed down.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fitline.engine.linalg import Indices, Mask, Matrix, Vector

# For these rows at these places: the curve less the goal, and then the same for the band's ends.
Gaps = Callable[[Indices, Vector], Matrix]

_WITHIN = 129
_FAR = 10.0 ** np.array([2, 3, 4, 6, 9, 12, 20, 40, 80])
_BEYOND = np.append(2.0 ** (np.arange(25) / 2 - 7), _FAR)  # in lengths of the range
_TOWARDS_ZERO = np.concatenate([0.5 ** np.arange(1, 7), 1 / _FAR, [0.0]])


@dataclass(frozen=True)
class Scan:
    places: Vector
    first: int  # the positions of the training range's ends
    last: int

    @classmethod
    def of(cls, low: float, high: float, corners: Sequence[float]) -> Self:
        """`corners` are where a curve may bend or jump."""
        span, at = high - low or 1.0, np.array(corners, dtype=float)
        parts = [np.linspace(low, high, _WITHIN), low - span * _BEYOND, high + span * _BEYOND]
        parts += [at, at - 1e-9 * span, at + 1e-9 * span]
        if low > 0 or high < 0:  # A log or a reciprocal does most of its moving near zero.
            near, far = sorted([low, high], key=abs)
            parts += [near * _TOWARDS_ZERO, np.geomspace(near, far, 33)[1:-1]]
        places = np.unique(np.concatenate(parts))
        ends = np.searchsorted(places, [low, high])
        # Places that differ only by rounding would give one crossing twice.
        is_apart = np.diff(places, prepend=-np.inf) > 1e-13 * np.abs(places)
        is_apart[ends] = True
        places = places[is_apart]
        return cls(places, *np.searchsorted(places, [low, high]).tolist())


class Roots(NamedTuple):
    rows: Indices  # ascending
    places: Vector


def roots(scan: Scan, scanned: Matrix, gaps: Gaps) -> Roots:
    """Those in the training range. Failing any, those where the curve goes on without turning."""
    first, last, steps = scan.first, scan.last, np.diff(scanned)
    rounding = 1e-9 * (np.abs(scanned[:, 1:]) + np.abs(scanned[:, [first, last]]).sum(1)[:, None])
    directions = np.sign(steps) * (np.abs(steps) > rounding)
    before = (directions[:, :first] * np.sign(steps[:, [first]]) >= 0)[:, ::-1]
    after = directions[:, last:] * np.sign(steps[:, [last - 1]]) >= 0
    reached = np.ones(scanned.shape, dtype=bool)
    reached[:, :first] = np.logical_and.accumulate(before, axis=1)[:, ::-1]
    reached[:, last + 1 :] = np.logical_and.accumulate(after, axis=1)
    signs = np.where(reached, np.sign(scanned), np.nan)
    rows, cells = np.nonzero(signs[:, :-1] * signs[:, 1:] < 0)
    places, left = _narrowed(scan, rows, cells, gaps, 0)
    # At a jump or a pole the sign changes too, but the gap does not close.
    ends = np.abs([scanned[rows, cells], scanned[rows, cells + 1]])
    closes = np.abs(left) <= 1e-5 * ends.sum(axis=0)
    hit_rows, hits = np.nonzero(signs == 0)
    rows, places = np.append(rows[closes], hit_rows), np.append(places[closes], scan.places[hits])
    within = (scan.places[first] <= places) & (places <= scan.places[last])
    kept = np.flatnonzero(within | ~np.isin(rows, rows[within]))
    kept = kept[np.lexsort((places[kept], rows[kept]))]
    rows, places = rows[kept], places[kept]
    # Near zero the scan is so fine that one root can show at several places.
    is_apart = np.diff(places, prepend=-np.inf) > 1e-9 * (scan.places[last] - scan.places[first])
    is_new = is_apart | (np.diff(rows, prepend=-1) > 0)
    return Roots(rows[is_new], places[is_new])


class Ends(NamedTuple):
    lower: Vector  # infinite where the band never lets go of the goal
    upper: Vector
    is_split: Mask  # whether some places between them do not belong


def ends(scan: Scan, below: Matrix, above: Matrix, answers: Vector, gaps: Gaps) -> Ends:
    """The least and greatest place whose band holds the goal. Past the training range and the
    answer, the search stops where the band first lets go. If it never does, all places count."""
    n, size = below.shape
    every, positions = np.arange(n), np.arange(size)
    defined, holds = ~np.isnan(below + above), (below <= 0) & (above >= 0)
    cell = np.searchsorted(scan.places, np.nan_to_num(answers, nan=scan.places[scan.first]))
    start, stop = np.minimum(cell - 1, scan.first)[:, None], np.maximum(cell, scan.last)[:, None]
    # What lies past a pole or the end of the domain is another curve.
    stretches = np.cumsum(~defined, axis=1)
    defined &= stretches == stretches[every, np.minimum(cell, size - 1), None]
    lets_go = defined & ~holds
    start = np.where(lets_go & (positions <= start), positions, -1).max(axis=1)
    stop = np.where(lets_go & (positions >= stop), positions, size).min(axis=1)
    outermost = defined.argmax(axis=1), size - 1 - defined[:, ::-1].argmax(axis=1)
    open_below, open_above = (holds[every, at] for at in outermost)
    is_open = (open_below & (start < 0)) | (open_above & (stop == size))
    searched = is_open[:, None] | (positions >= start[:, None]) & (positions <= stop[:, None])
    searched &= defined & ~np.isnan(answers)[:, None]

    lower, upper, crossings = np.full(n, np.nan), np.full(n, np.nan), np.zeros(n)
    for side, is_past in ((1, below > 0), (2, above < 0)):
        changes = (is_past[:, :-1] != is_past[:, 1:]) & searched[:, :-1] & searched[:, 1:]
        rows, cells = np.nonzero(changes)
        places, _ = _narrowed(scan, rows, cells, gaps, side)
        np.fmin.at(lower, rows, places)
        np.fmax.at(upper, rows, places)
        crossings += changes.sum(axis=1)
    for end, is_endless, limit in ((lower, open_below, -np.inf), (upper, open_above, np.inf)):
        end[is_open & is_endless] = limit
        crossings += is_open & is_endless
    found = (crossings >= 2) & ~np.isnan(answers)
    return Ends(np.where(found, lower, np.nan), np.where(found, upper, np.nan), crossings > 2)


def _narrowed(
    scan: Scan, rows: Indices, cells: Indices, gaps: Gaps, side: int
) -> tuple[Vector, Vector]:
    """Each crossing's place, and the gap that is left there."""
    if len(rows) == 0:
        return np.zeros(0), np.zeros(0)
    from scipy.optimize.elementwise import find_root  # Slow to import, and seldom needed.

    def gap(places: Vector, own: Indices) -> Vector:
        return np.asarray(gaps(own.astype(np.intp), places)[side])

    low, high = scan.places[cells], scan.places[cells + 1]
    closest = 1e-17 * float(np.abs(np.append(low, high)).min(initial=1.0)) + 1e-300
    found = find_root(gap, (low, high), args=(rows,), tolerances={"xatol": closest})
    return np.where(found.success, found.x, np.nan), found.f_x
