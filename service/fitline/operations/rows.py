"""Gives arrays their column names, so that every operation works on a table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fitline.contract.options import FitOptions
from fitline.design.formula.syntax import FormulaText, Node
from fitline.design.spec import DesignSpec
from fitline.errors import InvalidError
from fitline.tables.array_table import ArrayTable
from fitline.tables.names import find
from fitline.tables.table import Arrays, Table
from fitline.wording import count, quote, quoted

Rows = Table | Arrays


def table_to_fit(rows: Rows, options: FitOptions) -> tuple[Table, FitOptions, tuple[str, ...]]:
    """The table, the options with its target named, and the names of `X`'s columns."""
    if isinstance(rows, Table):
        return rows, options, ()
    _require_y(rows)
    names = _given_names(rows) or [f"x{number + 1}" for number in range(rows.x.shape[1])]
    if options.formula is not None:
        target = _formula_target(options.formula, names)
    else:
        target = options.target or ("target" if "y" in names else "y")
        options = options.model_copy(update={"target": target})
    if target in names:
        raise InvalidError(
            "ambiguous_column",
            f"{quote(target)} names both `y` and a column of `X`. Rename that feature.",
        )
    return ArrayTable(rows, names, target), options, tuple(names)


def table_for(spec: DesignSpec, rows: Rows, *, labelled: bool) -> Table:
    if isinstance(rows, Table):
        return rows
    names = _given_names(rows) or _names_by_position(spec, rows)
    if not labelled:
        return ArrayTable(rows, names, None)
    _require_y(rows)
    unsent = [name for name in spec.target.columns() if name not in names]
    return ArrayTable(rows, names, unsent[0] if unsent else None)


def _require_y(arrays: Arrays) -> None:
    if arrays.y is None:
        raise InvalidError("missing_field", "`X` came without `y`. Send one value for each row.")


def _given_names(arrays: Arrays) -> Sequence[str] | None:
    names, width = arrays.feature_names, arrays.x.shape[1]
    if len(arrays.x) == 0 and (arrays.y is None or len(arrays.y) == 0):
        raise InvalidError("no_rows", "`X` has no rows. Send at least one.")
    if names is None or len(arrays.x) == 0:
        return None
    if len(names) != width:
        raise InvalidError(
            "length_mismatch",
            f"`feature_names` has {count(len(names), 'name')}, but the rows of `X` have "
            f"{count(width, 'value')}.",
        )
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        detail = f"`feature_names` repeats {quoted(repeated)}. Give each column its own name."
        raise InvalidError("ambiguous_column", detail)
    if "" in names:
        raise InvalidError("invalid_field", f"`feature_names[{names.index('')}]` is empty.")
    return names


def _names_by_position(spec: DesignSpec, arrays: Arrays) -> Sequence[str]:
    width = arrays.x.shape[1]
    for names in (spec.features, spec.positions):
        if width == len(names) and (names or not spec.features):
            return names
    hint = " A flat list is one feature; write a single row as [[…]]." if arrays.flat else ""
    raise InvalidError(
        "wrong_width",
        f"The rows of `X` have {count(width, 'value')}, but the model has "
        f"{count(len(spec.features), 'feature')}: {quoted(spec.features) or 'none'}.{hint}",
    )


def _formula_target(formula: str, features: Sequence[str]) -> str:
    """`y` goes by whichever name on the formula's left is not a feature's."""
    unknown = [n for n in _names_in(FormulaText(formula).left) if find(n, features) is None]
    return unknown[0] if unknown else "y"


def _names_in(node: Node) -> Iterator[str]:
    if node.kind == "NAME":
        yield node.text
    for child in node.children[node.kind in ("call", "keyword") :]:
        yield from _names_in(child)
