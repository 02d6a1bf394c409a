"""Puts the rows in time order, for the statistics that compare each row with its neighbours."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.dataset import Partitions, add_up
from fitline.design.encoding import Encoded, joined
from fitline.design.frame import Frame
from fitline.design.spec import DesignSpec
from fitline.engine.blocks import concatenate
from fitline.engine.diagnostics.samples import RUN_LENGTH, draw
from fitline.engine.inference.robust import NeweyWest
from fitline.engine.linalg import Indices, Vector, sum_of_squares
from fitline.engine.residuals import collect
from fitline.engine.validation import held_out_predictions
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.design_rows import DesignRows
from fitline.fitting.estimation import Estimate, Evidence, sample_stride
from fitline.wording import quote, quoted

# A streamed fit sorts its rows in memory, if they have no more values than this.
MOST_SORTED_CELLS = 10_000_000


@dataclass(frozen=True)
class Order:
    # The training rows' positions from the earliest to the latest; None to take them as sent.
    positions: Indices | None = None
    caveats: tuple[Caveat, ...] = ()


def find_order(
    options: FitOptions,
    order_by: str | None,
    spec: DesignSpec,
    training: Partitions[Frame],
    streamed_rows: int,
) -> Order:
    """By `order_by`, or else by the model's only date. `streamed_rows` is 0 in memory."""
    dates = [name for name in spec.features if spec.input[name].kind == "date"]
    names, hac = [order_by] if order_by is not None else dates, options.covariance == "hac"
    if not names or (len(names) > 1 and not hac):
        return Order()
    steps = add_up(training, partial(_steps, names))
    # Latest first is as good, since every serial statistic is the same backwards.
    if any(min(one.forward, one.back) == 0 < one.forward + one.back for one in steps.values()):
        return Order()
    if len(names) > 1:
        raise InvalidError(
            "ambiguous_order",
            f"`hac` needs the rows in time order, but they follow none of the dates "
            f"{quoted(names)}. Name the one that orders them in `order_by`.",
        )
    name, step = names[0], steps[names[0]]
    if step.back == 0:  # the time never changes
        return Order()
    if streamed_rows * (len(spec.inputs) + len(spec.variables)) > MOST_SORTED_CELLS:
        if order_by is None and not hac:
            return Order(caveats=(caveat("rows_out_of_order", column=name),))
        raise InvalidError(
            "not_streamable",
            f"This fit cannot be streamed: `{'hac' if order_by is None else 'order_by'}` needs the "
            f"rows in the order of {quote(name)}, and these are too many to sort. Sort the files.",
        )
    times = np.concatenate(add_up(training, partial(_times, name))[name])
    positions = np.argsort(times, kind="stable")
    repeats = 2 * np.count_nonzero(np.diff(times[positions]) == 0) >= len(times)
    # Several series, one after another: sorting would part each row from its true neighbours.
    stacked = repeats and 3 * min(step.forward, step.back) <= max(step.forward, step.back)
    stacked = stacked and 2 * (step.forward + step.back) > len(times)
    if stacked and order_by is None:
        return Order()
    if stacked:
        return Order(positions, (caveat("repeated_times", column=name),))
    return Order(positions, (caveat("rows_ordered", column=name),) if order_by is None else ())


def in_order(found: Estimate, rows: DesignRows, positions: Indices) -> Evidence:
    """The estimate's evidence, with the parts that depend on neighbours gathered again."""
    evidence = found.evidence
    assert evidence is not None
    encoded, n = whole(rows), len(positions)

    def at(places: Indices) -> Encoded:
        """Numbered by their place in time, which tells what rows are neighbours."""
        return replace(encoded.take(positions[places]), rows=places)

    errors = encoded.y - held_out_predictions(encoded, found.solution.line)
    errors *= 1.0 if encoded.weights is None else np.sqrt(encoded.weights)
    sums = copy(evidence.sums)
    sums.steps = sum_of_squares(np.diff(errors[positions]) / sums.unit)
    drawn = at(draw(np.arange(n), sample_stride(found), RUN_LENGTH))
    sample = concatenate(list(map(found.solution.reweighting or copy, drawn.blocks())))
    evidence = replace(evidence, sums=sums, sample=sample, variables=drawn)
    evidence = replace(evidence, rows_in_time=encoded.rows[positions])
    if not isinstance(as_sent := evidence.sandwich, NeweyWest):
        return evidence
    sandwich = newey_west(found, encoded, positions, as_sent.lags)
    sandwich.blind_rows = as_sent.blind_rows
    return replace(evidence, sandwich=sandwich)


def newey_west(found: Estimate, encoded: Encoded, positions: Indices, lags: int) -> NeweyWest:
    ordered = replace(encoded.take(positions), rows=np.arange(len(positions)))
    start = partial(NeweyWest, found.solution, len(positions), lags)
    sandwich: NeweyWest = collect(found.working(ordered), found.solution, [start])[0]
    return sandwich


def whole(rows: DesignRows) -> Encoded:
    return joined(add_up(rows.partitions, _whole)[0])


@dataclass(frozen=True)
class _Steps:
    """How often the time rises and falls from one row to the next."""

    first: float
    last: float
    forward: int
    back: int

    def __add__(self, later: Self) -> "_Steps":
        forward = self.forward + later.forward + (later.first > self.last)
        back = self.back + later.back + (later.first < self.last)
        return _Steps(self.first, later.last, forward, back)


def _steps(names: list[str], frame: Frame) -> dict[str, _Steps]:
    steps = {}
    for name in names:
        times = frame.numbers(name)
        if len(times := times[~np.isnan(times)]):
            change, ends = np.diff(times), times[[0, -1]].tolist()
            steps[name] = _Steps(ends[0], ends[1], int((change > 0).sum()), int((change < 0).sum()))
    return steps


def _times(name: str, frame: Frame) -> dict[str, list[Vector]]:
    return {name: [frame.numbers(name)]}


def _whole(encoded: Encoded) -> dict[int, list[Encoded]]:
    return {0: [encoded]}
