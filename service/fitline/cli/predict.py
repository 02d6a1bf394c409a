"""`fitline predict`."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs, open_input, write_output
from fitline.cli.flags import given_options, in_flag_terms, with_flags
from fitline.contract.fit import FitSummary
from fitline.contract.options import PredictOptions
from fitline.contract.predict import Predictions
from fitline.errors import FitlineError, ForbiddenError, InvalidError, NotFoundError
from fitline.formatting.progress import progress_display
from fitline.formatting.text import visible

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


@with_flags(PredictOptions)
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
        answer, fitted = _predict_locally(saved_model(model, file), open_input(file), options)
    else:
        answer, fitted = _predict_remotely(url, api_key, model, open_input(file), options)
    for notice in answer.warnings:
        terminal.tell(f"Warning: {in_flag_terms(notice.message)}")
    is_unscaled = options.scale is None and answer.scale == "model" and not answer.solve_for
    if fitted and _is_transformed(fitted) and is_unscaled:
        terminal.tell(
            f"Note: these predict {fitted.target}. --scale original undoes the transform."
        )
    content = terminal.as_json(answer) if as_json else _as_csv(answer, to_stdout=output is None)
    if output is None:
        terminal.show(content)
    else:
        write_output(output, content)


def saved_model(name: str, rows_name: str | None = None) -> bytes:
    if name == rows_name == STANDARD_STREAM:
        raise InvalidError("invalid_request", "Only one of MODEL and FILE can come from stdin.")
    try:
        saved = open_input(name)
    except FitlineError as error:
        raise FitlineError(error.code, f"{error} For a model on a server, add --url.") from None
    return saved if isinstance(saved, bytes) else saved.read_bytes()


def _predict_locally(
    saved: bytes, rows: bytes | Path, options: PredictOptions
) -> tuple[Predictions, FitSummary | None]:
    with progress_display() as progress:
        from fitline.model.storage import load
        from fitline.operations.predict import predict
        from fitline.tables.files import read_file

        try:
            model = load(saved)
        except InvalidError as error:
            order = "The first argument is the file that `fitline fit --save` wrote."
            raise InvalidError(error.code, f"{error} {order}") from None
        progress("Predicting", 0, None)
        return predict(model, read_file(rows, options), options), model.summary


def _predict_remotely(
    url: str, api_key: str | None, reference: str, rows: bytes | Path, options: PredictOptions
) -> tuple[Predictions, FitSummary | None]:
    with remote.connected(url, api_key) as client, progress_display() as progress:
        progress("Predicting on the server", 0, None)
        try:
            answer = client.predict(reference, rows, **options.model_dump(exclude_unset=True))
        except NotFoundError as error:
            hint = " To use the file of that name, leave out --url." * os.path.isfile(reference)
            raise NotFoundError(error.code, f"{error}{hint}") from None
        with suppress(ForbiddenError, NotFoundError):  # A predict-only key may not read models.
            return answer, client.model(answer.model_id).result
        return answer, None


def _is_transformed(fitted: "FitSummary") -> bool:
    from fitline.client.options import target_in

    return fitted.target != target_in(fitted.formula, ())


def _as_csv(answer: Predictions, *, to_stdout: bool) -> bytes:
    from fitline.requests.replies import predictions_as_csv

    if answer.contributions and to_stdout and terminal.is_terminal():
        # The header will hold the names of columns.
        rows = [row and {visible(t): v for t, v in row.items()} for row in answer.contributions]
        answer = answer.model_copy(update={"contributions": rows})
    return predictions_as_csv(answer).content
