"""`fitline fit`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fitline.cli import shared, streaming, terminal
from fitline.cli.files import check_outputs, open_input, write_output
from fitline.cli.flags import command_lines, given_options, in_flag_terms, with_flags
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError, TooLargeError

if TYPE_CHECKING:
    from fitline.contract.diagnostics import Diagnostics
    from fitline.contract.fit import FitResult
    from fitline.model import Model

_REMEDY_INDENT = 5
Rows = bytes | Path | streaming.Source
Save = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write the model as JSON, for `fitline predict`.")
]
Report = Annotated[str | None, typer.Option(metavar="FILE", help="Write an HTML report.")]
AllTerms = Annotated[
    bool, typer.Option("--all-terms", help="List every coefficient, however many.")
]


@dataclass(frozen=True)
class Fitted:
    """A model, whether it is in this process or on a server."""

    result: "FitResult"
    diagnose: Callable[[], "Diagnostics"]
    export: Callable[[], bytes]
    report: Callable[[], bytes]


@with_flags(FitOptions)
@terminal.ending_in_a_sentence
def fit(
    files: streaming.Files,
    save: Save = None,
    report: Report = None,
    as_json: shared.AsJson = False,
    all_terms: AllTerms = False,
    stream: streaming.Stream = False,
    data_dir: streaming.DataDir = None,
    scheduler: streaming.Scheduler = None,
    url: shared.Url = None,
    name: shared.Name = None,
    api_key: shared.ApiKey = None,
    **flags: Any,
) -> None:
    """Fit a model to files, and print its summary. Give --target or --formula."""
    given = given_options(flags)
    options = _validated(given, name, url)
    outputs = {"--save": save, "--report": report}
    source = streaming.Source(files, stream, data_dir, scheduler)
    rows = _checked_rows(source, outputs, on_server=url is not None)
    with _fitted(rows, options, url, name, api_key) as model:
        result = model.result
        output = terminal.as_json(result) if as_json else _summary(model, source, given, all_terms)
        # Files first, so that a closed pipe loses none; and a full disk does not lose the summary.
        try:
            _write(save, "the model", model.export)
            _write(report, "the report", model.report)
        except Exception:
            terminal.show(output)
            raise
    terminal.show(output)


def _checked_rows(
    source: streaming.Source, outputs: Mapping[str, str | None], *, on_server: bool
) -> Rows:
    if source.is_streamed():
        check_outputs(outputs, source.check_for_server() if on_server else source.paths())
        return source
    check_outputs(outputs, source.patterns)
    return open_input(source.patterns[0])


def _validated(given: Mapping[str, Any], name: str | None, url: str | None) -> FitOptions:
    from fitline.api.validation import validate

    if name is not None and url is None:
        raise InvalidError(
            "invalid_request", "--name names a model on a server. Add --url, or use --save."
        )
    return validate(FitOptions, given)


@contextmanager
def _fitted(
    rows: Rows, options: FitOptions, url: str | None, name: str | None, api_key: str | None
) -> Iterator[Fitted]:
    if url is None:
        yield _fit_here(rows, options)
        return
    with shared.connected(url, api_key) as client:
        with terminal.progress() as progress:
            progress("Fitting on the server", 0, None)
            sent = (
                {"source": rows.patterns} if isinstance(rows, streaming.Source) else {"data": rows}
            )
            fields = sent | options.model_dump(exclude_unset=True)
            model = client.fit(name=name, progress=progress, **fields)
        handle = f"{model.name}@{model.version}" if model.name else model.model_id
        terminal.tell(f"Stored as {handle}. Report: {model.url}/report")
        yield Fitted(
            model.result,
            lambda: model.diagnostics,
            lambda: model.export().content,
            lambda: model.report().content,
        )


def _fit_here(rows: Rows, options: FitOptions) -> Fitted:
    shared.compute_as_a_server_does()
    with terminal.progress() as progress:
        from fitline.model.storage import dump
        from fitline.operations.diagnose import diagnose

        model = _model_of(rows, options, progress)

    def report() -> bytes:
        from fitline.report.page import render_report

        return render_report(model).encode()

    return Fitted(
        model.result(), lambda: diagnose(model), lambda: dump(model.without_rows()), report
    )


def _model_of(rows: Rows, options: FitOptions, progress: terminal.Progress) -> "Model":
    if isinstance(rows, streaming.Source):
        return rows.fit(options, progress)
    from fitline.operations.fit import fit
    from fitline.tables.files import read_file

    progress("Reading the file", 0, None)
    try:
        table = read_file(rows, options)
    except TooLargeError as error:
        if error.code != "file_too_large" or not isinstance(rows, Path):
            raise
        return streaming.Source([str(rows)]).fit(options, progress)
    progress(f"Fitting {table.n_rows:,} rows", 0, None)
    return fit(table, options, progress)


def _summary(
    model: Fitted, source: streaming.Source, given: Mapping[str, Any], all_terms: bool
) -> str:
    from fitline.client.summary import Style, render_summary

    width = terminal.width()
    start = ["fitline", "fit", *source.arguments()]

    def refit(remedy: Mapping[str, Any]) -> list[str]:
        merged = {**given, **remedy}
        in_order = {name: merged[name] for name in FitOptions.model_fields if name in merged}
        return command_lines(start, in_order, width - _REMEDY_INDENT)

    style = Style(width, all_terms, "--all-terms", terminal.bold, in_flag_terms, refit)
    return render_summary(model.result, model.diagnose(), style)


def _write(name: str | None, what: str, make: Callable[[], bytes]) -> None:
    if name is not None:
        with terminal.progress() as progress:
            progress(f"Writing {what}", 0, None)
            write_output(name, make())
        terminal.tell(f"Wrote {what} to {name}")
