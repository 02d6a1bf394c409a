"""What a `model_id` may be: an ID, `name`, `name@3` or `name@live`."""

import re

from fitline.errors import NotFoundError
from fitline.wording import quote

_REFERENCE = re.compile(r"([\w.-]{1,100})(?:@([1-9]\d{0,8}|[A-Za-z][\w.-]{0,99}))?", re.ASCII)


def split_reference(reference: str) -> tuple[str, str | None]:
    """The ID or name, and the version or alias. What cannot name a model is not found."""
    match = _REFERENCE.fullmatch(reference)
    if match is None:
        raise model_not_found(reference)
    return match[1], match[2]


def model_not_found(reference: str) -> NotFoundError:
    return NotFoundError(
        "model_not_found",
        f"There is no model {quote(reference)}. Give an ID from /fit, a name, name@version or "
        "name@alias; GET /models lists them.",
    )
