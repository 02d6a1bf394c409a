"""What each group's residuals show: its errors, its faults, and whether its sums give rows away."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from fitline.design.dataset import OnePartition, Partitions
from fitline.design.spec import DesignSpec
from fitline.design.target_scale import LOG_RATES
from fitline.design.terms import Category
from fitline.engine.exposure import LONE_LEVERAGE, SPARE_ROWS
from fitline.engine.groups import checks
from fitline.engine.groups.batches import Batch, ByGroup
from fitline.engine.groups.checks import FAULTS, PASSED, Outcomes
from fitline.engine.groups.lines import Lines
from fitline.engine.groups.residuals import Probes, Residuals, Sums
from fitline.engine.groups.solving import Solved, least_squares
from fitline.engine.groups.stack import Stack, squares
from fitline.engine.linalg import Indices, Mask, Matrix, Vector, slices
from fitline.engine.terms import relatives
from fitline.fitting.estimation import DEFAULT_MAX_VIF
from fitline.fitting.groupings import MIN_GROUPS, Grouping
from fitline.fitting.groups.rows import Grouped, gather
from fitline.parallel import in_threads

_JUDGED_AT_ONCE = 5_000
_CELLS_TO_JUDGE = 1_000  # One group takes about as long as reading so many numbers.


def check_groups(
    rows: Partitions[Grouped], spec: DesignSpec, stack: Stack, solved: Solved, whole: Mask
) -> tuple[Outcomes, Vector]:
    """Also each group's greatest leverage, where that was found. Only the groups that are `whole`
    have all their rows here. Like a single fit's, the checks are of plain least squares."""
    lines, probes = solved.plain, probes_of(spec)
    residuals = Residuals.of(stack, lines, probes)
    outcomes = Outcomes(*np.zeros((3, len(stack), len(FAULTS))))
    leverage, wanted = np.full(len(stack), np.nan), residuals.checkable & whole
    if wanted.any() and (seen := gather(rows, residuals.sums, wanted)):

        def judge(here: slice) -> None:
            at, sums = seen.groups[here], seen.values.take(here)
            checks.judge_errors(outcomes, at, sums, lines.take(at))
            _judge_target(outcomes, at, sums, stack.take(at), lines.take(at), spec, probes)

        # In even lots, since the groups of a lot are also judged together.
        count = len(seen.groups)
        lots = slices(count, math.ceil(count / math.ceil(count / _JUDGED_AT_ONCE)))
        in_threads(judge, lots, _CELLS_TO_JUDGE * count)
        if spec.intercept:  # The sums have one, whatever was fitted.
            leverage[seen.groups] = seen.values.greatest[:, 0]
    own, terms = np.flatnonzero((lines.cause == 0) & (not solved.alpha)), _terms(spec, solved)
    for at in (own[here] for here in slices(len(own), _JUDGED_AT_ONCE)):
        vif = checks.collinearity(stack.take(at), lines.take(at), terms, spec.intercept)
        outcomes.record("multicollinearity", at, vif.round(9) > DEFAULT_MAX_VIF, vif)
    return outcomes, leverage


def _judge_target(
    outcomes: Outcomes,
    at: Indices,
    sums: Sums,
    stack: Stack,
    lines: Lines,
    spec: DesignSpec,
    probes: Probes,
) -> None:
    """With an offset, what is fitted is not the target, and these faults do not arise."""
    if spec.offsets:
        return
    low = spec.input[spec.target.name].low if spec.target.operation == "column" else None
    checks.judge_bounds(outcomes, at, sums, stack, lines, low is not None and low >= 0)
    if probes.curves and len(set(spec.features) - set(spec.by)) > 1:
        explained = checks.copies(stack, lines, probes.curves)
        outcomes.record("leakage", at, explained > 0, explained)


