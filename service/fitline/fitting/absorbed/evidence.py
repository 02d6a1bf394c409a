"""The parts of the evidence that need the rows as they were sent, and not what the effects left."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from fitline.design.encoding import Encoded
from fitline.design.terms.category import MISSING
from fitline.engine.blocks import Block, concatenate
from fitline.engine.bordered import dense
from fitline.engine.diagnostics.samples import (
    RUN_LENGTH,
    AssessmentSample,
    Points,
    PointSample,
    draw,
)
from fitline.engine.exposure import exposure
from fitline.engine.hashing import Fingerprint
from fitline.engine.left_out import LeaveOneOutSample
from fitline.engine.levels import Coded
from fitline.engine.linalg import Indices, Vector
from fitline.engine.residuals import FULL_LEVERAGE, ResidualBlock
from fitline.fitting.absorbed.within_fit import WithinFit, clustered_df
from fitline.fitting.estimation import Evidence
from fitline.fitting.groupings import MIN_GROUPS, Grouping
from fitline.fitting.state import Fault

# The sample for the checks takes about this many rows of a level that has more.
_ROWS_A_LEVEL = 64
_MOST_REFITTED = 100


def as_sent(evidence: Evidence, fit: WithinFit, of_effects: Vector, sample: Block) -> Evidence:
    """`of_effects` is each row's leverage on the effects."""
    found, kept = fit.found, fit.panel.kept
    n, columns = found.summary.n, evidence.left_out.columns
    slopes, hat = found.solution.line.theta[1:], dense(found.solution.hat)[1:]
    exact = 1e-7 * math.sqrt(found.solution.rss / n)

    class Restored:
        def __init__(self) -> None:
            self.points, self.fingerprint = PointSample(n, found.influence, 0.0), Fingerprint()
            self.left_out, self.lone = LeaveOneOutSample(n, columns, 0.0), list[int]()

        def add(self, block: Block) -> None:
            start = int(np.searchsorted(fit.sent.rows, block.rows[0]))
            here = slice(start, start + len(block.y))
            left, weights = (
                fit.within.left[:, here],
                1.0 if block.weights is None else block.weights,
            )
            errors = (left[-1] - slopes @ left[:-1]) * (found.solution.rss > 0)
            leverage = np.square(hat.T @ left[:-1]).sum(axis=0) * weights + of_effects[here]
            figures = [block.y - errors, errors * np.sqrt(weights), np.minimum(leverage, 1.0)]
            # A row that alone links two sets has a leverage of 1 too, but bears on no slope.
            full = np.flatnonzero(leverage >= FULL_LEVERAGE)
            lone = (of_effects[here][full] < FULL_LEVERAGE) & (np.abs(figures[1][full]) < exact)
            self.lone += block.rows[full[lone & kept[here][full]]].tolist()
            if not (chosen := kept[here]).all():
                block, figures = (
                    replace(block, absorbed=()).take(chosen),
                    [f[chosen] for f in figures],
                )
            if len(block.y):
                part = ResidualBlock(block, *figures)
                self.points.add(part)
                self.left_out.add(part)
                self.fingerprint += Fingerprint.of(block)

        def merge(self, later: Self) -> None:
            self.points.merge(later.points)
            self.left_out.merge(later.left_out)
            self.fingerprint += later.fingerprint
            self.lone += later.lone

    seen = fit.sent.run(Restored)
    points = seen.points.points()
    return replace(
        evidence,
        points=points,
        left_out=seen.left_out,
        fingerprint=seen.fingerprint,
        sample=sample,
        lone_rows=seen.lone,
        exposure=exposure(found.summary, float(points.leverage.max()) if kept.all() else 1.0),
    )


