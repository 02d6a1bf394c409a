"""Fits every group: by its own rows where they are enough, and else with help from the others."""

from dataclasses import dataclass, replace

import numpy as np

from fitline.engine.factor import ALIAS_ROUNDINGS, EXACT_ROUNDINGS, factorise
from fitline.engine.groups.batches import in_chunks
from fitline.engine.groups.borrowing import learn_prior, spaced
from fitline.engine.groups.lines import Cause, Lines
from fitline.engine.groups.stack import Stack, back_substitute, squares, times, triangles
from fitline.engine.linalg import EPSILON, Indices, Mask, Matrix, Vector

_SPARE_ROWS = 3
# A slope is all but unknown if a usual step along its column has this leverage in the group.
_WILD_LEVERAGE = 4.0
_TUNED_CELLS = 500_000


@dataclass(frozen=True)
class Rules:
    intercept: bool
    least_rows: int | None = None  # for a group to stand alone
    ridge: bool = False
    alpha: float | None = None  # None has it chosen
    standardize: bool = True


@dataclass(frozen=True)
class Solved:
    lines: Lines  # each group's, and last the pooled one, for a group that was never seen
    plain: Lines  # by least squares on each group's own rows, which the checks are made on
    kept: Indices  # the positions that are not aliased within every group
    pooled_kept: Indices
    least_rows: int
    alpha: float | None


