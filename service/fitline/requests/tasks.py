"""What workers run. A task gives back a reply, or a model that is ready to be stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from fitline.contract.compare import WITH_ROWS, CompareOptions, TableFormat
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.model.model import new_model_id
from fitline.model.storage import export, from_document, keeps_sums
from fitline.operations.append import append
from fitline.operations.challenge import challenge
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose, diagnose_rows
from fitline.operations.drift import drift
from fitline.operations.effects import effects
from fitline.operations.fit import fit
from fitline.operations.groups.diagnose import diagnose_group
from fitline.operations.rows import Rows
from fitline.operations.score import score
from fitline.registry.candidate import Candidate
from fitline.report.page import render_report
from fitline.report.plots import MEDIA_TYPES, PlotFormat, render_plot
from fitline.report.side_by_side import TABLE_POLICY, SideBySide
from fitline.requests.abilities import refuse_losses
from fitline.requests.decode import ParsedRequest, RequestBody, parse_request
from fitline.requests.inference import ParsedInference
from fitline.requests.replies import (
    Reply,
    as_json,
    effects_as_csv,
    row_diagnostics_as_csv,
    write_csv,
)
from fitline.requests.schemas import (
    AppendRequest,
    CompareRequest,
    DriftRequest,
    EffectsRequest,
    FitRequest,
    ScoreRequest,
)
from fitline.requests.validation import parse_object
from fitline.streams.files import find_in_folder
from fitline.workers.child import ProgressReporter, ask

R = TypeVar("R", DriftRequest, ScoreRequest)

PRELOAD = (
    __name__,
    "fitline.requests.predictions",
    "fitline.requests.csv_writing",
    "fitline.tables.files",
    "fitline.tables.arrow.reader",
    "fitline.tables.excel.reader",
    "chardet",
)


def fit_body(
    body: RequestBody, data_dir: Path | None, scheduler: str | None, is_job: bool
) -> Candidate:
    """The caller names the files of a `source`; only the operator says where they are read."""
    progress = ProgressReporter() if is_job else None
    parsed = parse_request(body, FitRequest)
    request, source = parsed.options, parsed.options.source
    if source is None:
        return Candidate.of(fit(parsed.rows(), request, progress), request.name)
    if data_dir is None:
        raise InvalidError(
            "no_data_folder",
            "This service has no data folder for `source` to name files in. Upload the rows "
            "as `file`, or have its operator set FITLINE_DATA_DIR.",
        )
    files = find_in_folder([source] if isinstance(source, str) else source, data_dir)
    from fitline.operations.fit_source import fit_source  # Loads polars and pyarrow.

    return Candidate.of(fit_source(files, request, scheduler, progress), request.name)


def append_body(model: Model, name: str | None, body: RequestBody) -> Candidate:
    parsed = parse_request(body, AppendRequest)
    rows = parsed.rows()
    ProgressReporter()("Appending the rows", 0, None)
    grown = append(model, rows)
    if name and not parsed.options.allow_loss:
        refuse_losses(name, model, grown)
    return Candidate.of(grown, name)


def infer_body(model: Model, header_length: str | None, body: RequestBody) -> Reply:
    return ParsedInference.parse(model, body.read(), header_length).run()


def score_body(body: RequestBody) -> Reply:
    return as_json(score(*_model_and_rows(parse_request(body, ScoreRequest))))


def diagnose_body(body: RequestBody, csv: bool) -> Reply:
    answer = diagnose_rows(*_model_and_rows(parse_request(body, ScoreRequest)))
    return row_diagnostics_as_csv(answer) if csv else as_json(answer)


def diagnose_model(model: Model, max_correlated: int, group: Sequence[str] | None = None) -> Reply:
    return as_json(diagnose_group(model, group) if group else diagnose(model, max_correlated))


def drift_body(body: RequestBody) -> Reply:
    model, rows, _ = _model_and_rows(parse_request(body, DriftRequest))
    return as_json(drift(model, rows))


def effects_body(body: RequestBody, csv: bool) -> Reply:
    parsed = parse_request(body, EffectsRequest)
    rows = parsed.rows() if parsed.source else None
    answer = effects(ask(parsed.options.model_id), rows, parsed.options)
    return effects_as_csv(answer) if csv else as_json(answer)


def compare_body(body: RequestBody, wanted: TableFormat | None) -> Reply:
    """`wanted` is what the caller accepts, which only a comparison without rows can give."""
    parsed = parse_request(body, CompareRequest)
    options, rows = parsed.options, parsed.rows() if parsed.source else None
    if rows is None:
        options = options.model_copy(update={"format": options.format or wanted})
    return compare_models([ask(reference) for reference in options.model_ids], options, rows)


def compare_models(
    models: Sequence[Model], options: CompareOptions, rows: Rows | None = None
) -> Reply:
    if rows is None and (unused := [name for name in WITH_ROWS if getattr(options, name)]):
        detail = f"`{unused[0]}` is used only with rows. Send labelled rows, or remove it."
        raise InvalidError("invalid_field", detail)
    if options.format in (None, "json"):
        if options.labels:
            detail = "`labels` head a table. Ask for one with `format`, or remove them."
            raise InvalidError("invalid_field", detail)
        return as_json(compare(models) if rows is None else challenge(models, rows, options))
    if rows is not None:
        detail = "A `format` puts coefficients side by side, and takes no rows. Remove one of them."
        raise InvalidError("invalid_field", detail)
    table = SideBySide(models, options.labels)
    if options.format == "csv":
        return Reply(write_csv(table.columns()), "text/csv")
    if options.format == "markdown":
        return Reply(table.markdown().encode(), "text/markdown")
    return Reply(table.html().encode(), "text/html", {"Content-Security-Policy": TABLE_POLICY})


def report_model(
    model: Model, url: str, needs_key: bool, group: Sequence[str] | None = None
) -> Reply:
    page = render_report(model, url=url, served=True, needs_key=needs_key, group=group)
    return Reply(page.encode(), "text/html")


def plot_model(model: Model, kind: str, format: PlotFormat) -> Reply:
    return Reply(render_plot(model, kind, format), MEDIA_TYPES[format])


def export_model(model: Model, sums: bool | None) -> Reply:
    headers = None if keeps_sums(model, sums) else {"Fitline-Warnings": "sums_left_out"}
    return Reply(export(model, sums), headers=headers)


def import_body(body: RequestBody, name: str | None) -> Candidate:
    model = from_document(parse_object(body.read()))
    # A new ID, since one that the sender chose could be guessable, or another model's.
    identity = {"model_id": new_model_id(), "name": None, "version": None}
    return Candidate.of(model.model_copy(update=identity), name)


def _model_and_rows(parsed: ParsedRequest[R]) -> tuple[Model, Rows, R]:
    """A large body names its model only once it is parsed, so the worker asks the server for it."""
    rows = parsed.rows()
    return ask(parsed.options.model_id), rows, parsed.options
