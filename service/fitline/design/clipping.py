"""`clip`: limits on a feature, beyond which its values count as the limit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from fitline.contract.base import Notice
from fitline.design.frame import Frame
from fitline.errors import InvalidError
from fitline.tables.table import Column, NumberColumn
from fitline.wording import quote, quoted, some_rows

Limits = tuple[float | None, float | None]


def read_limits(name: str, ends: Sequence[float | str | None], cells: Column) -> Limits:
    if not isinstance(cells, NumberColumn):
        raise InvalidError("not_numeric", f"`clip` needs numbers, but {quote(name)} holds text.")
    low, high = (_limit(name, end, cells.kind == "date") for end in ends)
    if low is not None and high is not None and low > high:
        detail = f"`clip` gives {quote(name)} a lower limit above its upper one. Swap them."
        raise InvalidError("invalid_field", detail)
    return low, high


def _limit(name: str, end: float | str | None, is_date: bool) -> float | None:
    try:
        if end is None or not (is_date or isinstance(end, str)):
            return end
        if is_date and isinstance(end, str):
            return (datetime.fromisoformat(end) - datetime(1970, 1, 1)) / timedelta(days=1)
    except (ValueError, TypeError):
        pass
    wanted = 'dates such as "2025-12-31"' if is_date else "numbers"
    raise InvalidError("invalid_field", f"`clip` for {quote(name)} takes {wanted}, or null.")


def clipped(frame: Frame, limits: Mapping[str, Limits]) -> tuple[Frame, list[Notice]]:
    changed: dict[str, Column] = {}
    moved = np.zeros(len(frame), dtype=bool)
    for name, (low, high) in limits.items():
        cells = frame.columns[name]
        assert isinstance(cells, NumberColumn)
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        if (beyond := (cells.values < low) | (cells.values > high)).any():
            changed[name] = replace(cells, values=np.clip(cells.values, low, high), extent=None)
            moved |= beyond
    if not changed:
        return frame, []
    message = (
        f"{quoted(changed)} passed the model's `clip` at {some_rows(frame.rows[moved])}, so the "
        "limit was used in place of the value."
    )
    notice = Notice(code="values_clipped", message=message)
    return replace(frame, columns={**frame.columns, **changed}), [notice]