def solve(stack: Stack, rules: Rules) -> Solved:
    intercept, cells = rules.intercept, stack.r[0].size
    whole, centred = stack.pooled()
    pooled = factorise(whole, intercept)
    within = factorise(centred, True) if intercept else pooled
    # Rounding aside, what is aliased in all the rows is aliased in each group.
    kept = np.intersect1d(within.kept, pooled.kept)
    least = max(rules.least_rows or len(kept) + max(len(kept), _SPARE_ROWS), len(kept) + 1)

    def alone(here: slice) -> Lines:
        return least_squares(stack.take(here), intercept, kept, least)

    plain = in_chunks(alone, len(stack), cells)
    plain.cause[_nearly_singular(stack, plain, kept)] = Cause.nearly_singular
    lines = plain.zeros(len(stack) + 1)
    lines.put(slice(-1), plain)
    own, borrowers = np.flatnonzero(plain.cause == 0), np.flatnonzero(plain.cause)
    theta = pooled.solve()
    if rules.ridge:
        everything = Stack.of_one(whole)
        if rules.alpha is None:
            tuned = stack.take(own[spaced(np.ones(len(own)), 1 + _TUNED_CELLS // cells)])
            rules = replace(rules, alpha=_best_alpha(tuned if len(own) else everything, rules))
        if rules.alpha:
            theta = _ridge(everything, rules)[1][0]
        if rules.alpha and len(own):

            def shrunk(here: slice) -> Lines:
                return Lines.of(*_ridge(stack.take(own[here]), rules))

            lines.put(own, in_chunks(shrunk, len(own), cells))
    prior = learn_prior(stack, pooled, within)
    if len(borrowers):
        helped = in_chunks(lambda at: prior.lines(stack.take(borrowers[at])), len(borrowers), cells)
        lines.put(borrowers, replace(helped, cause=plain.cause[borrowers]))
    lines.put(slice(-1, None), prior.unseen(theta))
    return Solved(lines, plain, kept, pooled.kept, least, rules.alpha)


@np.errstate(all="ignore")
def least_squares(stack: Stack, intercept: bool, kept: Indices, least_rows: int) -> Lines:
    """Aliasing and exact fits are judged as in `factor.py`. A singular group is solved without its
    aliased columns. One that has no such solution gets a `df` of 0."""
    stack, (count, size) = stack.for_model(intercept), stack.shift.shape
    r = stack.r.copy() if len(kept) == size else triangles(stack.r[:, :, [*kept, -1]])
    sizes = np.column_stack([np.zeros(count), stack.sizes])
    aliased = _set_aside(r, sizes[:, kept], stack.n > len(kept))
    theta, hat = np.zeros((count, size)), np.zeros((count, size, size))
    theta[:, kept], hat[:, kept[:, None], kept] = back_substitute(r)
    hat[:, kept, kept] *= ~aliased
    rounding = (sizes[:, None, :-1] @ np.abs(hat))[:, 0] * (ALIAS_ROUNDINGS * EPSILON)
    solved = (rounding < 1).all(axis=1)
    faults = {
        Cause.too_few_rows: stack.n < least_rows,
        Cause.constant_target: stack.tss(intercept) == 0,
        Cause.singular: ~solved | aliased.any(axis=1),
    }
    noise = EXACT_ROUNDINGS * EPSILON * (sizes[:, -1] + (np.abs(theta) * sizes[:, :-1]).sum(axis=1))
    rss = np.square(r[:, -1, -1]) * (np.abs(r[:, -1, -1]) > noise)
    df = np.maximum(stack.n - (~aliased).sum(axis=1), 0) * solved
    cause = np.select(list(faults.values()), list(faults)).astype(np.float64)
    lines = Lines.of(stack, theta, hat)
    return replace(lines, rss=rss, variance=rss / df, df=df, parameters=stack.n - df, cause=cause)


def _set_aside(r: Matrix, sizes: Matrix, wanted: Mask) -> Mask:
    """Which columns of each triangle follow from earlier ones. In place, each is swapped for a
    column that only a row of its own has, and whose coefficient is therefore 0."""
    aliased, width = np.zeros(sizes.shape, dtype=bool), sizes.shape[1]
    floor, open_ = ALIAS_ROUNDINGS * EPSILON * sizes, np.flatnonzero(wanted)
    while True:
        flat = np.abs(r[open_].diagonal(axis1=1, axis2=2)[:, :-1]) <= floor[open_]
        flat &= ~aliased[open_]
        open_, flat = open_[flat.any(axis=1)], flat[flat.any(axis=1)]
        if len(open_) == 0:
            return aliased
        # Past the first flat column the diagonal proves nothing, unless the column is empty.
        empty = ~r[open_, :, :-1].any(axis=1)
        now = empty | (np.arange(width) == flat.argmax(axis=1)[:, None])
        rows = r[open_] * np.column_stack([~now, np.ones(len(now))])[:, None]
        r[open_] = triangles(np.hstack([rows, np.eye(width, width + 1) * now[:, :, None]]))
        aliased[open_] |= now


def _nearly_singular(stack: Stack, lines: Lines, kept: Indices) -> Mask:
    """Groups in which a column varies so much less than in most that its slope is a wild guess:
    a usual step along it would move a prediction, by chance, further than the target varies."""
    own, found = lines.cause == 0, np.zeros(len(stack), dtype=bool)
    if own.any():
        n, weights = stack.n[own, None], stack.weight_sum[own, None]
        unit_variances = squares(lines.hat)[own][:, kept[kept > 0]]
        steps = unit_variances * np.median(1 / (unit_variances * weights), axis=0)
        usual = np.median(np.square(stack.spreads[own, -1:]) / weights)
        wild = (steps * weights / n > _WILD_LEVERAGE) & (steps * lines.variance[own, None] > usual)
        found[own] = wild.any(axis=1)
    return found


def _scales(stack: Stack, rules: Rules) -> Matrix:
    """The penalty is alpha·‖scales·β‖² beside the RSS. A constant column gets no coefficient."""
    lengths = stack.lengths(rules.intercept)[:, :-1]
    varies = lengths > ALIAS_ROUNDINGS * EPSILON * stack.sizes[:, :-1]
    return np.where(varies, lengths if rules.standardize else np.abs(stack.r[:, 0, :1]), np.inf)


def _standardised(stack: Stack, rules: Rules) -> Matrix:
    """[X / scales, y], less the means if there is an intercept."""
    rows = stack.r[:, int(rules.intercept) :, 1:].copy()
    rows[:, :, :-1] /= _scales(stack, rules)[:, None]
    return rows


def _ridge(stack: Stack, rules: Rules) -> tuple[Stack, Matrix, Matrix]:
    stack, (count, size) = stack.for_model(rules.intercept), stack.shift.shape
    penalty = np.tile(np.sqrt(rules.alpha or 0.0) * np.eye(size - 1, size), (count, 1, 1))
    beta, root = back_substitute(triangles(np.hstack([_standardised(stack, rules), penalty])))
    theta, hat, scales = (
        np.zeros((count, size)),
        np.zeros((count, size, size)),
        _scales(stack, rules),
    )
    theta[:, 1:], hat[:, 1:, 1:] = beta / scales, root / scales[:, :, None]
    if rules.intercept:
        means = stack.r[:, 0] / stack.r[:, 0, :1]
        theta[:, 0] = means[:, -1] - (means[:, :-1] * theta).sum(axis=1)
        hat[:, 0] = -(means[:, None, :-1] @ hat)[:, 0]
        hat[:, 0, 0] = 1 / stack.r[:, 0, 0]
    return stack, theta, hat


@np.errstate(all="ignore")
def _best_alpha(stack: Stack, rules: Rules) -> float:
    """One for all the groups, by generalised cross-validation, in which each has its own noise."""
    rows = _standardised(stack.for_model(rules.intercept), rules)
    u, values, _ = np.linalg.svd(rows[:, :, :-1], full_matrices=False)
    along, variances = times(u.transpose(0, 2, 1), rows[:, :, -1]), np.square(values)
    least_rss = squares(rows[:, :, -1] - times(u, along))

    def score(alpha: float) -> float:
        left = alpha / (variances + alpha)
        df = stack.n - rules.intercept - (1 - left).sum(axis=1)
        return float(stack.n @ np.log((least_rss + squares(left * along)) / np.square(df) + 1e-300))

    usual = float(np.median(variances.max(axis=1, initial=0.0))) or 1.0
    candidates: Vector = usual * np.geomspace(100, 1e-8, 81)
    return float(min(candidates, key=score))
