"""What a model can serve, found by asking it, so that a new option needs no entry here."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal, get_args, get_origin

from pydantic import ValidationError

from fitline.contract.options import PredictOptions, ReadOptions
from fitline.errors import ConflictError, InvalidError
from fitline.model import Model
from fitline.report.cells import predict_cells
from fitline.report.command import typical_row
from fitline.wording import listing


def refuse_losses(name: str, earlier: Model, later: Model) -> None:
    if lost := losses(earlier, later):
        raise ConflictError(
            "append_loses_answers",
            f"After this append, callers of `{name}` would no longer get {listing(lost)}, which "
            "need the earlier rows. Nothing was stored. Fit all the rows together, or send "
            "`allow_loss: true` to append all the same.",
            {"lost": lost},
        )


def losses(earlier: Model, later: Model) -> list[str]:
    """What the earlier model gives and the later one does not."""
    lost: list[dict[str, str]] = []
    for options in _requests():
        implied = any(one.items() <= options.items() for one in lost)
        if not implied and not _serves(later, options) and _serves(earlier, options):
            lost.append(options)
    words = [" with ".join(f"`{name}: {value}`" for name, value in one.items()) for one in lost]
    has_errors = [model.equation.inference is not None for model in (earlier, later)]
    return ["standard errors"] * (has_errors == [True, False]) + words


def _requests() -> Iterator[dict[str, str]]:
    """Each choice that /predict offers: alone, and then beside a prediction interval."""
    choices = [
        {name: value}
        for name, field in PredictOptions.model_fields.items()
        if name not in ReadOptions.model_fields
        for value in _literals(field.annotation)
    ]
    yield from choices
    yield from ({"interval": "prediction"} | one for one in choices if "interval" not in one)


def _literals(annotation: Any) -> list[str]:
    parts = get_args(annotation)
    is_literal = get_origin(annotation) is Literal
    return list(parts) if is_literal else [value for part in parts for value in _literals(part)]


def _serves(model: Model, options: dict[str, str]) -> bool:
    row = {name: [cell] for name, cell in typical_row(model).items()} or {"-": [0.0]}
    with suppress(InvalidError, ValidationError):
        answer = predict_cells(model, row, PredictOptions.model_validate(options))
        # That warning is about this row, and others would get their values.
        unlucky = any(notice.code == "undefined_prediction" for notice in answer.warnings)
        return unlucky or None not in [*answer.predictions, *(answer.lower or ())]
    return False
