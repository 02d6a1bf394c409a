"""`fitline drift`."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fitline.cli import remote, terminal
from fitline.cli.files import open_input
from fitline.cli.flags import given_options, in_flag_terms, with_flags
from fitline.cli.loading import loading
from fitline.cli.predict import Reference, Rows, opened_model, saved_model
from fitline.contract.drift import Change, Drift, DriftOptions, FeatureDrift, Performance
from fitline.formatting.numbers import number, p_value, percent, plain
from fitline.formatting.progress import progress_display
from fitline.formatting.text import shorten, wrap
from fitline.wording import count

# By `drifted`. A failure is 1, and a wrong flag 2.
_STATUS = {False: 0, True: 3, None: 4}
_DRIFTED = {False: "no", True: "YES", None: "unknown"}
_MOST_STEADY_FEATURES = 20


@with_flags(DriftOptions)
@terminal.exit_on_error
def drift(
    model: Reference,
    file: Rows,
    as_json: terminal.AsJson = False,
    url: remote.Url = None,
    api_key: remote.ApiKey = None,
    **flags: Any,
) -> None:
    """Say whether new rows have drifted. Exits with 3 if so, and with 4 if it cannot tell."""
    from fitline.requests.validation import validate

    options = validate(DriftOptions, given_options(flags))
    if url is None:
        answer = _locally(saved_model(model, file), open_input(file), options)
    else:
        with remote.connected(url, api_key) as client:
            given = options.model_dump(exclude_unset=True)
            answer = client.model(model).drift(open_input(file), **given)
    terminal.warn(answer.warnings)
    terminal.show(terminal.as_json(answer) if as_json else _summary(answer, terminal.width()))
    sys.exit(_STATUS[answer.drifted])


def _locally(saved: bytes, rows: bytes | Path, options: DriftOptions) -> Drift:
    with progress_display() as progress:
        with loading():
            from fitline.operations.drift import drift
            from fitline.tables.files import read_file

        progress("Comparing the rows", 0, None)
        return drift(opened_model(saved), read_file(rows, options))


def _summary(answer: Drift, width: int) -> str:
    """The conclusion comes last, where it stays on the screen."""
    moved, opening = answer.predictions, f"{count(answer.n_obs, 'row')}."
    if moved.shift is not None:
        opening += f" The mean prediction is {_figure(moved.mean)}, and was "
        opening += f"{_figure(moved.training_mean)} in training."
    findings = [
        line
        for one in answer.findings
        for line in wrap(
            "Not drift: " * (not one.drifted) + in_flag_terms(one.message), width, "- ", "  "
        )
    ]
    sections = [
        wrap(opening, width),
        [*_features(answer.features)],
        [*_performance(answer.performance, width)] if answer.performance else [],
        [terminal.bold("Findings:"), *findings] if findings else [],
        [*map(terminal.bold, wrap(in_flag_terms(answer.conclusion), width))],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _features(features: Sequence[FeatureDrift]) -> Iterator[str]:
    shown = features[: sum(bool(one.drifted) for one in features) + _MOST_STEADY_FEATURES]
    rows = [
        [
            shorten(one.name, 24),
            _DRIFTED[one.drifted],
            *map(_figure, (one.shift, one.training_mean, one.mean)),
            "" if one.psi is None else f"{one.psi:.2f}",
        ]
        for one in shown
    ]
    if rows:
        headings = ["Feature", "Drifted", "Moved it by", "Mean then", "Mean now", "PSI"]
        yield from terminal.table(headings, rows, numbers=range(2, 6))
    if rest := len(features) - len(shown):
        yield f"And {rest:,} more, which --json lists."


def _performance(scores: Performance, width: int) -> Iterator[str]:
    error = "RMSE" if scores.error.metric == "rmse" else "Mean deviance"
    rows = [_change(error, scores.error), _change("Bias", scores.bias)]
    if covered := scores.coverage:
        rows.append(_change("Coverage", covered))
        rows[-1][2:4] = [
            "" if v is None else percent(v, 3) for v in (covered.training, covered.value)
        ]
    for one in scores.coefficients:
        if one.drifted:
            kind = "Strength" if one.is_multiplier else "Coefficient"
            rows.append(_change(f"{kind} of {shorten(one.term, 22)}", one))
    yield from wrap(f"On {count(scores.n_obs, 'labelled row')} of {scores.target}:", width)
    yield from terminal.table(["", "Drifted", "Expected", "Now", "p value"], rows, range(2, 5))


def _change(label: str, change: Change) -> list[str]:
    tested = "" if change.p_value is None else plain(p_value(change.p_value))
    return [
        label,
        _DRIFTED[change.drifted],
        _figure(change.training),
        _figure(change.value),
        tested,
    ]


def _figure(value: float | None) -> str:
    return "" if value is None else plain(number(value))
