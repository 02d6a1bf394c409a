"""Judges each feature: first its gaps and undefined values, then what is left."""

import math

import numpy as np

from fitline.design.clipping import clipped
from fitline.design.domain import Undefined
from fitline.design.encoding import Encoded
from fitline.fitting.profile import text_variables
from fitline.operations.drift.findings import (
    finding,
    share,
)
from fitline.operations.drift.levels import judge_levels
from fitline.operations.drift.numbers import judge_number, judge_term
from fitline.operations.drift.reading import Reading
from fitline.operations.drift.tally import Judged, Tally
from fitline.wording import count, quote, some_rows

_FEWEST_VALUES = 10


def judge_features(
    tally: Tally, reading: Reading, undefined: list[Undefined], encoded: Encoded | None
) -> dict[str, Judged]:
    """`encoded` are the rows that can be predicted."""
    spec, frame = tally.spec, tally.frame
    for one in reading.findings:
        if one.column in tally.judged:
            tally.judged[one.column].findings.append(one)
    for name in (name for name in frame.columns if name not in reading.faulty):
        _gaps(tally, name)
    defined = np.ones(len(frame), dtype=bool)
    for case in undefined:
        _undefined(tally, case)
        defined &= ~case.rows
    limited = clipped(frame, spec.clip)[0]
    for name in (name for name in spec.numeric_features if name not in reading.lost):
        judge_number(tally, name, limited, encoded)
    judge_levels(tally, limited, tally.usable & defined, reading.lost)
    if encoded:
        for number, label in text_variables(spec).items():
            columns = tuple(dict.fromkeys(spec.variables[number].expression.columns()))
            series = tally.training.series(label)
            judge_term(tally, label, columns, series, encoded.numbers[number], encoded)
    return tally.judged


def _gaps(tally: Tally, name: str) -> None:
    training, frame = tally.training, tally.frame
    if name not in training.gaps or not frame.has_gaps(name):
        return
    gaps, then = frame.gaps(name), training.gaps[name]
    n = training.profile.rows if training.profile else training.n
    # Training could not have dropped more than these for gaps in any one column.
    bound = training.model.state.rows_dropped / max(training.model.state.rows_sent, 1)
    fills = training.model.request.get("missing") == "fill" and name in tally.judged
    expected = then if math.isfinite(then) else 1.0 if fills else bound
    drifted, chance = tally.is_excess(expected, n, gaps, tally.related)
    drifted = drifted or bool(gaps.all() and len(gaps) >= _FEWEST_VALUES and expected < 0.5)
    if expected and not drifted and not fills:
        tally.usable &= ~gaps
    if name not in tally.judged or not (drifted or then == 0):
        return
    before = "none" if then == 0 else share(then) if math.isfinite(then) else "fewer"
    message = (
        f"{quote(name)} is missing in {int(gaps.sum()):,} of {count(len(gaps), 'row')} "
        f"({share(gaps.mean())}), against {before} in training. /predict "
        f"{'fills such gaps' if fills else 'gives null for such rows'}."
    )
    facts = {"rows": int(gaps.sum()), "share": gaps.mean(), "training_share": then}
    tally.note(
        (name,), finding("new_gaps", message, name, drifted=drifted, p_value=chance, **facts)
    )


def _undefined(tally: Tally, case: Undefined) -> None:
    drifted, _ = tally.is_excess(0.0, tally.training.n, case.rows, tally.related)
    message = (
        f"{quote(case.label)} has no value at {some_rows(tally.frame.rows[case.rows])}, though "
        "it had one in every training row. /predict refuses such rows."
    )
    facts = {"term": case.label, "rows": int(case.rows.sum())}
    found = finding("outside_domain", message, case.columns[0], drifted=drifted, **facts)
    tally.note(case.columns, found)
