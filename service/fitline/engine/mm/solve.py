"""From a sample's start to the S-estimate of all the rows, and with its scale to the M-estimate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitline.engine.blocks import RowSource
from fitline.engine.bordered import dense
from fitline.engine.factor import Factor, factorise
from fitline.engine.inference.covariance import Covariance
from fitline.engine.linalg import Vector, norms, sum_of_squares
from fitline.engine.mm.bisquare import M_CUTOFF, MEAN_LOSS, S_CUTOFF
from fitline.engine.mm.passes import FinalSums, StepSums
from fitline.engine.mm.sample import draw_sample
from fitline.engine.mm.start import THOROUGH, Start, s_estimate
from fitline.engine.solution import Line, Solution
from fitline.engine.summary import Summary

MOST_PASSES = 200
# In standard errors. The step that is this short is still taken, and squares the distance left.
_TOLERANCE = 1e-5
_LEAST_CURVATURE = 0.02
# Where the loss is this much flatter than on normal errors, a long step may reach another minimum.
_FLAT, _SHORT_STEP = {S_CUTOFF: 0.25, M_CUTOFF: 0.6}, 0.2
# E[weight] / E[ψ'] on normal errors, which makes the robust R² estimate the ordinary one.
_R2_CORRECTION = 1.207617


@dataclass(frozen=True)
class RobustFit:
    scale: float  # of √w · residual
    exact: bool  # whether over half the rows lie on the fit, so that `scale` is only rounding
    r2: float | None
    n_set_aside: int
    set_aside: tuple[int, ...]  # the first of the rows that have no weight
    converged: bool


@dataclass(frozen=True, kw_only=True)
class RobustSolution(Solution):
    """`rss` and `hat` are those of all the rows."""

    fit: RobustFit
    covariance: Covariance | None
    kept: Summary  # of the rows that were not set aside


def solve(factor: Factor, rows: RowSource, indicators: Sequence[int], seed: int) -> RobustSolution:
    shift, n = factor.summary.shift, factor.summary.n
    sample = draw_sample(factor, rows, indicators, seed)
    start = s_estimate(sample, shift, factor.kept, seed, THOROUGH)
    first, found_scale = _minimise(factor, rows, start, S_CUTOFF)
    second, found_fit = _minimise(factor, rows, first, M_CUTOFF)
    line, scale = Line.of(shift, second.theta), second.scale
    sums = rows.run(partial(FinalSums, line, scale, Line.of(shift, first.theta)))
    local, kept, exact = _Quadratic(factor, sums), sums.kept.summary(), scale <= start.least_scale
    rss = 0.0 if exact and kept.n == n else factor.least_rss + factor.excess_rss(line.theta)
    converged = found_scale and found_fit and local.factor.rank == factor.rank
    fit = RobustFit(
        scale=scale,
        exact=exact,
        r2=None if exact else _r_squared(local.factor, line, scale),
        n_set_aside=n - kept.n,
        set_aside=tuple(sums.set_aside),
        converged=converged,
    )
    covariance = _covariance(local, sums, factor) if converged and not exact else None
    return RobustSolution(line, rss, factor.inverse, fit=fit, covariance=covariance, kept=kept)


class _Quadratic:
    """The loss near a fit, along axes in which the weighted rows are orthonormal."""

    def __init__(self, plain: Factor, sums: StepSums) -> None:
        columns = (plain.kept[plain.kept > 0] - 1).tolist() if len(plain.aliased) else None
        self.factor = factorise(sums.weighted.summary(), plain.intercept, columns)
        inverse = dense(self.factor.inverse)
        bend = sums.bend.summary().r[:, :-1] @ inverse
        flattening, rotation = np.linalg.eigh(bend.T @ bend)
        self.curvatures = 1 - flattening
        self._is_flat = self.curvatures < _FLAT[sums.cutoff]
        self.axes, self.gradient = inverse @ rotation, self.factor.projection @ rotation

    def step(self, least_curvature: float) -> Vector:
        """Newton's, or with a least curvature of 1 the reweighted one, which cannot go wrong."""
        longest = np.where(self._is_flat, np.maximum(np.abs(self.gradient), _SHORT_STEP), np.inf)
        step = self.gradient / np.maximum(self.curvatures, least_curvature)
        return np.asarray(np.clip(step, -longest, longest))


