"""`fitline effects`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from fitline.cli import remote, terminal
from fitline.cli.files import open_input
from fitline.cli.flags import given_options, with_flags
from fitline.cli.predict import Reference, saved_model
from fitline.contract.effects import Effect, Effects, EffectsOptions
from fitline.formatting.numbers import number, p_value, percent, plain
from fitline.formatting.text import wrap
from fitline.wording import listing

Rows = Annotated[
    str | None, typer.Argument(metavar="[FILE]", help="Rows to average over; - reads stdin.")
]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print one table as CSV instead.")]


@with_flags(EffectsOptions)
@terminal.exit_on_error
def effects(
    model: Reference,
    file: Rows = None,
    as_json: terminal.AsJson = False,
    as_csv: AsCsv = False,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Slopes, adjusted means and their differences, or tests of hypotheses."""
    from fitline.requests.replies import effects_as_csv
    from fitline.requests.validation import validate

    options = validate(EffectsOptions, given_options(flags))
    if url is None:
        saved = saved_model(model, file)
        answer = _locally(saved, None if file is None else open_input(file), options)
    else:
        with remote.connected(url, api_key) as client:
            rows = None if file is None else open_input(file)
            answer = client.model(model).effects(
                data=rows, **options.model_dump(exclude_unset=True)
            )
    terminal.warn(answer.warnings)
    if as_json or as_csv:
        terminal.show(terminal.as_json(answer) if as_json else effects_as_csv(answer).content)
    else:
        terminal.show("\n".join(_lines(answer, terminal.width())))


def _locally(saved: bytes, rows: bytes | Path | None, options: EffectsOptions) -> Effects:
    from fitline.model.storage import load
    from fitline.operations.effects import effects

    if rows is None:
        return effects(load(saved), None, options)
    from fitline.tables.files import read_file

    return effects(load(saved), read_file(rows, options), options)


def _lines(answer: Effects, width: int) -> Iterator[str]:
    for name, entries in answer.tables.items():
        yield from _table(
            f"{name.capitalize()}, in {answer.response}", entries, answer.level, width
        )
        if ratios := [e.model_copy(update=dict(e.ratio)) for e in entries if e.ratio]:
            yield from _table(f"As ratios of {answer.ratio_of}", ratios, answer.level, width)
    for note in _notes(answer):
        yield from wrap(note, width)


def _table(title: str, entries: list[Effect], level: float, width: int) -> list[str]:
    columns = {
        "Estimate": [number(entry.estimate, 5) for entry in entries],
        "Std. error": [number(entry.std_error) for entry in entries],
        "p value": [p_value(entry.p_value) for entry in entries],
        percent((1 - level) / 2, 6): [number(entry.ci_low) for entry in entries],
        percent((1 + level) / 2, 8): [number(entry.ci_high) for entry in entries],
    }
    cells = ([*map(plain, values)] for values in columns.values())
    labelled = list(zip((entry.label for entry in entries), *cells, strict=True))
    rows = terminal.table(["", *columns], labelled, numbers=range(1, 1 + len(columns)))
    return [*map(terminal.bold, wrap(title, width)), *rows, ""]


def _notes(answer: Effects) -> Iterator[str]:
    if held := answer.held:
        spelt = (f"{n} = {v if isinstance(v, str) else plain(number(v))}" for n, v in held.items())
        yield f"Held at {listing(spelt)}."
    if answer.averaged:
        yield f"Averaged equally over the levels of {listing(answer.averaged)}."
    if len({entry.level for entry in answer.contrasts or ()}) > 1:
        yield "The contrasts' p values and intervals are adjusted by Tukey's method."
    if joint := answer.joint:
        test = f"chi-squared = {plain(number(joint.chi_squared))} on {joint.df} df"
        if joint.df_resid:
            test = f"F = {plain(number(joint.f_statistic))} on {joint.df} and {joint.df_resid} df"
        yield f"Jointly: {test}; p value {plain(p_value(joint.p_value))}"
