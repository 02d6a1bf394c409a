"""What workers do. Each task takes a body as it arrived and gives back something ready to use."""

from collections.abc import Sequence

from fitline.api.body import Body
from fitline.api.decode import decode, read_body, rows_in
from fitline.api.replies import Reply, as_json, predictions_as_csv, row_diagnostics_as_csv
from fitline.api.schemas import AppendRequest, FitRequest, PredictRequest, ScoreRequest
from fitline.api.sources import Sources
from fitline.api.validation import parse_object
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.model.model import new_model_id
from fitline.model.storage import dump, load
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose, diagnose_rows
from fitline.operations.fit import fit
from fitline.operations.predict import predict
from fitline.operations.score import score
from fitline.registry.candidate import Candidate
from fitline.workers.child import ask
from fitline.workers.progress import Reporter

PRELOAD = (__name__, "fitline.tables.files", "fitline.tables.csv_out")


def fetch_model(reference: str) -> Model:
    """A large body names its model only once it is parsed, so the worker asks the server for it."""
    model: Model = ask(reference)
    return model


def fit_body(body: Body, sources: Sources, reports: bool = False) -> Candidate:
    progress = Reporter() if reports else None
    request, bulk = read_body(body, FitRequest)
    if request.source is None:
        model = fit(rows_in(body, bulk, request), request.options(), progress)
    else:
        model = sources.fit(request.source, request.options(), progress)
    return Candidate.of(model, request.name)


def append_body(model: Model, name: str | None, body: Body) -> Candidate:
    _, rows = decode(body, AppendRequest)
    Reporter()("Appending the rows", 0, None)
    return Candidate.of(append(model, rows), name)


def predict_body(body: Body, csv: bool) -> Reply:
    request, rows = decode(body, PredictRequest)
    answer = predict(fetch_model(request.model_id), rows, request)
    return predictions_as_csv(answer) if csv else as_json(answer)


def score_body(body: Body) -> Reply:
    request, rows = decode(body, ScoreRequest)
    return as_json(score(fetch_model(request.model_id), rows, request))


def diagnose_body(body: Body, csv: bool) -> Reply:
    request, rows = decode(body, ScoreRequest)
    answer = diagnose_rows(fetch_model(request.model_id), rows, request)
    return row_diagnostics_as_csv(answer) if csv else as_json(answer)


def diagnose_model(model: Model) -> Reply:
    return as_json(diagnose(model))


def compare_models(models: Sequence[Model]) -> Reply:
    return as_json(compare(models))


def export_model(model: Model) -> Reply:
    return Reply(dump(model.without_rows()))


def import_body(body: Body, name: str | None) -> Candidate:
    text = body.read()
    try:
        model = load(text)
    except InvalidError:
        parse_object(text)  # Faults in the JSON itself get the same answers as on other routes.
        raise
    # A new ID, since one that the sender chose could be guessable, or another model's.
    identity = {"model_id": new_model_id(), "name": None, "version": None}
    return Candidate.of(model.model_copy(update=identity), name)
