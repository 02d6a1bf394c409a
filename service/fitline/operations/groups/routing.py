"""Sends each new row to its group's model, and says where that needs care."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import Unseen
from fitline.design.frame import Frame
from fitline.design.gaps import find_gaps
from fitline.design.keys import UNKNOWN, distinct_keys, labels_of
from fitline.design.replay import Replayed
from fitline.design.spec import DesignSpec
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.errors import InvalidError
from fitline.fitting.groups.rows import Grouped
from fitline.fitting.groups.state import Groups
from fitline.model.groups.answers import name_of
from fitline.wording import first_of, quote, quoted, some_rows

# No training row can have a leverage above 1.
BEYOND = 1 + 1e-6


class Routing:
    def __init__(
        self, groups: Groups, spec: DesignSpec, frame: Frame, unseen: Unseen, fill: bool
    ) -> None:
        texts, positions = distinct_keys(frame, spec.by)
        found, gaps = groups.keys.find(texts)[positions], find_gaps(frame, spec.by)
        blank = np.logical_or.reduce([np.zeros(len(frame), dtype=bool), *gaps.values()])
        blank, new = blank & (found == UNKNOWN), ~blank & (found == UNKNOWN)
        if unseen == "error" and new.any():
            at = int(np.argmax(new))
            key = quote(", ".join(labels_of(texts[positions[at]])))
            known = [quote(name_of(groups, group)) for group in range(min(len(groups), 10))]
            raise InvalidError(
                "unseen_level",
                f"The model never saw the group {key} "
                f"of {quoted(spec.by)}, at {frame.place(at, spec.by[0])}. It knows "
                f"{first_of(known, len(groups))}. Send `unseen: skip` to get null for such rows, "
                "or `unseen: average` to score them by the pooled model.",
            )
        self._notices: list[Notice] = []
        lost = np.zeros(len(frame), dtype=bool)
        for rows, is_pooled, code, cause in (
            (
                new,
                unseen == "average",
                "unseen_levels",
                f"a group of {quoted(spec.by)} that the model never saw",
            ),
            (
                blank,
                fill,
                "values_filled" if fill else "missing_values",
                f"a missing value in {quoted(gaps)}",
            ),
        ):
            if rows.any():
                message = f"No result for {some_rows(frame.rows[rows])}: {cause}."
                if is_pooled:
                    message = (
                        f"The pooled model stands in at {some_rows(frame.rows[rows])}: {cause}. "
                        "Any interval there is wider by the spread between the groups."
                    )
                lost |= rows & (not is_pooled)
                self._notices.append(Notice(code=code, message=message))
        self.frame, self._found, self._groups = frame.where(~lost), found[~lost], groups

    def of(self, replayed: Replayed) -> Replayed:
        """For what `replay` made of `frame`."""
        encoded = replayed.encoded
        rows = Grouped(encoded, self._found[np.searchsorted(self.frame.rows, encoded.rows)])
        notices = [*self._notices, *replayed.notices]
        notices += borrowed_notices(self._groups, rows.groups, encoded.rows)
        notices += _extrapolation_notices(self._groups, rows)
        return replace(replayed, notices=notices, groups=rows.groups)


def borrowed_notices(groups: Groups, found: Indices, rows: Indices) -> Iterator[Notice]:
    if (borrows := (groups.lines.cause[found] > 0) & (found != UNKNOWN)).any():
        message = (
            f"The group at {some_rows(rows[borrows])} had too little to stand alone, so its model "
            "borrows from the pooled rows of all groups."
        )
        yield Notice(code="groups_borrowed", message=message)


def leverages(groups: Groups, rows: Grouped) -> Vector:
    """At a weight of one. Without the sums, each group's usual one stands in."""
    if not groups.has_sums:
        lines, found = groups.lines, rows.groups
        usual = lines.parameters[found] / groups.weight_sum[found]
        between = lines.rss[-1] / groups.weight_sum.sum() / (lines.variance[-1] or 1)
        return np.where(lines.cause[found] > 0, between, usual)
    parts = (groups.lines.leverage(rows.groups[here], made) for here, made in rows.slabs())
    return np.concatenate([np.zeros(0), *parts])


def mean_weights(groups: Groups, found: Indices, of_all: float = 1.0) -> Vector:
    return np.where(found == UNKNOWN, of_all, groups.weight_sum[found] / groups.training.n[found])


def _extrapolation_notices(groups: Groups, rows: Grouped) -> Iterator[Notice]:
    """A group that borrows knows what it does not know. One that stands alone does not."""
    if not groups.has_sums:
        return
    outside = leverages(groups, rows) * mean_weights(groups, rows.groups) > BEYOND
    if groups.constants is not None:
        for here, columns in rows.slabs():
            outside[here] |= _breaks_constants(groups, rows.groups[here], columns)
    if (outside := outside & (groups.lines.cause[rows.groups] == 0)).any():
        message = (
            f"The model is extrapolating at {some_rows(rows.encoded.rows[outside])}, far outside "
            "the rows that the group's own model was fitted on."
        )
        yield Notice(code="extrapolation", message=message)


def _breaks_constants(groups: Groups, found: Indices, columns: Sequence[Vector]) -> Mask:
    assert groups.constants is not None
    known = groups.constants[found]
    sent = np.column_stack([columns[position - 1] for position in groups.aliased_within])
    return np.asarray((np.abs(sent - known) > 1e-9 * np.abs(known)).any(axis=1))
