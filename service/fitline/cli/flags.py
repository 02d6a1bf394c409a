"""The API's options as flags, so that each is defined once, in the contract."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fitline.contract.effects import EffectsOptions
from fitline.contract.options import (
    SOLVERS,
    FitOptions,
    PredictOptions,
    ReadOptions,
    option_needs,
    row_numbers,
)
from fitline.contract.sql import SqlOptions
from fitline.errors import InvalidError, UnreadableError
from fitline.formatting.text import shell_word
from fitline.wording import quote

Command = Callable[..., None]

_OPTIONS = "|".join(
    {*FitOptions.model_fields, *PredictOptions.model_fields, *EffectsOptions.model_fields}
    | {*SqlOptions.model_fields, "name", "loss"}
)
# Text in double quotes is the user's own, and is matched only to be passed over.
_MENTION = re.compile(rf'"[^"]*"|`({_OPTIONS})(?:: (\w+))?`')
_METAVARS = {int: "N", float: "X", bool: " "}
# These switches get only the flag that turns them off.
_ON_BY_DEFAULT = ("fit_intercept", "standardize", "keep_sample")
_OFF = "no_"
# Where the contract's description is about JSON, or about a value that a flag does not take.
_HELP = {
    "target": "The column to predict.",
    "fit_intercept": "Force the fit through the origin.",
    "standardize": "Let the solver work on the columns as they are.",
    "keep_sample": "Keep no row-level values, so plot no points.",
    "exclude_rows": "Rows to leave out, counted from 0 below the header, such as 3,17.",
    "na_values": "A marker that means missing, in place of NA, N/A, null, - and the like. "
    """By column: '{"region": ["NA"]}'.""",
}


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def with_flags(schema: type[BaseModel], **helps: str | None) -> Callable[[Command], Command]:
    """Declares a flag for each field that the command lacks, in place of its `**flags`.

    `helps` stand in for fields' descriptions. A field whose help is None gets no flag."""
    described = {name: field.description or "" for name, field in schema.model_fields.items()}
    texts = {name: (_HELP | helps).get(name, text) for name, text in described.items()}

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        names = sorted(schema.model_fields, key=lambda name: name in ReadOptions.model_fields)
        added = [
            _parameter(name, schema.model_fields[name], text)
            for name in names
            if (text := texts[name]) is not None and name not in signature.parameters
        ]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return declare


def given_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The request's fields for the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    for switch in [name for name in given if name.startswith(_OFF)]:
        given[switch.removeprefix(_OFF)] = not given.pop(switch)
    markers = given.get("na_values", ())
    if len(markers) == 1 and markers[0].lstrip().startswith(("{", '["', "[]")):
        given["na_values"] = _from_json("na_values", markers[0], '{"region": ["NA"]}')
    for option, example in (("clip", '{"age": [18, null]}'), ("at", '{"age": [30, 60]}')):
        if option in given:
            given[option] = _from_json(option, given[option], example)
    if "exclude_rows" in given:
        given["exclude_rows"] = row_numbers(given["exclude_rows"])
    return given


def _from_json(option: str, text: str, example: str) -> Any:
    from fitline.requests.validation import parse_json

    try:
        return parse_json(text.encode(errors="replace"), f"`{option}`")
    except UnreadableError:
        detail = f"`{option}` {quote(text)} is not JSON like '{example}'."
        raise InvalidError("invalid_request", detail) from None


def in_flag_terms(message: str) -> str:
    """The API's messages name fields. Here `scale: original` reads --scale original."""

    def reword(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        if found[1] in _ON_BY_DEFAULT:
            return flag(_OFF + found[1])
        return " ".join(filter(None, [flag(found[1]), found[2]]))

    return _MENTION.sub(reword, message).replace("`model_ids`", "MODEL...")


def command_lines(start: Sequence[str], options: Mapping[str, Any], width: int) -> list[str]:
    """A shell command, continued over lines. A value is never split, so it pastes as it is."""
    lines = [" ".join(map(shell_word, start))]
    for name, value in options.items():
        for words in _as_flags(name, value):
            if len(lines[-1]) + len(words) + len("  \\") <= width:
                lines[-1] += f" {words}"
            else:
                lines[-1:] = [f"{lines[-1]} \\", f"  {words}"]
    return lines


def _as_flags(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        if value != (name in _ON_BY_DEFAULT):
            yield flag(name if value else _OFF + name)
    elif isinstance(value, dict) or value == []:
        yield f"{flag(name)} {shell_word(json.dumps(value))}"
    elif name == "exclude_rows" and value:
        yield f"{flag(name)} {','.join(map(str, value))}"
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            yield f"{flag(name)} {shell_word(str(item))}"


def _parameter(name: str, field: FieldInfo, described: str) -> inspect.Parameter:
    kind: Any = Literal[*SOLVERS] if name == "solver" else _kind(field.annotation)
    kind = list[str] if name == "exclude_rows" else kind
    spelt = _OFF + name if name in _ON_BY_DEFAULT else name
    option = typer.Option(
        flag(spelt),
        help=_help(name, field, kind, described),
        metavar="CHOICE" if get_origin(kind) is Literal else _METAVARS.get(kind, "TEXT"),
        case_sensitive=False,
        rich_help_panel=_panel(name),
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        spelt, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _help(name: str, field: FieldInfo, kind: Any, described: str) -> str:
    described = described.replace("`cluster`", "cluster")
    sentences = [in_flag_terms(described).replace("`", "")]
    if field.default is not None and not field.is_required() and kind is not bool:
        sentences.append(f"Default: {field.default}.")
    if get_origin(kind) is Literal:
        sentences.append(f"One of: {' '.join(get_args(kind))}")
    elif get_origin(kind) is list and name != "exclude_rows":
        sentences.append("Repeat the flag for each.")
    return " ".join(sentences)


def _kind(annotation: Any) -> Any:
    """The first type that the field allows, without its constraints, which pydantic checks."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _kind(next(kind for kind in get_args(annotation) if kind is not NoneType))
    return str if get_origin(annotation) is dict else annotation


def _panel(name: str) -> str:
    if name in ReadOptions.model_fields:
        return "Reading the file"
    parent, values = option_needs().get(name, ("", ()))
    is_tuning = parent == "solver" and "ols" not in values
    return "Solver" if is_tuning or name in ("solver", "seed") else "Model"