def rule_out_clusters(
    outcomes: Outcomes, rows: Partitions[Grouped], candidates: Sequence[Grouping], n: Vector
) -> None:
    """Clustered errors are not tested for. A group passes if no column could cluster its rows."""
    safe = np.ones(len(n), dtype=bool)
    for one in candidates:
        if one.by_row is None or not isinstance(rows, OnePartition):
            return
        clusters = one.by_row[rows.part.encoded.rows] + 1
        pairs = np.unique(rows.part.groups * (clusters.max() + 1) + clusters)
        sizes = np.bincount(pairs // (clusters.max() + 1), minlength=len(n))
        safe &= (sizes < MIN_GROUPS) | (2 * sizes > n)
    outcomes.state[safe, FAULTS.index("clustered_errors")] = PASSED


def probes_of(spec: DesignSpec) -> Probes:
    """A curve is tried in each number that is a term, or in the first power of one."""
    pairs = list(zip(spec.terms, spec.engine_terms, strict=True))
    mains = [(spec.variables_of(term)[0], one) for term, one in pairs if len(term.variables) == 1]
    numbers = [one.columns[:1] for variable, one in mains if not isinstance(variable, Category)]
    levels = [one.columns for variable, one in mains if isinstance(variable, Category)]
    return Probes.of([first for (first,) in numbers], [*numbers, *levels])


def _terms(spec: DesignSpec, solved: Solved) -> list[tuple[list[int], list[int]]]:
    kept = set(solved.kept.tolist())
    own = [[c + 1 for c in term.columns if c + 1 in kept] for term in spec.engine_terms]
    related = [[p for other in kin for p in own[other]] for kin in relatives(spec.engine_terms)]
    return [pair for pair in zip(own, related, strict=True) if pair[0]]


@dataclass(frozen=True)
class _Greatest(ByGroup):
    value: Vector

    def joined(self, later: Self) -> Self:
        return type(self)(np.maximum(self.value, later.value))


def gives_rows_away(rows: Partitions[Grouped], stack: Stack, leverage: Vector) -> bool:
    """By the rules of `engine/exposure.py`, for any group that has rows in the stack.
    `leverage` is each group's greatest, or NaN where that must still be found."""
    present = stack.n > 0
    if (stack.n[present] < stack.shift.shape[1] + SPARE_ROWS).any():
        return True
    if (leverage >= LONE_LEVERAGE).any():
        return True
    unknown = present & np.isnan(leverage)
    seen = gather(rows, partial(_greatest_leverage, stack), unknown) if unknown.any() else None
    return seen is not None and not (seen.values.value < LONE_LEVERAGE).all()


@np.errstate(all="ignore")
def _greatest_leverage(stack: Stack, batch: Batch) -> _Greatest:
    stack = stack.take(batch.groups)
    hat = least_squares(stack, True, np.arange(stack.shift.shape[1]), 0).hat
    design = batch.shifted(np.zeros_like(stack.shift))[:, :-1].transpose(0, 2, 1)
    return _Greatest(squares(design @ hat).max(axis=1))


def smearing_rate(spec: DesignSpec) -> float | None:
    transform = spec.target.operation
    return LOG_RATES.get(transform, 1.0) if transform in (*LOG_RATES, "sqrt") else None


def residual_sums(rows: Partitions[Grouped], spec: DesignSpec, lines: Lines) -> Matrix:
    """For each group: Σ√w·|e|, then any sums for `Smearing`."""
    seen = gather(rows, partial(_residual_sums, lines.coefficients, smearing_rate(spec)))
    assert seen is not None
    sums = np.zeros((len(lines) - 1, seen.values.value.shape[1]))
    sums[seen.groups] = seen.values.value
    return sums


@dataclass(frozen=True)
class _Totals(ByGroup):
    value: Matrix

    def joined(self, later: Self) -> Self:
        return type(self)(self.value + later.value)


@np.errstate(over="ignore")
def _residual_sums(coefficients: Matrix, rate: float | None, batch: Batch) -> _Totals:
    own, real = coefficients[batch.groups], batch.roots > 0
    errors = batch.values[:, -1] - own[:, :1] - (own[:, None, 1:] @ batch.values[:, :-1])[:, 0]
    series = [np.abs(errors) * batch.roots]
    series += [] if rate is None else [errors, np.square(errors), np.exp(rate * errors)]
    return _Totals(np.column_stack([one.sum(axis=1, where=real) for one in series]))


@np.errstate(over="ignore")
def normal_smearing(spec: DesignSpec, stack: Stack, lines: Lines) -> Matrix:
    """Where a group's own residuals are too few or not at hand, its errors are taken as normal."""
    if (rate := smearing_rate(spec)) is None:
        return np.zeros((len(lines), 0))
    square = np.where(lines.cause[:-1], lines.variance[:-1] * stack.n, lines.rss[:-1])
    square = np.append(square / stack.weight_sum, lines.rss[-1] / stack.weight_sum.sum())
    return np.column_stack([np.zeros(len(lines)), square, np.exp(rate**2 * square / 2)])
