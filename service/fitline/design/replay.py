"""Prepares new rows for a model. A row's fate never depends on the rows beside it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import Unseen
from fitline.design.averaging import training_sizes, with_sizes
from fitline.design.clipping import clipped
from fitline.design.encoding import Encoded, encode, level_codes
from fitline.design.frame import Frame
from fitline.design.gaps import carries_weight, find_gaps
from fitline.design.spec import DesignSpec, Input
from fitline.design.terms.category import GAP, UNSEEN, Category, distinct
from fitline.design.values import level_cells, zones_of
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.errors import InvalidError
from fitline.tables.labels import label
from fitline.tables.names import find
from fitline.tables.table import Kind
from fitline.wording import count, listing, quote, quoted, some_rows


@dataclass(frozen=True)
class Replayed:
    encoded: Encoded  # the rows that the model can answer
    n_sent: int
    notices: list[Notice]
    groups: Indices | None = None  # of those rows, under `by`


def replay(
    spec: DesignSpec, frame: Frame, means: Vector, *, labelled: bool, unseen: Unseen, fill: bool
) -> Replayed:
    """`means` are those of the design's columns in training, and give the average level. With
    `fill`, that level also stands in for a gap in a category that had none in training."""
    frame, clippings = clipped(frame, spec.clip)
    codes = level_codes(spec, frame)
    unfilled = [name for name in spec.numeric_features if spec.input[name].fill is None]
    if not fill:
        unfilled += [t.operands[0].name for t in spec.text_tests if not t.operands[1].gap_is_level]
    weights = [name for name in frame.columns if name == spec.weights]
    gaps = find_gaps(frame, [*unfilled, *spec.target.columns(), *weights] if labelled else unfilled)
    skipped: dict[str, Mask] = {}
    averaged: dict[str, Mask] = {}
    blank: dict[str, Mask] = {}
    for number, levels in codes.items():
        variable = spec.categories[number]
        if levels.min(initial=0) >= 0:
            continue
        policy = "average" if variable.penalised and unseen == "error" else unseen
        if (levels == UNSEEN).any() and policy == "error":
            raise _unseen_level(variable, frame, int(np.argmax(levels == UNSEEN)))
        for causes, mark in (
            (blank if fill else gaps, GAP),
            (averaged if policy == "average" else skipped, UNSEEN),
        ):
            if (levels == mark).any():
                # A gap is named by its column, so that it is not also reported as filled.
                lacking = find_gaps(frame, variable.expression.columns()) if mark == GAP else {}
                causes |= lacking or {variable.expression.name or variable.label: levels == mark}
        if variable.penalised:  # Its last level stands for any that is new.
            codes[number] = np.where(levels < 0, len(variable.levels) - 1, levels)
    absorbed = [factor.codes(frame) for factor in spec.absorbed]
    for factor, levels in zip(spec.absorbed, absorbed, strict=True):
        if (new := levels == UNSEEN).any():
            if unseen == "error":
                raise factor.unseen(frame, int(np.argmax(new)))
            (averaged if unseen == "average" else skipped)[factor.spelt()] = new
        if (lacks := levels == GAP).any():
            empty = find_gaps(frame, factor.columns).items()
            (blank if fill else gaps).update({name: mask & lacks for name, mask in empty})
    weightless = {name: zero for name in weights if (zero := ~carries_weight(frame, name)).any()}
    usable, notices = np.ones(len(frame), dtype=bool), _filled_notices(spec, frame, gaps | blank)
    for code, cause, masks in (
        ("missing_values", "a missing value in", gaps),
        ("unseen_levels", "a level that the model never saw in", skipped),
        ("zero_weights", "a weight of zero in", weightless if labelled else {}),
    ):
        if masks:
            lost = np.logical_or.reduce(list(masks.values()))
            usable &= ~lost
            message = f"No result for {some_rows(frame.rows[lost])}: {cause} {quoted(masks)}."
            notices.append(Notice(code=code, message=message))
    for code, cause, masks in (
        ("unseen_levels", "a level that the model never saw in", averaged),
        ("values_filled", "a gap, where training had none, in", blank),
    ):
        if masks and (rows := usable & np.logical_or.reduce(list(masks.values()))).any():
            message = (
                f"The average level stands in at {some_rows(frame.rows[rows])}: {cause} "
                f"{quoted(masks)}. Any interval there is wider by the spread between the levels."
            )
            notices.append(Notice(code=code, message=message))
    notices += clippings
    notices += _zone_notices(spec, frame)
    notices += _pooled_notices(spec, frame, usable)
    if averaged or blank:
        spec = with_sizes(spec, training_sizes(spec, means))
    kept = {number: levels[usable] for number, levels in codes.items()}
    encoded = encode(spec, frame.where(usable), kept, labelled=labelled)
    if absorbed:
        encoded = replace(encoded, absorbed=dict(enumerate(one[usable] for one in absorbed)))
    return Replayed(encoded, frame.table.n_rows, notices)


def _unseen_level(variable: Category, frame: Frame, position: int) -> InvalidError:
    name, source = variable.label, next(variable.expression.columns())
    levels, positions = distinct(level_cells(variable, frame))
    return InvalidError(
        "unseen_level",
        f"The model never saw the level {quote(levels[positions[position]])} of {quote(name)}, at "
        f"{frame.place(position, source)}. It knows {quoted(variable.levels, 20)}. "
        "Send `unseen: skip` to get null for such rows, or `unseen: average` to score them as the "
        "average level.",
    )


def _pooled_notices(spec: DesignSpec, frame: Frame, usable: Mask) -> list[Notice]:
    """A model cannot tell a level that it pooled from a new or misspelt one, so it names both."""
    pooling = (one for one in spec.categories.values() if one.n_pooled)
    masks = {one.label: usable & one.unlisted(level_cells(one, frame)) for one in pooling}
    if not (names := [name for name, mask in masks.items() if mask.any()]):
        return []
    rows = frame.rows[np.logical_or.reduce(list(masks.values()))]
    message = f"A rare or new level of {quoted(names)} counts as `(other)` at {some_rows(rows)}."
    return [Notice(code="levels_pooled", message=message)]


def _filled_notices(spec: DesignSpec, frame: Frame, unfilled: dict[str, Mask]) -> list[Notice]:
    filled = find_gaps(frame, (name for name in spec.features if name not in (*unfilled, *spec.by)))
    if not filled:
        return []
    cells = sum(int(gaps.sum()) for gaps in filled.values())
    message = f"Filled {count(cells, 'missing value')} in {quoted(filled)}, as in training."
    return [Notice(code="values_filled", message=message)]


def _zone_notices(spec: DesignSpec, frame: Frame) -> Iterator[Notice]:
    for known in (one for one in spec.inputs if one.zones and one.name in frame.columns):
        zones = zones_of(frame, known.name)
        strange = [zone for zone in np.unique(zones).tolist() if not known.knows_zone(zone)]
        if (rows := np.isin(zones, strange) & ~frame.gaps(known.name)).any():
            message = (
                f"{quote(known.name)} is {zones[rows][0] / 60:+g} hours from UTC at "
                f"{some_rows(frame.rows[rows])}, but was "
                f"{listing(f'{zone / 60:+g}' for zone in known.zones)} in training. Hours and days "
                "are read as written, so send the times in the zone where they happened."
            )
            yield Notice(code="other_time_zone", message=message)


def extrapolation_notices(
    encoded: Encoded, order_by: str | None, frame: Frame | None = None
) -> list[Notice]:
    """The `frame` that the rows came from spares a search of the columns that are in range."""
    extents = {} if frame is None else frame.extents
    outside, ranges = np.zeros(len(encoded), dtype=bool), []
    for name, values in encoded.inputs.items():
        known = encoded.spec.input[name]
        if known.low is None or known.high is None or len(values) == 0:
            continue
        least, greatest = extents.get(name, (np.nan, np.nan))
        if least >= known.low and greatest <= known.high:
            continue
        last = known.high
        if _is_time(known, order_by):
            last += (known.high - known.low) * _forecast_reach(encoded.spec, name)
        if (beyond := (values < known.low) | (values > last)).any():
            outside |= beyond
            low, high = _spelt(known.low, known.kind), _spelt(known.high, known.kind)
            ranges.append(f"{quote(name)} ({low} to {high})")
    if not ranges:
        return []
    message = (
        f"The model is extrapolating at {some_rows(encoded.rows[outside])}, "
        f"outside the training range of {listing(ranges, 5)}."
    )
    return [Notice(code="extrapolation", message=message)]


def _is_time(known: Input, order_by: str | None) -> bool:
    is_year = known.name.lower() == "year"
    return known.kind == "date" or is_year or find(order_by or "", [known.name]) is not None


def _forecast_reach(spec: DesignSpec, name: str) -> float:
    """A forecast lies past the last time by its nature. This share of the training's span is
    still near, and less of it for a polynomial, which soon swings away."""
    powers = (term.power for term in spec.engine_terms if name in term.variables)
    return 0.1 if any(power and power[1] > 1 for power in powers) else 0.5


def _spelt(value: float, kind: Kind) -> str:
    return label(value, kind) if kind == "date" else f"{value:.10g}"
