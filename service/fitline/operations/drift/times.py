"""Which features are times. Those move on by their nature, and that alone is no drift."""

import re

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.spec import Input
from fitline.engine.linalg import Vector
from fitline.operations.drift.findings import finding
from fitline.operations.drift.training import Series, Training
from fitline.operations.related_rows import time_column
from fitline.wording import quote

# Such as `order_` in `order_month`, but not `hours_per_` in `hours_per_week`.
_PREFIX = r"(?i)(?!.*(?:^|[\W_])per[\W_])(?:.*[\W_])?"
# The parts of a calendar, each with its greatest value.
_CALENDAR = {
    re.compile(f"{_PREFIX}(?:{names})"): most
    for names, most in {
        "quarter|qtr|season": 4,
        "weekday|dow|day_?of_?week": 7,
        r"(?:month|mnth|mo)(?:[\W_].*)?": 12,
        "hour|hr": 24,
        "day|day_?of_?month": 31,
        "week|week_?of_?year": 53,
        "doy|day_?of_?year": 366,
    }.items()
}
_YEAR = re.compile(rf"{_PREFIX}(?:year|yr)(?:[\W_].*)?")
_COUNTER = re.compile(
    rf"{_PREFIX}(?:date|timestamp)|(?:t|ts|time|epoch|day|week|month|quarter|period|wave|trend|step"
    r"|index|idx|instant)(?:[\W_]?(?:index|idx|id|no|number))?"
)
# So many times the training's span later, a counter has changed its unit.
_MOST_SPANS = 100


def moved_on(training: Training, name: str, values: Vector | None) -> bool:
    """Whether this is a time, and these are only other times. A category has no `values`."""
    known = training.spec.input[name]
    if known.kind == "date" or name == time_column(training.model):
        return True
    greatest = max(known.high or 0.0, 0.0 if values is None else values.max())
    if any(greatest <= most and part.fullmatch(name) for part, most in _CALENDAR.items()):
        return True
    is_year, is_named = bool(_YEAR.fullmatch(name)), bool(_COUNTER.fullmatch(name))
    if values is None:
        return is_year or is_named
    low, high = known.low or 0.0, known.high or 0.0
    if values.min() < low or not high <= values.max() <= high + _MOST_SPANS * max(high - low, 1):
        return False
    if (
        1900 <= high <= values.min() <= values.max() <= high + 10 <= 2110
        and (values % 1 == 0).all()
    ):
        return is_year or low >= 1900
    # A table may be sorted by any column, so one that only rose must also go on from its end.
    goes_on = high <= values.min() <= high + 0.25 * (high - low)
    rose = training.profile is not None and name in training.profile.rising
    return (is_year or is_named or (rose and goes_on)) and _is_even(known, training.series(name))


def _is_even(known: Input, series: Series) -> bool:
    """Time passes evenly, as a duration is seldom spread."""
    low, span = known.low or 0.0, (known.high or 0.0) - (known.low or 0.0)
    if series.edges is None:
        return not abs(series.mean - low - span / 2) > 0.1 * span
    if span <= 2:  # A few whole steps are too coarse to tell.
        return low % 1 == span % 1 == 0 < span and low > 0
    levels = np.array([0.2, 0.5, 0.8])
    return bool(np.abs(series.quantiles(levels) - low - levels * span).max() <= 0.21 * span)


def time_moved_on(name: str) -> DriftFinding:
    message = (
        f"{quote(name)} covers other times than in training. Time moves on, so that alone is no "
        "drift, but only labelled rows can show that the model still holds."
    )
    return finding("time_moved_on", message, name, drifted=False)
