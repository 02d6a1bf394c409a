"""`fitline compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs, write_output
from fitline.cli.predict import Output, saved_model
from fitline.contract.compare import CompareOptions, Comparison
from fitline.errors import InvalidError

References = Annotated[
    list[str],
    typer.Argument(metavar="MODEL...", help="Saved models or, with --url, IDs or names."),
]
Format = Annotated[
    Literal["markdown", "html", "csv", "json"],
    typer.Option(help="A table of the coefficients, or as json the ranking by AIC, with tests."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A column's heading. Repeat the flag for each model."),
]


@terminal.exit_on_error
def compare(
    models: References,
    format: Format = "markdown",
    labels: Labels = None,
    output: Output = None,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
) -> None:
    """Put models side by side."""
    from fitline.requests.validation import validate

    if len(models) < 2:
        raise InvalidError("too_few_models", "Name at least two models.")
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, models)
    if not labels and url is None and format != "json":
        labels = [Path(name).stem for name in models]
    given = {"model_ids": models, "format": format, "labels": labels or None}
    options = validate(CompareOptions, given)
    content = _locally(options) if url is None else _remotely(url, api_key, options)
    if format == "json":
        answer = Comparison.model_validate_json(content)
        terminal.warn(answer.warnings)
        content = terminal.as_json(answer)
    if output is None:
        terminal.show(content)
    else:
        write_output(output, content)


def _locally(options: CompareOptions) -> bytes:
    from fitline.model.storage import load
    from fitline.requests.tasks import compare_models

    return compare_models([load(saved_model(name)) for name in options.model_ids], options).content


def _remotely(url: str, api_key: str | None, options: CompareOptions) -> bytes:
    with remote.connected(url, api_key) as client:
        if options.format is None or options.format == "json":
            return client.compare(*options.model_ids).model_dump_json().encode()
        return client.table(
            *options.model_ids, format=options.format, labels=options.labels
        ).content
