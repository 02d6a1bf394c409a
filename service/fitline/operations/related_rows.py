"""Which new rows err together, going by how the models were fitted and what their checks found."""

from collections.abc import Sequence

import numpy as np

from fitline.contract.base import Notice
from fitline.design.terms.category import raw_levels
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Indices
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.rows import column_request
from fitline.tables.names import find, resolve
from fitline.tables.table import ColumnRequest, NumberColumn, Table
from fitline.wording import quote, quoted


def cluster_columns(model: Model) -> list[str]:
    if named := model.request.get("cluster"):
        return [named] if isinstance(named, str) else list(named)
    found = (fault.evidence for fault in model.faults if fault.code == "clustered_errors")
    return [evidence["column"] for evidence in found if "column" in evidence]


def is_serial(model: Model) -> bool:
    request, is_clustered = model.request, bool(cluster_columns(model))
    found = any(fault.code == "autocorrelation" for fault in model.faults) and not is_clustered
    return found or bool(request.get("order_by")) or request.get("covariance") == "hac"


def time_column(model: Model) -> str | None:
    spec = model.design
    if named := model.request.get("order_by"):
        return find(named, list(spec.input)) or str(named)
    dates = [name for name in spec.features if spec.input[name].kind == "date"]
    return dates[0] if len(dates) == 1 else None


def relations(
    models: Sequence[Model],
    table: Table,
    cluster: str | None = None,
    order_by: str | None = None,
    *,
    fixed: Sequence[str] = (),
) -> tuple[Relations, list[Notice]]:
    """For every row of the table. A column that the caller names replaces the models' own.

    The levels of the `fixed` columns are taken as given, and so as no sample of clusters."""
    clusters, times, lacking = {}, None, []
    if cluster is not None:
        clusters[cluster] = _codes(table, resolve(cluster, table.names, "`cluster`"))
    named = (name for model in models if not cluster for name in cluster_columns(model))
    for name in (name for name in named if find(name, fixed) is None):
        try:
            found = resolve(name, table.names, "The model")
            clusters[found] = _codes(table, found)
        except InvalidError:
            lacking.append(name)
    serial = [model for model in models if is_serial(model)]
    if order_by is not None:
        times = _times(table, ColumnRequest(resolve(order_by, table.names, "`order_by`")))
    elif timed := [(model, own) for model in serial if (own := time_column(model))]:
        model, name = timed[0]
        try:
            found = resolve(name, table.names, "The model")
            times = _times(table, column_request(model.design.input[name], found))
        except InvalidError:
            lacking.append(name)
    if times is None and (serial or lacking):
        times = np.arange(table.n_rows)
    message = (
        f"Rows are related by {quoted(dict.fromkeys(lacking))}, which these lack. Neighbours are "
        "taken to be related instead, and if the rows are in another order, the result looks surer "
        "than it is. Send that column too."
    )
    notices = [Notice(code="relations_unknown", message=message)] if lacking else []
    return Relations(tuple(clusters.values()), times), notices


def _codes(table: Table, name: str) -> Indices:
    return raw_levels(table.read([ColumnRequest(name, is_category=True)])[0])[1]


def _times(table: Table, request: ColumnRequest) -> Indices:
    (cells,) = table.read([request])
    if not isinstance(cells, NumberColumn):
        detail = f"`order_by` needs dates or numbers, but {quote(request.name)} holds text."
        raise InvalidError("not_numeric", detail)
    return np.unique(cells.values, return_inverse=True)[1]
