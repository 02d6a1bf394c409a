"""`fitline fit`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fitline.cli import remote, sources, terminal
from fitline.cli.files import check_outputs, open_input, write_output
from fitline.cli.flags import command_lines, given_options, in_flag_terms, with_flags
from fitline.cli.loading import loading
from fitline.cli.sources import InputFiles
from fitline.contract.diagnostics import Diagnostics
from fitline.contract.fit import FitResult
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError, TooLargeError
from fitline.formatting.progress import Progress, progress_display

if TYPE_CHECKING:
    from fitline.model import Model

_REMEDY_INDENT = 5
_REPORT_WIDTH = 100
# A remedy and a `width` → the lines of the command that applies it.
_Refit = Callable[..., list[str]]
Rows = bytes | Path | InputFiles
Save = Annotated[
    str | None, typer.Option(metavar="FILE", help="Write the model as JSON, for `fitline predict`.")
]
Sums = Annotated[
    bool | None,
    typer.Option(
        "--sums/--no-sums",
        help="Save the sums of the rows, which standard errors and appends need.",
        show_default="only if no row can be worked out from them",
    ),
]
Report = Annotated[str | None, typer.Option(metavar="FILE", help="Write an HTML report.")]
AllTerms = Annotated[
    bool, typer.Option("--all-terms", help="List every coefficient, however many.")
]


@dataclass(frozen=True)
class FittedModel:
    """A model, whether it is in this process or on a server."""

    result: FitResult
    diagnose: Callable[[], Diagnostics]
    export: Callable[[bool | None], bytes]
    report: Callable[[_Refit], bytes]


@with_flags(FitOptions)
@terminal.exit_on_error
def fit(
    files: sources.Files,
    save: Save = None,
    sums: Sums = None,
    report: Report = None,
    as_json: terminal.AsJson = False,
    all_terms: AllTerms = False,
    stream: sources.Stream = False,
    data_dir: sources.DataDir = None,
    scheduler: sources.Scheduler = None,
    url: remote.Url = None,
    name: remote.Name = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Fit a model to files, and print its summary. Give --target or --formula."""
    from fitline.requests.validation import validate

    given = given_options(flags)
    if name is not None and url is None:
        detail = "--name names a model on a server. Add --url, or use --save."
        raise InvalidError("invalid_request", detail)
    if sums is not None and save is None:
        raise InvalidError("invalid_request", "--sums and --no-sums go with --save.")
    options = validate(FitOptions, given)
    outputs = {"--save": save, "--report": report}
    source = InputFiles(files, stream, data_dir, scheduler)
    rows = _checked_rows(source, outputs, on_server=url is not None)
    refit = partial(_refit_command, source, given)
    with _fitted(rows, options, url, name, api_key) as model:
        result = model.result
        output = terminal.as_json(result) if as_json else _summary(model, refit, all_terms)
        # Files first, so that a closed pipe loses none; and a full disk does not lose the summary.
        try:
            _save(save, model, sums)
            _write(report, "the report", partial(model.report, refit))
        except Exception:
            terminal.show(output)
            raise
    terminal.show(output)


def _checked_rows(
    source: InputFiles, outputs: Mapping[str, str | None], *, on_server: bool
) -> Rows:
    if source.is_streamed():
        if on_server:
            source.check_for_server()
        check_outputs(outputs, [] if on_server else source.paths())
        return source
    check_outputs(outputs, source.patterns)
    return open_input(source.patterns[0])


@contextmanager
def _fitted(
    rows: Rows, options: FitOptions, url: str | None, name: str | None, api_key: str | None
) -> Iterator[FittedModel]:
    if url is None:
        yield _fit_locally(rows, options)
        return
    with remote.connected(url, api_key) as client:
        with progress_display() as progress:
            progress("Fitting on the server", 0, None)
            sent = {"source": rows.patterns} if isinstance(rows, InputFiles) else {"data": rows}
            fields = sent | options.model_dump(exclude_unset=True)
            model = client.fit(name=name, progress=progress, **fields)
        handle = f"{model.name}@{model.version}" if model.name else model.model_id
        terminal.tell(f"Stored as {handle}. Report: {model.url}/report")
        yield FittedModel(
            model.result,
            lambda: model.diagnostics,
            lambda sums: model.export(sums=sums).content,
            lambda _: model.report().content,
        )


def _fit_locally(rows: Rows, options: FitOptions) -> FittedModel:
    with progress_display() as progress:
        with loading():
            from fitline.model.storage import export
            from fitline.operations.diagnose import diagnose

        model = _read_and_fit(rows, options, progress)

    def report(refit: _Refit) -> bytes:
        with loading():
            from fitline.report.page import render_report

        def spelt(remedy: Mapping[str, Any]) -> dict[str, str]:
            return {"on the command line": "\n".join(refit(remedy, width=_REPORT_WIDTH))}

        return render_report(model, refit=spelt).encode()

    return FittedModel(model.result(), lambda: diagnose(model), partial(export, model), report)


def _read_and_fit(rows: Rows, options: FitOptions, progress: Progress) -> "Model":
    if isinstance(rows, InputFiles):
        return rows.fit(options, progress)
    with loading():
        from fitline.operations.fit import fit
        from fitline.tables.files import read_file

    progress("Reading the file", 0, None)
    try:
        table = read_file(rows, options)
    except TooLargeError as error:
        if error.code != "file_too_large" or not isinstance(rows, Path):
            raise
        return InputFiles([str(rows)]).fit(options, progress)
    progress(f"Fitting {table.n_rows:,} rows", 0, None)
    return fit(table, options, progress)


def _refit_command(
    source: InputFiles, given: Mapping[str, Any], remedy: Mapping[str, Any], width: int
) -> list[str]:
    merged = {**given, **remedy}
    in_order = {name: merged[name] for name in FitOptions.model_fields if name in merged}
    return command_lines(["fitline", "fit", *source.arguments()], in_order, width)


def _summary(model: FittedModel, refit: _Refit, all_terms: bool) -> str:
    from fitline.client.summary import Style, render_summary

    width = terminal.width()
    remedy = partial(refit, width=width - _REMEDY_INDENT)
    style = Style(width, all_terms, "--all-terms", terminal.bold, in_flag_terms, remedy)
    return render_summary(model.result, model.diagnose(), style)


def _save(name: str | None, model: FittedModel, sums: bool | None) -> None:
    from fitline.client.documents import export_warnings

    content = _write(name, "the model", partial(model.export, sums))
    for notice in export_warnings(content) if sums is None else ():
        terminal.tell(f"Warning: {notice.message}")


def _write(name: str | None, what: str, make: Callable[[], bytes]) -> bytes:
    if name is None:
        return b""
    with progress_display() as progress:
        progress(f"Writing {what}", 0, None)
        write_output(name, content := make())
    terminal.tell(f"Wrote {what} to {name}")
    return content
