"""JSON text into validated options, with errors in a caller's terms."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from fitline.errors import InvalidError, UnreadableError
from fitline.wording import quote

M = TypeVar("M", bound=BaseModel)

# The parser's own limit.
MAX_JSON_DEPTH = 200
_MOST_FAULTS = 5


def parse_json(text: bytes, what: str = "The body") -> Any:
    """NaN and 1e999 get through as floats, so that a later check can name their cell."""
    try:
        return from_json(text.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InvalidError(
                "too_deep", f"{what} nests over {MAX_JSON_DEPTH} levels deep. Rows need only 3."
            ) from None
        raise UnreadableError(
            "invalid_json", f"{what} is not valid JSON in UTF-8: {error}."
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
        raise invalid_request(faults, schema.model_fields) from None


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
        by_spelling = {name.lower(): name for name in known}
        near = get_close_matches(place.lower(), by_spelling, n=1)
        mend = f"Did you mean `{by_spelling[near[0]]}`?" if near else "Remove it."
        return f"`{place}` is not a field of this request. {mend}"
    return f"`{place}`: {message}"


def _place(location: Sequence[str | int]) -> str:
    # Pydantic puts the member of a union, such as `list[str]`, among the steps.
    steps = [location[0], *(step for step in location[1:] if "[" not in str(step))]
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
    return quote(path.removeprefix("."))[1:-1]
