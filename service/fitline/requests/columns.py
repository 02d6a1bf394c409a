"""The body and the tasks of the routes that describe columns."""

from fitline.contract.columns import ColumnsOptions
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.columns import describe_columns
from fitline.operations.rows import table_to_fit
from fitline.report.features import describe_features
from fitline.requests.decode import RequestBody, parse_request
from fitline.requests.replies import Reply, as_json
from fitline.requests.schemas import RowFields
from fitline.tables.table import Arrays


class ColumnsRequest(ColumnsOptions, RowFields):
    pass


def columns_body(body: RequestBody) -> Reply:
    parsed = parse_request(body, ColumnsRequest)
    if isinstance(rows := parsed.rows(), Arrays):
        detail = "`X` holds only numbers, so there is nothing to read. Send `data` or a `file`."
        raise InvalidError("invalid_request", detail)
    return as_json(describe_columns(table_to_fit(rows, FitOptions())[0], parsed.options))


def model_features(model: Model) -> Reply:
    return as_json(describe_features(model))
