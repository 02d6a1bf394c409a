"""`fitline compare`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import STANDARD_STREAM, check_outputs, open_input
from fitline.cli.flags import flag, given_options, in_flag_terms, with_flags
from fitline.cli.loading import loading
from fitline.cli.predict import Output, deliver, saved_model
from fitline.contract.compare import CompareOptions, Comparison, Scoring
from fitline.errors import InvalidError
from fitline.formatting.numbers import number, p_value, percent, plain
from fitline.formatting.text import shorten, wrap
from fitline.wording import count

References = Annotated[
    list[str],
    typer.Argument(metavar="MODEL...", help="Saved models or, with --url, IDs or names."),
]
Rows = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Score them on these labelled rows, against the first."),
]
Format = Annotated[
    Literal["markdown", "html", "csv", "json"] | None,
    typer.Option(
        help="A table of the coefficients, or as json the ranking, with tests.",
        show_default="markdown, or with --rows a summary",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A column's heading. Repeat the flag for each model."),
]


@with_flags(CompareOptions, model_ids=None)
@terminal.exit_on_error
def compare(
    models: References,
    rows: Rows = None,
    format: Format = None,
    labels: Labels = None,
    output: Output = None,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Put models side by side or, with --rows, say whether one really beats the first."""
    from fitline.requests.validation import validate

    if len(models) < 2:
        raise InvalidError("too_few_models", "Name at least two models.")
    output = None if output == STANDARD_STREAM else output
    check_outputs({"--output": output}, [*models, *filter(None, [rows])])
    asked = format or ("markdown" if rows is None else "json")
    if not labels and url is None and asked != "json":
        labels = [Path(name).stem for name in models]
    given = {"model_ids": models, "format": asked, "labels": labels or None}
    options = validate(CompareOptions, given | given_options(flags))
    if rows is not None and asked != "json":
        detail = f"--format {asked} puts coefficients side by side, and takes no --rows."
        raise InvalidError("invalid_field", detail)
    if rows is None and (unused := next(iter(given_options(flags)), None)):
        raise InvalidError("invalid_field", f"{flag(unused)} is used only with --rows.")
    content = _locally(options, rows) if url is None else _remotely(url, api_key, options, rows)
    if asked == "json":
        answer = Comparison.model_validate_json(content)
        terminal.warn(answer.warnings)
        if format is None and answer.scoring:
            lines = _summary(answer, answer.scoring, terminal.width())
            content = "".join(f"{line}\n" for line in lines).encode()
        else:
            content = terminal.as_json(answer)
    deliver(content, output)


def _locally(options: CompareOptions, rows: str | None) -> bytes:
    with loading():
        from fitline.model.storage import load
        from fitline.requests.tasks import compare_models

    models = [load(saved_model(name, rows)) for name in options.model_ids]
    if rows is None:
        return compare_models(models, options).content
    from fitline.tables.files import read_file

    # The conclusion calls each by its file, and not by its ID.
    named = [
        model.model_copy(update={"name": name, "version": None})
        for model, name in zip(models, options.model_ids, strict=True)
    ]
    return compare_models(named, options, read_file(open_input(rows), options)).content


def _remotely(url: str, api_key: str | None, options: CompareOptions, rows: str | None) -> bytes:
    given = options.model_dump(exclude_none=True, exclude={"model_ids"})
    with remote.connected(url, api_key) as client:
        if options.format is not None and options.format != "json":
            return client.table(
                *options.model_ids, format=options.format, labels=options.labels
            ).content
        data = None if rows is None else open_input(rows)
        return client.compare(*options.model_ids, data=data, **given).model_dump_json().encode()


def _summary(answer: Comparison, scoring: Scoring, width: int) -> Iterator[str]:
    names = {
        one.model_id: shorten(
            f"{one.name or one.model_id}{f'@{one.version}' * bool(one.version)}", 32
        )
        for one in answer.models
    }
    loss = scoring.loss.replace("_", " ")
    dropped = f" ({scoring.rows_dropped:,} dropped)" if scoring.rows_dropped else ""
    yield from wrap(f"On {count(scoring.n_obs, 'row')} of {scoring.target}{dropped}:", width)
    scores = [[names[m.model_id], *_figures(m.loss, m.rmse, m.mae)] for m in answer.models]
    yield from terminal.table(["Model", f"Mean {loss}", "RMSE", "MAE"], scores, range(1, 4))
    yield from _differences(answer, scoring.level, names)
    yield ""
    yield from wrap(in_flag_terms(answer.conclusion or ""), width)


def _differences(answer: Comparison, level: float, names: Mapping[str, str]) -> Iterator[str]:
    """Those with the champion. JSON has every pair."""
    pairs = answer.differences or []
    rows = [
        [
            names[one.challenger],
            *_figures(one.estimate, one.ci_low, one.ci_high),
            plain(p_value(one.p_value)),
            one.outcome,
        ]
        for one in pairs[: len(answer.models) - 1]
    ]
    ends = [percent((1 - level) / 2, 6), percent((1 + level) / 2, 8)]
    headings = [f"Against {names[pairs[0].champion]}", "Difference", *ends, "p value", ""]
    yield from ["", *terminal.table(headings, rows, range(1, 5))]


def _figures(*values: float | None) -> list[str]:
    return [plain(number(value)) for value in values]
