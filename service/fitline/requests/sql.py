"""The task that writes a model as a query."""

from fitline.contract.base import ModelAnswer
from fitline.contract.sql import SqlOptions
from fitline.model import Model
from fitline.operations.sql import to_sql
from fitline.requests.replies import Reply, csv_headers

SQL = "application/sql"


def export_sql(model: Model, options: SqlOptions) -> Reply:
    warnings = model.warnings_with("not_converged")
    headers = csv_headers(ModelAnswer(**model.identity, warnings=warnings))
    headers["Fitline-Scale"] = options.scale or model.equation.scale
    return Reply(to_sql(model, options).encode(), f"{SQL}; charset=utf-8", headers)
