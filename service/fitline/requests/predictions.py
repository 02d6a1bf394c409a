"""The task that answers a prediction in CSV."""

from fitline.contract.options import PredictOptions
from fitline.model import Model
from fitline.operations.predict import predict
from fitline.operations.rows import Rows, table_to_predict
from fitline.requests.decode import RequestBody, parse_request
from fitline.requests.replies import Reply, csv_headers
from fitline.requests.schemas import PredictRequest
from fitline.requests.sheet import Sheet, without_sheet
from fitline.workers.child import ask


def predict_body_as_csv(body: RequestBody) -> Reply:
    parsed = parse_request(body, PredictRequest)
    rows = parsed.rows()
    return predict_as_csv(ask(parsed.options.model_id), rows, parsed.options)


def predict_as_csv(model: Model, rows: Rows, options: PredictOptions) -> Reply:
    table = table_to_predict(model.design, rows, options.solve_for)
    sheet = Sheet.of(table, options)
    answer = predict(model, table, without_sheet(options))
    headers = {"Fitline-Scale": answer.scale} | csv_headers(answer)
    return Reply(sheet.with_answer(answer), "text/csv", headers)