def checked_sample(fit: WithinFit, positions: Indices | None) -> tuple[Block, Encoded]:
    """A curve in x is not one in what the effects leave of x. So the checks get the columns as
    sent, for whole levels of the largest factor, which is coded last. The other factors' effects
    are the offset, and those with few levels are coded too, to be fitted again. Rows that
    `positions` put in order are numbered by their place in it."""
    panel, effects, sent = fit.panel, fit.effects, fit.sent
    largest, n_levels = effects.largest, max(panel.sizes)
    stride = AssessmentSample(len(panel), fit.found.factor.rank).stride
    of_rows = min(stride, math.ceil(len(panel) / n_levels / _ROWS_A_LEVEL))
    chosen = np.zeros(n_levels, dtype=bool)
    chosen[draw(np.arange(n_levels), max(1, stride // of_rows))] = True
    ordered = np.flatnonzero(panel.kept)[slice(None) if positions is None else positions]
    chosen[panel.codes[largest][ordered[0]]] = True  # The others may all be singletons'.
    places = np.flatnonzero(chosen[panel.codes[largest][ordered]])
    places = places[
        draw(np.arange(len(places)), min(of_rows, len(places) // RUN_LENGTH or 1), RUN_LENGTH)
    ]
    rows = sent.take(ordered[places])
    rows = rows if positions is None else replace(rows, rows=places)
    levels = list(rows.absorbed.values())
    others = [part for k, part in enumerate(effects.parts(levels)) if k != largest]
    block, width = concatenate(list(rows.blocks())), len(sent.spec.column_names)
    coded = []
    for k in sorted(range(len(levels)), key=largest.__eq__):
        known, codes = np.unique(levels[k], return_inverse=True)
        if k == largest or 1 < len(known) <= _MOST_REFITTED:
            coded.append(Coded(range(width, width := width + max(1, len(known) - 1)), codes))
    offset = np.sum(others, axis=0) if others else None
    return replace(block, offset=offset, coded=tuple(coded)), rows


def with_factors(
    groupings: Sequence[Grouping], fit: WithinFit, positions: Indices | None
) -> tuple[Grouping, ...]:
    """The columns that errors could be clustered by, the absorbed ones first."""
    sent, panel, found = fit.sent, fit.panel, []
    for k, factor in enumerate(sent.spec.absorbed):
        size = panel.sizes[k]
        # Filled gaps would not be the groups that `cluster` makes.
        if (
            len(factor.columns) == 1
            and panel.levels_kept(k) >= MIN_GROUPS
            and MISSING not in factor.levels
        ):
            by_row = _by_row(sent, panel.codes[k])
            found.append(Grouping(factor.columns[0], size, by_row=by_row, is_absorbed=True))
    for one in groupings:
        codes = one.clustered(sent).clusters
        assert codes is not None
        found.append(replace(one, by_row=_by_row(sent, codes)))

    as_sent = None if positions is None else fit.rows.rows[positions]

    def counted(one: Grouping) -> Grouping:
        assert one.by_row is not None
        clusters = {one.column: one.by_row if one.is_absorbed else one.by_row[fit.rows.rows]}
        return replace(one, as_sent=as_sent, absorbed_df=clustered_df(sent.spec, panel, clusters))

    return tuple(map(counted, found))


def _by_row(sent: Encoded, codes: Indices) -> Indices:
    if sent.rows[-1] == len(codes) - 1:
        return codes
    by_row = np.zeros(sent.rows[-1] + 1, dtype=np.intp)
    by_row[sent.rows] = codes
    return by_row


def judged_on_slopes(fault: Fault, fit: WithinFit, points: Points) -> Fault:
    """An outlier moves its own levels' effects, which rest on few rows. It is marked if the slopes
    would move by less than a standard error without all the rows that are named."""
    rows, solution = np.sort(fault.evidence.get("rows", [])), fit.found.solution
    if fault.code != "influential_rows" or fault.facts or not np.isin(rows, points.rows).all():
        return fault
    named, places = points.rows.searchsorted(rows), fit.sent.rows.searchsorted(rows)
    roots = 1.0 if fit.sent.weights is None else np.sqrt(fit.sent.weights[places])
    pulls = roots * points.scaled[named] / (1 - points.leverage[named])
    moves = dense(solution.hat)[1:].T @ (fit.within.left[:-1, places] * pulls)
    # Each row's, and their sum, since rows on opposite sides hide each other.
    largest = max(np.square(moves).sum(axis=0).max(), np.square(moves.sum(axis=1)).sum())
    stand = largest < fit.found.error_variance
    return replace(fault, facts={"slopes_stand": True}) if stand else fault
