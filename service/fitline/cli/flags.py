"""The API's options as flags, so that each is defined once, in the contract."""

import inspect
import json
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fitline.contract.options import OPTION_NEEDS, FitOptions, PredictOptions, ReadOptions
from fitline.errors import InvalidError
from fitline.wording import quote

Command = Callable[..., None]

_OPTIONS = "|".join({*FitOptions.model_fields, *PredictOptions.model_fields, "name"})
# Text in double quotes is the user's own, and is matched only to be passed over.
_MENTION = re.compile(rf'"[^"]*"|`({_OPTIONS})(?:: (\w+))?`')
_METAVARS = {str: "TEXT", int: "N", float: "X"}
_SOLVING = ("solver", "seed")
# The rest of these descriptions is about JSON bodies.
_HELP = {"target": "The column to predict."}


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def with_flags(schema: type[BaseModel]) -> Callable[[Command], Command]:
    """Declares a flag for each field, in place of the command's `**options`. Unset ones are None."""

    def declare(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        names = sorted(schema.model_fields, key=lambda name: name in ReadOptions.model_fields)
        added = [_parameter(name, schema.model_fields[name]) for name in names]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return command

    return declare


def given_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The request's fields for the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    markers = given.get("na_values", ())
    if len(markers) == 1 and markers[0].lstrip().startswith(("{", '["', "[]")):
        try:
            given["na_values"] = json.loads(markers[0])
        except (ValueError, RecursionError):
            detail = f"""`na_values` {quote(markers[0])} is not JSON like '{{"region": ["NA"]}}'."""
            raise InvalidError("invalid_request", detail) from None
    return given


def in_flag_terms(message: str) -> str:
    """The API's messages name fields. Here `scale: original` reads --scale original."""

    def reword(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0]
        if found[2] in ("true", "false"):
            return flag(found[1] if found[2] == "true" else f"no_{found[1]}")
        return " ".join(filter(None, [flag(found[1]), found[2]]))

    return _MENTION.sub(reword, message)


def command_lines(start: Sequence[str], options: Mapping[str, Any], width: int) -> list[str]:
    """A shell command, continued over lines. A value is never split, so it pastes as it is."""
    lines = [" ".join(map(_shell_word, start))]
    for name, value in options.items():
        for words in _as_flags(name, value):
            if len(lines[-1]) + len(words) + len("  \\") <= width:
                lines[-1] += f" {words}"
            else:
                lines[-1:] = [f"{lines[-1]} \\", f"  {words}"]
    return lines


def _as_flags(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, bool):
        yield flag(name if value else f"no_{name}")
    elif isinstance(value, dict) or value == []:
        yield f"{flag(name)} {_shell_word(json.dumps(value))}"
    elif value is not None:
        for item in value if isinstance(value, list) else [value]:
            yield f"{flag(name)} {_shell_word(str(item))}"


def _shell_word(text: str) -> str:
    if text.isprintable():
        return shlex.quote(text)
    # Control characters must not reach the terminal, and $'…' is how a shell reads them back.
    spelt = (
        c
        if c.isprintable() and c not in "'\\!"
        else "".join(f"\\{byte:03o}" for byte in c.encode(errors="surrogateescape"))
        for c in text
    )
    return f"$'{''.join(spelt)}'"


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    kind = _kind(field.annotation)
    text = in_flag_terms(_HELP.get(name) or field.description or "").replace("`", "")
    metavar = _METAVARS.get(kind, "TEXT")
    if get_origin(kind) is Literal:
        text, metavar = f"{text} One of: {' '.join(get_args(kind))}", "CHOICE"
    elif get_origin(kind) is list:
        by_column = """ By column: '{"region": ["NA"]}'.""" if name == "na_values" else ""
        text = f"{text} Repeat the flag for each.{by_column}"
    negative = f"/{flag(f'no_{name}')}" if kind is bool and field.default is not False else ""
    option = typer.Option(
        flag(name) + negative,
        help=text,
        metavar=None if kind is bool else metavar,
        show_default=False if kind is bool or field.default is None else str(field.default),
        case_sensitive=False,
        rich_help_panel=_panel(name),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option],
    )


def _kind(annotation: Any) -> Any:
    """The first type that the field allows, without its constraints, which pydantic checks."""
    if get_origin(annotation) in (Union, UnionType, Annotated):
        return _kind(next(kind for kind in get_args(annotation) if kind is not NoneType))
    return annotation


def _panel(name: str) -> str:
    if name in ReadOptions.model_fields:
        return "Reading the file"
    is_tuning = name in OPTION_NEEDS and "ols" not in OPTION_NEEDS[name][1]
    return (
        "Solver"
        if name in _SOLVING or (is_tuning and OPTION_NEEDS[name][0] == "solver")
        else "Model"
    )
