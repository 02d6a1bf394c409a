"""Format 2: a model as a tree of plain values. Stores hold it as MessagePack, exports as JSON."""

import base64
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from typing import Any

import msgpack
import numpy as np
import orjson
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from fitline.design.terms import KINDS, Variable
from fitline.engine.bordered import Bordered
from fitline.engine.linalg import Matrix, Vector
from fitline.errors import FitlineError, InvalidError
from fitline.limits import MAX_COEFFICIENTS, MAX_GROUP_CELLS
from fitline.model.consistency import check_consistency
from fitline.model.migrations import check_format_1, from_format_1
from fitline.model.model import Model, needs_newer_fitline
from fitline.model.pooled_levels import without_pooled_levels
from fitline.model.reduced import without_sums
from fitline.model.shifted_levels import without_shifted_levels
from fitline.wording import quote

FORMAT_VERSION = 2
SECTIONS = (
    "robust_fit",
    *("sample", "test_scores", "cv_scores", "descent", "shrinkage", "selection"),
    "calibration",
    "auto",
    "groups",
    "centres",
    "checked",
    "robust_errors",
    "profile",
)

Document = dict[str, Any]
_HOLD_ARRAYS = ("equation", "state", "statistics", "diagnostics", *SECTIONS)
_SCALARS = {int, float, bool, str, type(None)}
_ARRAY_KEYS = {"shape", "nonzero", "values"}
_BORDERED_KEYS = {field.name for field in fields(Bordered)}
# More than all the matrices of the widest model, or of that with the most groups.
_MOST_CELLS = 6 * (MAX_COEFFICIENTS + 2) ** 2 + MAX_GROUP_CELLS
_UNKNOWN_HERE = ("extra_forbidden", "unexpected_keyword_argument", "literal_error")


def dump(model: Model) -> bytes:
    return bytes(msgpack.packb(_document(model, bytes)))


def keeps_sums(model: Model, sums: bool | None) -> bool:
    """Unless told, an export has the sums only if they are known to give no row away."""
    return not model.state.left_out and (model.exposure == "none" if sums is None else sums)


def export(model: Model, sums: bool | None = None) -> bytes:
    """With no training rows, and with a digest that shows any edit."""
    if model.state.left_out or keeps_sums(model, sums):
        model = model.without_rows()
    else:
        model = without_sums(model, "asked" if sums is False else model.exposure or "unknown")
    document = _document(model, lambda data: base64.b64encode(data).decode())
    if notices := model.warnings_with("sums_left_out"):  # For whoever opens the file.
        document = {"warnings": [notice.model_dump() for notice in notices]} | document
    return orjson.dumps(document | {"digest": _digest(document)})


def load(data: bytes, *, checked: bool = True) -> Model:
    """What `dump` or `export` wrote, in any release. Only a second load may go unchecked."""
    is_json = data[:1] < b"\x80"
    try:
        document = from_json(data) if is_json else msgpack.unpackb(data)
    except ValueError as error:
        raise _refusal(f"it is not valid JSON ({error})") from None
    return from_document(document, is_export=is_json, checked=checked)


def from_document(document: Any, *, is_export: bool = True, checked: bool = True) -> Model:
    """Trusts nothing: the document may come from any caller."""
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise _refusal("it has no `format_version`")
    check_version(version)
    try:
        parts = from_format_1(document) if version == 1 else _parts(document, is_export)
        parts = without_pooled_levels(parts)
        variables = [_variable(**stored) for stored in parts["design"]["variables"]]
        model = Model.model_validate(parts | {"design": parts["design"] | {"variables": variables}})
        if checked:
            check_consistency(model)
        if version == 1:
            check_format_1(document, model)
        model = without_shifted_levels(model)
        if is_export:  # JSON can bring what cannot be written again: NaN, 2⁷⁰, deep nesting.
            outline = _document(model, lambda _: "")
            msgpack.packb(outline), orjson.dumps(outline), _digest(outline)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = quote(".".join(map(str, first["loc"])))
        if version > 1 and first["type"] in _UNKNOWN_HERE:
            raise needs_newer_fitline(f"this one does not know its {place}") from None
        raise _refusal(f"at {place}: {first['msg']}") from None
    except (ValueError, FitlineError) as error:
        if getattr(error, "code", None) == "unknown_format_version":
            raise
        raise _refusal(str(error).rstrip(".")) from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise _refusal(f"a part is absent or of the wrong kind ({quote(error)})") from None
    return model


def check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise needs_newer_fitline(
            f"it has format version {version}, and this one reads up to {FORMAT_VERSION}"
        )


