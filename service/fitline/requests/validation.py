"""JSON text into validated options, with errors in a caller's terms."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from jiter import from_json
from pydantic import BaseModel, ValidationError

from fitline.errors import InvalidError, UnreadableError
from fitline.wording import nearest, quote

M = TypeVar("M", bound=BaseModel)

# The parser's own limit.
MAX_JSON_DEPTH = 200
_MOST_FAULTS = 5
_DUPLICATE = re.compile(r'Detected duplicate key "(.*)" (at line .*)')


def parse_json(text: bytes, what: str = "The body") -> Any:
    """NaN gets through as a gap, and 1e999 as a float, so that a later check can name its cell."""
    try:
        return from_json(text.removeprefix(codecs.BOM_UTF8), catch_duplicate_keys=True)
    except ValueError as error:
        # To whoever sends a table, a column is something else.
        fault = re.sub(r" column (\d+)$", r", character \1", str(error))
        if twice := _DUPLICATE.fullmatch(fault):
            raise InvalidError(
                "duplicate_key",
                f"{what} has the key {quote(twice[1])} twice in one object, {twice[2]}. "
                "Rename or remove one.",
            ) from None
        if "recursion limit" in fault:
            raise InvalidError(
                "too_deep", f"{what} nests over {MAX_JSON_DEPTH} levels deep. Rows need only 3."
            ) from None
        raise UnreadableError(
            "invalid_json", f"{what} is not valid JSON in UTF-8: {fault}."
        ) from None


def parse_object(text: bytes) -> dict[str, Any]:
    document = parse_json(text)
    if not isinstance(document, dict):
        raise InvalidError(
            "invalid_request",
            "The body must be a JSON object. /docs has an example for each route.",
        )
    return document


def validate(schema: type[M], fields: Mapping[str, Any], *, strict: bool | None = None) -> M:
    try:
        return schema.model_validate(fields, strict=strict)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False, include_context=False)
        unsent = [name for name in schema.model_fields if name not in fields]
        raise invalid_request(faults, unsent) from None


def invalid_request(faults: Sequence[Mapping[str, Any]], known: Iterable[str] = ()) -> InvalidError:
    sentences = [_sentence(fault, known) for fault in faults[:_MOST_FAULTS]]
    if len(faults) > _MOST_FAULTS:
        sentences.append(f"There are {len(faults) - _MOST_FAULTS:,} more faults.")
    return InvalidError("invalid_request", " ".join(dict.fromkeys(sentences)))


def _sentence(fault: Mapping[str, Any], known: Iterable[str]) -> str:
    message = fault["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if not fault["loc"]:
        return str(message)
    place = _place(fault["loc"])
    if fault["type"] == "missing":
        return f"`{place}` is required."
    if fault["type"] == "extra_forbidden":
        near = nearest(place, known)
        mend = f"Did you mean `{near}`?" if near else "Remove it."
        return f"`{place}` is not a field of this request. {mend}"
    return f"`{place}`: {message}"


def _place(location: Sequence[str | int]) -> str:
    # Pydantic puts the member of a union, such as `list[str]`, among the steps.
    steps = [location[0], *(step for step in location[1:] if "[" not in str(step))]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return quote(path.removeprefix("."))[1:-1]