def _minimise(factor: Factor, rows: RowSource, start: Start, cutoff: float) -> tuple[Start, bool]:
    """Under the S-estimate's cutoff the scale moves too. Also says whether it converged."""
    theta, scale, least = start.theta, start.scale, start.least_scale
    caution, stride, heading = _LEAST_CURVATURE, math.log(10), 0.0
    earlier_scale, earlier_loss, retreat = scale, math.inf, None
    for _ in range(MOST_PASSES):
        line = Line.of(factor.summary.shift, theta)
        sums = rows.run(partial(StepSums, line, scale, cutoff, earlier_scale))
        loss, slope, loss_as_earlier = sums.totals.tolist()
        rounding = least / scale
        if retreat is not None and loss_as_earlier > earlier_loss * (1 + 1e-12) + rounding:
            theta, scale, caution, retreat = retreat, earlier_scale, 1.0, None
            continue
        if loss >= factor.summary.n:  # No row is near.
            break
        local = _Quadratic(factor, sums)
        step, change = local.step(caution), 0.0
        if cutoff == S_CUTOFF:
            gain = 3 / cutoff**2 * float(step @ local.gradient)
            excess = loss - gain - MEAN_LOSS * factor.df_resid
            stride /= 2 if excess * heading < 0 and abs(heading) >= stride else 1
            change = heading = excess / max(slope, abs(excess) / stride, 1e-300)
            change = max(change, math.log(rounding))
        retreat = theta + scale * (local.axes @ local.step(1.0))
        theta = theta + scale * (local.axes @ step)
        earlier_scale, earlier_loss, caution = scale, loss, max(caution / 3, _LEAST_CURVATURE)
        scale = least if change <= math.log(rounding) else scale * math.exp(change)
        left = max(np.abs(local.step(_LEAST_CURVATURE)).max(initial=0.0), abs(change))
        if left <= _TOLERANCE + rounding:
            return replace(start, theta=theta, scale=scale), True
    return replace(start, theta=theta, scale=scale), False


def _covariance(local: _Quadratic, sums: FinalSums, plain: Factor) -> Covariance | None:
    """The sandwich of Croux, Dhaene and Hoorelbeke (2003), which allows for uneven spread, for
    outliers, and for the error in the scale."""
    axes, (slope, squares) = local.axes, sums.of_scale
    if not (local.curvatures > 0).all() or slope <= 0:
        return None
    scores = sums.scores.summary().r[:, :-1] @ axes
    own = scores.T @ scores
    pull, cross = sums.with_design @ axes / [[slope], [1.0]]
    spread = squares - plain.summary.n * MEAN_LOSS**2
    meat = own - np.outer(pull, cross) - np.outer(cross, pull) + spread * np.outer(pull, pull)
    if np.linalg.eigvalsh(meat).min(initial=0.0) < -1e-12:
        # That `spread` takes the mean loss as a half. About its true mean, it is a sum of squares.
        meat += 2 * MEAN_LOSS**2 * plain.rank * np.outer(pull, pull)
    variances, directions = np.linalg.eigh(meat)
    factor = sums.scale * (axes / local.curvatures) @ (directions * np.sqrt(variances.clip(0)))
    # No residual shows the error along these, as when a level has one row that counts.
    seen, directions = np.linalg.eigh(own)
    blind = axes @ directions[:, seen < 1e-12]
    blind[np.abs(blind) < 1e-6 * norms(axes, axis=1)[:, None]] = 0.0
    return Covariance(factor, plain.df_resid, blind, plain.inverse)


def _r_squared(weighted: Factor, line: Line, scale: float) -> float:
    """Renaud and Victoria-Feser's (2010)."""
    r = weighted.summary.r
    explained = sum_of_squares(r[int(weighted.intercept) :, :-1] @ (line.theta / scale))
    return explained / (explained + _R2_CORRECTION * sum_of_squares(r[:, -1]))
