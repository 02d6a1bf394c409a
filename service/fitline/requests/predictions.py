"""The tasks that predict. Contributions go from their matrix to bytes, with no object a row."""

from collections.abc import Iterator

import orjson

from fitline.contract.options import PredictOptions
from fitline.engine.linalg import slices
from fitline.model import Model
from fitline.operations.contributions import Contributions
from fitline.operations.predict import predict_apart
from fitline.operations.rows import Rows, table_to_predict
from fitline.requests.decode import ParsedRequest, RequestBody, parse_request
from fitline.requests.replies import Reply, as_json, csv_headers
from fitline.requests.schemas import PredictRequest
from fitline.requests.sheet import Sheet, without_sheet
from fitline.workers.child import ask

_CELLS_AT_ONCE = 10_000


def predict_body(body: RequestBody, csv: bool) -> Reply:
    parsed = parse_request(body, PredictRequest)
    rows, write = parsed.rows(), predict_as_csv if csv else predict_as_json
    return write(ask(parsed.options.model_id), rows, parsed.options)


def predict_parsed(model: Model, parsed: ParsedRequest[PredictRequest]) -> Reply:
    return predict_as_json(model, parsed.rows(), parsed.options)


def predict_as_json(model: Model, rows: Rows, options: PredictOptions) -> Reply:
    answer, contributions = predict_apart(model, rows, options)
    reply = as_json(answer)
    if contributions is None:
        return reply
    *parts, last = _as_objects(contributions)
    return Reply(b"".join([reply.content[:-1], b',"contributions":[', *parts, last[:-1], b"]}"]))


def predict_as_csv(model: Model, rows: Rows, options: PredictOptions) -> Reply:
    table = table_to_predict(model.design, rows, options.solve_for)
    sheet = Sheet.of(table, options)
    answer, contributions = predict_apart(model, table, without_sheet(options))
    content = sheet.with_answer(answer, contributions.by_term() if contributions else {})
    return Reply(content, "text/csv", {"Fitline-Scale": answer.scale} | csv_headers(answer))


def _as_objects(contributions: Contributions) -> Iterator[bytes]:
    """JSON for a few rows at a time, with a comma after each row.

    The rows' numbers are written as one list, and each comma in it gives way to the next key."""
    first, *others = keys = [orjson.dumps(term) + b":" for term in contributions.terms]
    between = (*(b"," + key for key in others), b"},{" + first)
    empty = b"{%b}" % b",".join(key + b"null" for key in keys)
    for here in slices(len(contributions.given), 1 + _CELLS_AT_ONCE // len(keys)):
        values, given = contributions.values[:, here].T.ravel(), contributions.given[here]
        numbers = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        text = b"{%b%b}," % (first, numbers.replace(b",", b"%b") % (between * len(given))[:-1])
        yield text if given.all() else text.replace(empty, b"null")
