"""A model's one serialised form: plain JSON whose numbers read back to the bit."""

import orjson
from pydantic import ValidationError

from fitline.errors import FitlineError, InvalidError
from fitline.model.consistency import check_consistency
from fitline.model.model import FORMAT_VERSION, Model
from fitline.wording import quote


def dump(model: Model) -> bytes:
    return orjson.dumps(model.model_dump(), option=orjson.OPT_SERIALIZE_NUMPY)


def load(data: bytes) -> Model:
    """Trusts nothing: the bytes may come from any caller."""
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise _refusal(f"it is not valid JSON ({error})") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int:
        raise _refusal("it has no `format_version`")
    if version != FORMAT_VERSION:
        raise InvalidError(
            "unknown_format_version",
            f"The model has format version {version}, and this Fitline reads version "
            f"{FORMAT_VERSION}. Open it with a newer Fitline.",
        )
    try:
        model = Model.model_validate(document)
        check_consistency(model)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        raise _refusal(f"at {quote('.'.join(map(str, first['loc'])))}: {first['msg']}") from None
    except (ValueError, FitlineError) as error:
        raise _refusal(str(error).rstrip(".")) from None
    return model


def _refusal(reason: str) -> InvalidError:
    detail = f"This is not a whole Fitline model: {reason}. Send an exported model unchanged."
    return InvalidError("invalid_model", detail)
