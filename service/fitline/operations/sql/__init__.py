"""A model as one query, which gives for each row of a table what /predict gives, or NULL."""

import re

from fitline.contract.sql import SqlOptions
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.operations.sql.arithmetic import Arithmetic
from fitline.operations.sql.dialects import DIALECTS
from fitline.operations.sql.equation import Equation
from fitline.operations.sql.features import Features
from fitline.operations.sql.layout import Layout
from fitline.operations.sql.scales import rescaled
from fitline.operations.sql.values import comment
from fitline.wording import quote

_PART = re.compile(r'(?:"((?:[^"]|"")*)"|([^.]*))\.')


def to_sql(model: Model, options: SqlOptions) -> str:
    table, dialect = _table_name(options.table), DIALECTS[options.dialect]
    sql, scale = Arithmetic(dialect), options.scale or model.equation.scale
    # Each has at least a key and a code in one table, and that code and a number in another.
    listed = [*(factor.levels for factor in model.design.absorbed), model.groups or ()]
    sql.require_room(4 * sum(map(len, listed)))
    features = Features(sql, model, options.lower_names)
    equation = Equation(sql, model, features, options.unseen or model.default_unseen)
    layout = Layout(dialect, rescaled(equation, scale), table)
    named = f" ({model.name}, version {model.version})" if model.name and model.version else ""
    kept = options.keep if options.keep and "*" not in options.keep else None
    return layout.query(comment(f"Fitline model {model.model_id}{named}, scale {scale}"), kept)


def _table_name(text: str) -> list[str]:
    """Its catalogue and schema, if it has them, and its own name."""
    parts = [quoted.replace('""', '"') or bare for quoted, bare in _PART.findall(f"{text}.")]
    if len(parts) > 3 or not all(parts):
        raise InvalidError(
            "invalid_name",
            f"`table` is {quote(text)}. Give a name, or a schema and a name with a dot between "
            "them. Put a name that holds a dot in double quotes.",
        )
    return parts
