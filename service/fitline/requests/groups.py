"""The tasks that list a model's groups."""

from fitline.contract.base import ModelAnswer
from fitline.engine.linalg import slices
from fitline.model import Model
from fitline.operations.groups.listing import as_columns, in_order, list_groups, list_warnings
from fitline.requests.replies import Reply, as_json, csv_headers, write_csv

_CSV_CELLS = 200_000


def groups_as_json(model: Model, sort: str, start: int, limit: int) -> Reply:
    return as_json(list_groups(model, sort, start, limit))


def groups_as_csv(model: Model, sort: str, start: int, limit: int | None) -> Reply:
    rest = in_order(model, sort)[start:]
    chosen, header = rest[:limit], write_csv(as_columns(model, rest[:0]))
    parts = [
        write_csv(as_columns(model, chosen[here]))[len(header) :]
        for here in slices(len(chosen), 1 + _CSV_CELLS // len(model.equation.theta))
    ]
    headers = csv_headers(ModelAnswer(**model.identity, warnings=list_warnings(model)))
    if len(chosen) < len(rest):
        headers["Fitline-Next-Cursor"] = str(start + len(chosen))
    return Reply(b"".join([header, *parts]), "text/csv", headers)
