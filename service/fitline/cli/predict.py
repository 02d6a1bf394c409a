"""`fitline predict`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs, open_input, write_output
from fitline.cli.flags import given_options, with_flags
from fitline.cli.loading import loading
from fitline.contract.fit import FitSummary
from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.errors import FitlineError, ForbiddenError, InvalidError, NotFoundError
from fitline.formatting.progress import progress_display
from fitline.formatting.text import visible

if TYPE_CHECKING:
    from fitline.model import Model

# The answer; the fit, if it can be seen; and what to print.
Predicted = tuple[Predictions, FitSummary | None, bytes]
Reference = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A saved model or, with --url, an ID, name, name@3 or name@live."
    ),
]
Rows = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="CSV, a workbook, Parquet, Arrow, Stata or SPSS; - reads stdin."
    ),
]
Output = Annotated[
    str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
]


@with_flags(
    PredictOptions,
    keep="A column to put before the predictions, as it was written. '*' keeps all.",
    spreadsheet="Write the CSV for Excel and the like to open: marked as UTF-8, and with the "
    "file's own semicolons or tabs and decimal mark.",
)
@terminal.exit_on_error
def predict(
    model: Reference,
    file: Rows,
    output: Output = None,
    as_json: terminal.AsJson = False,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Predict each row of a file, as CSV on stdout. Warnings go to stderr."""
    from fitline.requests.validation import validate

    options = validate(PredictOptions, given_options(flags))
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, [file, model])
    if url is None:
        predicted = _predict_locally(saved_model(model, file), open_input(file), options, as_json)
    else:
        predicted = _predict_remotely(url, api_key, model, open_input(file), options, as_json)
    answer, fitted, content = predicted
    terminal.warn(answer.warnings)
    is_unscaled = options.scale is None and answer.scale == "model" and not answer.solve_for
    if fitted and _is_transformed(fitted) and is_unscaled:
        terminal.tell(
            f"Note: these predict {fitted.target}. --scale original undoes the transform."
        )
    deliver(content, output)


def deliver(content: bytes, output: str | None) -> None:
    """To the file, or else to stdout, where a terminal must not obey the users' own text."""
    if output is not None:
        write_output(output, content)
    elif terminal.is_terminal():
        lines = content.decode("utf-8-sig").replace("\r\n", "\n").removesuffix("\n").split("\n")
        terminal.show("\n".join(visible(line.expandtabs()) for line in lines))
    else:
        terminal.show(content)


def saved_model(name: str, rows_name: str | None = None) -> bytes:
    if name == rows_name == STANDARD_STREAM:
        raise InvalidError("invalid_request", "Only one of MODEL and FILE can come from stdin.")
    try:
        saved = open_input(name)
    except FitlineError as error:
        raise FitlineError(error.code, f"{error} For a model on a server, add --url.") from None
    return saved if isinstance(saved, bytes) else saved.read_bytes()


def opened_model(saved: bytes) -> "Model":
    from fitline.model.storage import load

    try:
        return load(saved)
    except InvalidError as error:
        order = "The first argument is the file that `fitline fit --save` wrote."
        raise InvalidError(error.code, f"{error} {order}") from None


def _predict_locally(
    saved: bytes, rows: bytes | Path, options: PredictOptions, as_json: bool
) -> Predicted:
    with progress_display() as progress:
        with loading():
            from fitline.operations.predict import predict, predict_apart
            from fitline.requests.sheet import Sheet, without_sheet
            from fitline.tables.files import read_file

        model = opened_model(saved)
        progress("Predicting", 0, None)
        table = read_file(rows, options)
        if as_json:
            answer = predict(model, table, options)
            return answer, model.summary, terminal.as_json(answer)
        sheet = Sheet.of(table, options)
        answer, parts = predict_apart(model, table, without_sheet(options))
        return answer, model.summary, sheet.with_answer(answer, parts.by_term() if parts else {})


def _predict_remotely(
    url: str,
    api_key: str | None,
    reference: str,
    rows: bytes | Path,
    options: PredictOptions,
    as_json: bool,
) -> Predicted:
    """A server's CSV would lack the warnings' messages, so it is written here, from the file."""
    with loading():
        from fitline.requests.sheet import Sheet, without_sheet

    with remote.connected(url, api_key) as client, progress_display() as progress:
        progress("Predicting on the server", 0, None)
        sheet = None if as_json else Sheet()
        if sheet and (options.keep or options.spreadsheet):
            from fitline.tables.files import read_file

            sheet, options = Sheet.of(read_file(rows, options), options), without_sheet(options)
        try:
            answer = client.predict(reference, rows, **options.model_dump(exclude_defaults=True))
        except NotFoundError as error:
            hint = " To use the file of that name, leave out --url." * os.path.isfile(reference)
            raise NotFoundError(error.code, f"{error}{hint}") from None
        content = sheet.with_answer(answer, _by_term(answer)) if sheet else terminal.as_json(answer)
        with suppress(ForbiddenError, NotFoundError):  # A predict-only key may not read models.
            return answer, client.model(answer.model_id).result, content
        return answer, None, content


def _by_term(answer: Predictions) -> dict[str, list[float | None]]:
    rows = answer.contributions or []
    terms = next(filter(None, rows), ())
    return {term: [row[term] if row else None for row in rows] for term in terms}


def _is_transformed(fitted: "FitSummary") -> bool:
    from fitline.client.options import target_in

    return fitted.target != target_in(fitted.formula, ())
