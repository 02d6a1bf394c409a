"""A model's groups: one by its key, or all of them in order."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.groups import SORT_HELP, GroupList
from fitline.contract.options import ReadOptions
from fitline.contract.verdict import RATINGS, Verdict
from fitline.design.frame import Frame
from fitline.design.keys import UNKNOWN
from fitline.engine.groups.checks import FAULTS, FOUND
from fitline.engine.groups.lines import Cause
from fitline.engine.linalg import Indices, Vector, finite_list
from fitline.errors import InvalidError, NotFoundError
from fitline.fitting.groups.rows import groups_of
from fitline.fitting.groups.state import Groups
from fitline.model import Model
from fitline.model.groups import answers
from fitline.model.groups.verdict import GRADES, Verdicts
from fitline.tables.json_table import table_from_json
from fitline.tables.table import ColumnRequest
from fitline.wording import count, first_of, quote, quoted

# The fit's warnings that also explain a group's figures.
SHARED_WARNINGS = (
    *("aliased_within_groups", "aliased_terms", "no_classical_inference"),
    *("needs_earlier_rows", "sums_left_out", "uncentred_r2"),
)
_NOT_GROUPED = Notice(code="not_grouped", message="This model has no groups. Fit it with `by`.")


def groups_in(model: Model) -> Groups:
    if model.groups is None:
        raise InvalidError(_NOT_GROUPED.code, _NOT_GROUPED.message)
    return model.groups


def find_group(model: Model, labels: Sequence[str]) -> int:
    """The labels are read as a row's cells would be. Several may come as one, with commas."""
    groups, by = groups_in(model), model.design.by
    if len(labels) == 1 < len(by):
        labels = labels[0].split(",")
    if len(labels) != len(by):
        raise InvalidError(
            "invalid_request",
            f"`group` came with {count(len(labels), 'value')}, but the model is by {quoted(by)}. "
            "Send it once for each column, in that order.",
        )
    if (group := groups.keys.find_one(labels)) == UNKNOWN:
        table = table_from_json([dict(zip(by, labels, strict=True))], ReadOptions())
        inputs = [model.design.input[name] for name in by]
        requests = [ColumnRequest(one.name, one.kind, reading=one.reading) for one in inputs]
        with suppress(InvalidError):
            frame = Frame.of(table, dict(zip(by, table.read(requests), strict=True)))
            group = int(groups_of(frame, model.design, groups.keys).max(initial=UNKNOWN))
    if group == UNKNOWN:
        known = [quote(answers.name_of(groups, one)) for one in range(min(len(groups), 10))]
        raise NotFoundError(
            "group_not_found",
            f"The model has no group {quote(', '.join(labels))} of {quoted(by)}. "
            f"It has {first_of(known, len(groups))}.",
        )
    return group


def list_groups(model: Model, sort: str, start: int, limit: int) -> GroupList:
    if (groups := model.groups) is None:
        return GroupList(
            **model.identity,
            warnings=[_NOT_GROUPED],
            by=[],
            n_groups=0,
            groups=[],
            next_cursor=None,
        )
    chosen = in_order(model, sort)[start : start + limit]
    return GroupList(
        **model.identity,
        warnings=list_warnings(model),
        by=list(model.design.by),
        n_groups=len(groups),
        groups=answers.describe(model, groups, chosen),
        next_cursor=start + limit if start + limit < len(groups) else None,
    )


def list_warnings(model: Model) -> list[Notice]:
    return model.warnings_with("groups_borrowed", *SHARED_WARNINGS)


def in_order(model: Model, sort: str) -> Indices:
    """Ties stay in the order of their keys, and nulls come last."""
    groups, spec, name = groups_in(model), model.design, sort.removeprefix("-")
    order = groups.keys.in_order([spec.input[one].kind == "number" for one in spec.by])
    if name == "key":
        return order if name == sort else order[::-1]
    with np.errstate(all="ignore"):
        values = _sorted_by(model, groups, name)[order]
    return order[np.argsort(values if name == sort else -values, kind="stable")]


def _sorted_by(model: Model, groups: Groups, name: str) -> Vector:
    everyone, (kind, _, term) = np.arange(len(groups)), name.partition(":")
    if name == "verdict" or name in Verdict.model_fields:
        grades = Verdicts(model, groups, everyone).grades().astype(np.float64)
        grades[grades == GRADES.index("absent")] = np.nan
        if name == "verdict":  # By the gravest part, and then by how many are so grave.
            return np.asarray(np.nansum(10.0**grades, axis=0))
        return np.asarray(grades[list(Verdict.model_fields).index(name)])
    if kind == "estimate" and term in (terms := answers.terms_of(model)):
        return answers.estimates(model, groups, everyone)[:, terms.index(term)]
    columns = _accuracy(groups, everyone)
    if name not in columns:
        raise InvalidError(
            "invalid_request",
            f"This model's groups cannot be sorted by {quote(name)}. `sort` takes {SORT_HELP} "
            "Held-out errors need `test_size` or `cv`. "
            f"The terms are {quoted(answers.terms_of(model))}.",
        )
    return columns[name]


def _accuracy(groups: Groups, chosen: Indices) -> dict[str, Vector]:
    columns = answers.error_columns(groups.training.take(chosen))
    columns = {name: columns[name] for name in ("n_obs", "r2", "rmse", "mae")}
    for part, held in answers.held_out_columns(groups, chosen).items():
        columns |= {f"{part}_{name}": held[name] for name in ("n_obs", "r2", "rmse", "mae")}
    return columns


def as_columns(model: Model, chosen: Indices) -> dict[str, list[Any]]:
    """One row for each group. A key's column keeps its name, unless a figure has that name too."""
    groups = groups_in(model)
    columns: dict[str, list[Any]] = {
        name: values.astype(np.intp).tolist() if name.endswith("n_obs") else finite_list(values)
        for name, values in _accuracy(groups, chosen).items()
    }
    causes = groups.lines.cause[chosen].astype(np.intp)
    columns["borrowed"] = np.array(["", *(one.name for one in list(Cause)[1:])])[causes].tolist()
    found = (groups.outcomes.state[chosen] == FOUND).tolist()
    columns["findings"] = [" ".join(compress(FAULTS, row)) for row in found]
    grades = np.array(list(RATINGS))[Verdicts(model, groups, chosen).grades()].tolist()
    columns |= {
        f"verdict:{use}": row for use, row in zip(Verdict.model_fields, grades, strict=True)
    }
    table = answers.coefficient_columns(model, groups, chosen)
    for place, term in enumerate(answers.terms_of(model)):
        for field in ("estimate", "std_error", "p_value"):
            name = f"{field}:{term}"
            name += f" #{place}" * (name in columns)
            columns[name] = finite_list(table[field][:, place])
    labels = [groups.keys.labels(group) for group in chosen.tolist()]
    keys = {
        f"key:{name}" if name in columns else name: [one[place] for one in labels]
        for place, name in enumerate(model.design.by)
    }
    return keys | columns