def _document(model: Model, encode: Callable[[bytes], bytes | str]) -> Document:
    def plain(value: Any) -> Any:
        if type(value) in _SCALARS:
            return value
        if isinstance(value, np.ndarray) and value.dtype.kind == "S":
            return {"width": value.itemsize, "text": encode(value.tobytes())}
        if isinstance(value, np.ndarray):
            # Zeros take one bit each, so a triangular matrix takes half the room of a full one.
            nonzero = value != 0
            packed = np.packbits(nonzero).tobytes(), value[nonzero].astype("<f8").tobytes()
            return {"shape": value.shape, "nonzero": encode(packed[0]), "values": encode(packed[1])}
        if is_dataclass(value):
            # A field at its default is left out, so that adding one changes no other model.
            parts = {"kind": kinds[type(value)]} if isinstance(value, Variable) else {}
            kind: type = type(value)
            for name, default in _defaults(kind):
                part = getattr(value, name)
                if type(part) is not type(default) or part != default:
                    parts[name] = plain(part)
            return parts
        if isinstance(value, dict):
            return {name: plain(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [part if type(part) in _SCALARS else plain(part) for part in value]
        if isinstance(value, bytes):  # in a later release's section
            return encode(value)
        return value.item() if isinstance(value, np.generic) else value

    kinds = {kind: name for name, kind in KINDS.items()}
    parts = {name: plain(getattr(model, name)) for name in Model.model_fields}
    sections = {name: part for name in SECTIONS if (part := parts.pop(name)) is not None}
    parts["sections"] = sections | parts.pop("unknown_sections")
    return {"format_version": FORMAT_VERSION, **parts, "created_at": model.created_at.isoformat()}


@cache
def _defaults(kind: type) -> list[tuple[str, Any]]:
    return [
        (field.name, field.default if field.default_factory is MISSING else field.default_factory())
        for field in fields(kind)
    ]


def _parts(document: Document, is_export: bool) -> Document:
    parts = dict(document)
    if is_export and parts.pop("digest", None) != _digest(parts):
        raise ValueError("it does not match its `digest`, so it was changed after the export")
    del parts["format_version"]
    parts.pop("warnings", None)
    sections = dict(parts.pop("sections"))
    parts |= {name: sections.pop(name) for name in SECTIONS if name in sections}
    room = _MOST_CELLS

    def unpacked(value: Any) -> Any:
        nonlocal room
        if not isinstance(value, dict):
            return value
        if value.keys() == {"width", "text"}:
            return np.frombuffer(_decoded(value["text"]), f"S{int(value['width'])}")
        if value.keys() == _BORDERED_KEYS:
            return _bordered(**{name: unpacked(part) for name, part in value.items()})
        if value.keys() != _ARRAY_KEYS:
            return {name: unpacked(part) for name, part in value.items()}
        cells = math.prod(map(int, value["shape"][:3]))
        nonzero, values = _decoded(value["nonzero"]), _decoded(value["values"])
        if not 0 <= cells <= room or len(nonzero) != (cells + 7) // 8:
            raise ValueError("an array does not have the size that it claims")
        array, room = np.zeros(cells), room - cells
        mask = np.unpackbits(np.frombuffer(nonzero, np.uint8), count=cells).view(bool)
        array[mask] = np.frombuffer(values, "<f8")
        return array.reshape(value["shape"])

    arrays = {name: unpacked(parts[name]) for name in _HOLD_ARRAYS if name in parts}
    return parts | arrays | {"unknown_sections": sections}


def _decoded(part: bytes | str) -> bytes:
    return part if isinstance(part, bytes) else base64.b64decode(part, validate=True)


@np.errstate(invalid="ignore")
def _bordered(rows: Vector, columns: Vector, diagonal: Vector, border: Matrix) -> Bordered:
    matrix = Bordered(rows.astype(np.intp), columns.astype(np.intp), diagonal, border)
    if not matrix.is_valid():
        raise ValueError("a diagonal is out of place")
    return matrix


def _variable(kind: str, **state: Any) -> Variable:
    if kind not in KINDS:
        raise needs_newer_fitline(f"this one does not know terms of the kind {quote(kind)}")
    variable: Variable = _validator(KINDS[kind]).validate_python([state])[0]
    return variable


@cache
def _validator(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(list[kind], config=Model.model_config)


def _digest(document: Document) -> str:
    """Of the content, so that a JSON tool may indent, sort, or write 1.0 as 1."""

    def canonical(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: canonical(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [canonical(part) for part in value]
        return value + 0.0 if type(value) in (int, float) else value

    text = json.dumps(canonical(document), sort_keys=True, allow_nan=False)
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _refusal(reason: str) -> InvalidError:
    detail = f"This is not a whole Fitline model: {reason}. Send an exported model unchanged."
    return InvalidError("invalid_model", detail)
