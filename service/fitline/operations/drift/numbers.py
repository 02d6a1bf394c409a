"""Judges a number: its distribution, its range and its unit."""

import math

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.encoding import Encoded
from fitline.design.frame import Frame
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Vector
from fitline.engine.two_samples import Gap, Sizes, compare_moments, compare_shares
from fitline.operations.contributions import by_term
from fitline.operations.drift.conversions import changed_unit
from fitline.operations.drift.findings import (
    finding,
    spelt,
)
from fitline.operations.drift.tally import Tally
from fitline.operations.drift.times import moved_on, time_moved_on
from fitline.operations.drift.training import Series
from fitline.wording import count, quote

# Beyond the training range by this share of its width, a value is out of range.
_FAR = 0.25


def judge_number(tally: Tally, name: str, limited: Frame, encoded: Encoded | None) -> None:
    training, judged, known = tally.training, tally.judged[name], tally.spec.input[name]
    present = tally.usable & ~limited.gaps(name)
    if not present.any():
        return
    values, related = limited.numbers(name)[present], tally.related.take(present)
    sent, series = tally.frame.numbers(name)[present], training.as_sent(name)
    judged.is_time = moved_on(training, name, sent)
    if known.kind != "date":
        judged.training_mean, judged.mean = series.mean, float(values.mean())
    if known.fill is not None and series.edges is None:  # The summary's gaps are filled.
        values = np.nan_to_num(limited.numbers(name), nan=known.fill)[tally.usable]
        related = tally.related.take(tally.usable)
    low, high = known.low or 0.0, known.high or 0.0
    reach = max(high - series.mean, series.mean - low)
    judged.gap = _compared(tally, series, reach, values, related)
    is_far = (values < low - _FAR * (high - low)) | (values > high + _FAR * (high - low))
    is_out, chance = tally.is_excess(0.0, training.n, is_far, related)
    differs = tally.counts(judged.gap, (name,))
    # A year or a counter goes on from its end, where twice its values would look the same.
    can_convert = not judged.is_time or sent.min() > high + (high - low)
    if (differs or is_out) and can_convert and (unit := changed_unit(known, series, sent)):
        judged.is_time = False
        judged.findings.append(unit)
    elif judged.is_time:
        if differs or sent.max() > high:
            judged.findings.append(time_moved_on(name))
    elif differs and judged.gap:
        judged.findings.append(_number_changed(name, series, values, judged.gap))
    elif chance < tally.rare_chance:
        message = (
            f"{quote(name)} lies far outside its training range, {spelt(low)} to "
            f"{spelt(high)}, in {int(is_far.sum()):,} of {count(len(values), 'row')}. Here it "
            f"runs from {spelt(values.min())} to {spelt(values.max())}."
        )
        facts = {"rows": int(is_far.sum()), "low": values.min(), "high": values.max()}
        judged.findings.append(finding("out_of_range", message, name, drifted=is_out, **facts))
    if judged.gap is None and encoded and name in training.own_terms and not judged.is_time:
        term = training.own_terms[name]
        made = np.hstack([by_term(training.model, block)[term + 1] for block in encoded.blocks()])
        label = f"the effect of {tally.spec.term_labels[term]}"
        judge_term(tally, label, (name,), training.of_term(term), made, encoded)


def judge_term(
    tally: Tally,
    label: str,
    columns: tuple[str, ...],
    series: Series,
    values: Vector,
    rows: Encoded,
) -> None:
    """A term stands in for features of which the model knows nothing else."""
    related = tally.related.take(np.searchsorted(tally.frame.rows, rows.rows))
    if gap := _compared(tally, series, 6 * series.spread, values, related):
        tally.keep(columns, gap)
        if tally.counts(gap, columns):
            found = _number_changed(label, series, values, gap)
            tally.note(columns, found.model_copy(update={"column": columns[0]}))


def _compared(
    tally: Tally, series: Series, reach: float, values: Vector, related: Relations
) -> Gap | None:
    if not math.isfinite(series.mean) and series.edges is None:
        return None
    if series.edges is None or series.below is None:
        sizes = tally.training.sizes(series.n, values, related)
        return compare_moments(series.mean, series.spread, reach, values, sizes)
    below = np.sort(values).searchsorted(series.edges) / len(values)
    old, new = (np.maximum(np.diff(one, prepend=0, append=1), 0) for one in (series.below, below))
    sizes = Sizes(series.n, len(values))
    if related:  # by ranks, which no outlier sways
        ranks = np.sort(values).searchsorted(values).astype(np.float64)
        sizes = tally.training.sizes(series.n, ranks, related)
    return compare_shares(old, new, sizes, ordered=True)


def _number_changed(name: str, series: Series, values: Vector, gap: Gap) -> DriftFinding:
    mean, spread = float(values.mean()), float(values.std())
    step, ratio = (
        abs(mean - series.mean) / (series.spread or math.inf),
        spread / (series.spread or 1),
    )
    means = f"its mean is {spelt(mean)}, against {spelt(series.mean)} in training"
    spreads = f"its standard deviation is {spelt(spread)}, against {spelt(series.spread)}"
    if spread <= 1e-12 * abs(mean) < series.spread:
        code, text = "constant", f"is {spelt(mean)} in every row, though it varied in training"
    elif not step < min(max(0.15, abs(math.log(ratio or 1))), 0.7) or not series.spread:
        code, text = "mean_changed", f"has {'risen' if mean > series.mean else 'fallen'}: {means}"
    elif not 1 / 1.15 < ratio < 1.15:
        code = "spread_changed"
        text = f"is {'more' if ratio > 1 else 'less'} spread out: {spreads} in training"
    else:
        code, text = "shape_changed", f"is distributed differently, though {means}, and {spreads}"
    facts = {"mean": mean, "training_mean": series.mean, "sd": spread, "training_sd": series.spread}
    return finding(code, f"{quote(name)} {text}.", name, drifted=True, **facts | vars(gap))
