"""Keyword arguments as request fields. The server validates them, so newer options work too."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from fitline.errors import InvalidError

Fields = dict[str, Any]

_ONE_COLUMN = ("target", "weights", "cluster", "order_by")
_COLUMNS = ("features", "by", "categorical", "feature_names", "column_names", "keep")
# A name in backticks, a bare name that is no function's, or the tilde that ends the left side.
_LEFT_NAME = re.compile(r"`((?:[^`\\]|\\.)+)`|(?<![\w.])([^\W\d][\w.]*+)(?!\s*\()|~")


def column_name(label: object) -> str:
    """pandas allows any label. The levels of a two-row header are joined: `price_mean`."""
    if isinstance(label, tuple):
        return "_".join(str(part) for part in label if part != "")
    return str(label)


def to_fields(options: Mapping[str, Any]) -> Fields:
    fields = {name: _field(name, value) for name, value in options.items() if value is not None}
    # A form cannot tell these from absent fields, which would mean something else.
    for name, value in fields.items():
        if value == "" or (name == "features" and not value):
            raise InvalidError("invalid_request", f"`{name}` is empty. Fill it in or leave it out.")
    return {name: value for name, value in fields.items() if value != []}


def is_named_by(fields: Fields, name: str) -> bool:
    listed = [*fields.get("features", ()), *fields.get("categorical", ()), *fields.get("by", ())]
    listed += clusters if isinstance(clusters := fields.get("cluster"), list) else []
    written = f"{fields.get('formula', '')} {fields.get('weights', '')}"
    in_formula = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", written)
    return name in listed or name in map(fields.get, _ONE_COLUMN) or in_formula is not None


def target_in(formula: str, features: Sequence[str]) -> str:
    """The first column on a formula's left that is not a feature: `price` in `log(price) ~ x`."""
    names = (found[1] or found[2] for found in _LEFT_NAME.finditer(formula))
    left = takewhile(lambda name: name is not None, names)
    plain = (re.sub(r"\\([\\`'\"])", r"\1", name) for name in left)
    # `pi` is a column only if nothing else can be.
    return min((name for name in plain if name not in features), key="pi".__eq__, default="y")


def _field(name: str, value: Any) -> Any:
    if name == "cluster" and isinstance(value, list) and len(value) <= 2:
        return [column_name(label) for label in value]
    if name in _ONE_COLUMN:
        if _is_many(value) and not isinstance(value, tuple):
            raise InvalidError(
                "invalid_request",
                f"`{name}` takes a column's name, not its values. Make them a column of the table.",
            )
        return column_name(value)
    if name in _COLUMNS:
        return [column_name(label) for label in (value if _is_many(value) else [value])]
    if name == "exclude_rows":
        rows = value if _is_many(value) else [value]
        return [row.item() if hasattr(row, "item") else row for row in rows]
    if name == "hypotheses":
        return list(value) if _is_many(value) else [value]
    if name == "at" and isinstance(value, Mapping):
        return {column_name(label): _plain(values) for label, values in value.items()}
    if name == "na_values":
        if isinstance(value, Mapping):
            return {column_name(label): _markers(markers) for label, markers in value.items()}
        # An empty cell is missing in any case, so [""] says what [] does, and survives a form.
        return _markers(value) or [""]
    return value.tolist() if hasattr(value, "tolist") else value


def _plain(value: Any) -> Any:
    """Numbers and dates of numpy's or pandas', or a collection of them, as JSON holds them."""
    if _is_many(value):
        return [_plain(one) for one in value]
    if hasattr(value, "isoformat") or type(value).__name__ == "datetime64":
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _markers(value: Any) -> list[str]:
    return [str(marker) for marker in (value if _is_many(value) else [value])]


def _is_many(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
