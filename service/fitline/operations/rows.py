"""The rows that a caller sends: as a table with named columns, and encoded for a model."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.options import FitOptions, Scale, ScoreOptions, Unseen
from fitline.design.encoding import Encoded
from fitline.design.expression import CONSTANTS, column
from fitline.design.formula.syntax import FormulaText, Node
from fitline.design.frame import Frame
from fitline.design.replay import Replayed, extrapolation_notices, replay
from fitline.design.spec import DesignSpec, Input
from fitline.design.target_scale import TargetScale, check_link
from fitline.design.weighting import with_weights
from fitline.engine.blocks import Block
from fitline.engine.linalg import Indices, Vector, finite_list
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat
from fitline.fitting.groups.validation import smearing_of
from fitline.model import Model
from fitline.operations.absorbed_rows import identified
from fitline.operations.groups.routing import Routing
from fitline.tables.array_table import ArrayTable
from fitline.tables.json_layouts import KeyedCells
from fitline.tables.names import find, resolve
from fitline.tables.table import Arrays, ColumnRequest, NumberColumn, Table, TextColumn
from fitline.wording import count, quote, quoted, some_rows

Rows = Table | Arrays | KeyedCells


def table_to_fit(rows: Rows, options: FitOptions) -> tuple[Table, FitOptions, tuple[str, ...]]:
    """The table, the options with its target named, and the names of `X`'s columns."""
    if isinstance(rows, KeyedCells):
        rows = rows.table(_named_by(options))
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


def table_to_predict(spec: DesignSpec, rows: Rows, solve_for: str | None) -> Table:
    """The target stands in the place of a feature that is solved for."""
    if isinstance(rows, Table):
        return rows
    solved, targets = solve_for and find(solve_for, spec.features), list(spec.target.columns())
    if isinstance(rows, KeyedCells):
        return rows.table([*(name for name in spec.features if name != solved), *targets])
    names = _given_names(rows) or [
        targets[0] if name == solved else name for name in _names_by_position(spec, rows)
    ]
    return ArrayTable(rows, names, None)


def read_rows(
    spec: DesignSpec, rows: Rows, *, labelled: bool, weighted: bool, unread: Container[str] = ()
) -> Frame:
    """The columns under the model's names. Weights are read if wanted and present."""
    names = [
        *(name for name in spec.features if name not in unread),
        *(spec.target.columns() if labelled else ()),
    ]
    if isinstance(rows, KeyedCells):
        rows = rows.table([*names, *spec.target.columns()])
    # Where a feature is not read, the target stands in its place, and not in `y`.
    table = rows if isinstance(rows, Table) else _array_table(spec, rows, labelled and not unread)
    if table.n_rows == len(table.empty_rows):
        raise InvalidError("no_rows", "There are no rows. Send at least one.")
    weighted = weighted and all(find(name, table.names) is not None for name in spec.weight_columns)
    names += spec.weight_columns if weighted else []
    inputs = [spec.input[name] for name in dict.fromkeys(names)]
    found = [resolve(one.name, table.names, "The model", spec.input) for one in inputs]
    shared = [name for name, uses in Counter(found).items() if uses > 1]
    if shared:
        twins = [one.name for one, name in zip(inputs, found, strict=True) if name == shared[0]]
        detail = f"The model needs {quoted(twins)}, but the rows have only {quote(shared[0])}."
        raise InvalidError("unknown_column", detail)
    requests = [column_request(one, name) for one, name in zip(inputs, found, strict=True)]
    columns = zip((one.name for one in inputs), table.read(requests), strict=True)
    frame = Frame.of(table, dict(columns))
    if weighted and spec.weighting is not None:
        return with_weights(frame, str(spec.weights), spec.weighting)
    return frame


def column_request(trained: Input, name: str) -> ColumnRequest:
    return ColumnRequest(
        name,
        trained.kind,
        trained.na_values,
        reading=trained.reading,
        convention=trained.convention,
        takes_booleans=trained.kind == "number" and (trained.low, trained.high) == (0, 1),
    )


def _array_table(spec: DesignSpec, rows: Arrays, labelled: bool) -> Table:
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


def _named_by(options: FitOptions) -> list[str]:
    if options.formula is not None:
        return list(_names_in(FormulaText(options.formula).left))
    return [*filter(None, [options.target]), *(options.features or ())]


def _formula_target(formula: str, features: Sequence[str]) -> str:
    """`y` goes by whichever name on the formula's left is not a feature's."""
    unknown = [n for n in _names_in(FormulaText(formula).left) if find(n, features) is None]
    return min(unknown, key=CONSTANTS.__contains__, default="y")


def _names_in(node: Node) -> Iterator[str]:
    if node.kind == "NAME":
        yield node.text
    for child in node.children[node.kind in ("call", "keyword") :]:
        yield from _names_in(child)


def encode_rows(
    model: Model, rows: Rows, options: ScoreOptions, *, labelled: bool, weighted: bool = True
) -> Replayed:
    spec = model.design
    check_link(spec, options.scale)
    frame = read_rows(spec, rows, labelled=labelled, weighted=weighted)
    means, fill = model.state.summary.means, model.request.get("missing") == "fill"
    unseen = options.unseen or model.default_unseen
    if labelled and (options.scale or model.equation.scale) != "model":
        # Scores are then of the column itself, which may hold a value that its log cannot.
        spec = replace(spec, target=column(next(spec.target.columns())))
    routing = Routing(model.groups, spec, frame, unseen, fill) if model.groups else None
    frame = routing.frame if routing else frame
    replayed = replay(spec, frame, means, labelled=labelled, unseen=unseen, fill=fill)
    if absorbed := model.equation.absorbed:
        replayed = identified(replayed, absorbed.effects, frame.table, unseen)
    replayed = routing.of(replayed) if routing else replayed
    encoded, notices = replayed.encoded, replayed.notices
    notices += [Caveat(*warning).notice() for warning in frame.table.warnings]
    notices += extrapolation_notices(encoded, model.request.get("order_by"), frame)
    notices += dependency_notices(model, encoded)
    notices += model.warnings_with("not_converged")
    if labelled and spec.weights is not None and encoded.weights is None:
        message = f"The rows give no {quote(spec.weights)}, so each has a weight of 1."
        notices.append(Notice(code="weights_assumed", message=message))
    return replayed


def replay_with(
    model: Model,
    rows: Rows,
    stand_ins: Mapping[str, float | str],
    unseen: Unseen | None,
    *,
    labelled: bool = False,
    weighted: bool = False,
) -> tuple[Replayed, Frame]:
    """For a caller that sets some features itself. The rows need not have those columns, since
    each is given one value that the model can take."""
    spec = model.design
    if labelled and spec.family == "binomial":  # The target is then a probability, and no word.
        names = set(spec.target.columns())
        inputs = (Input(one.name, "number") if one.name in names else one for one in spec.inputs)
        spec = replace(spec, inputs=tuple(inputs), outcomes=())
    frame = read_rows(spec, rows, labelled=labelled, weighted=weighted, unread=stand_ins)
    columns = dict(frame.columns)
    for name, value in stand_ins.items():
        columns[name] = (
            TextColumn(np.zeros(len(frame), dtype=np.int32), [value])
            if isinstance(value, str)
            else NumberColumn(np.full(len(frame), value))
        )
    frame, fill = replace(frame, columns=columns), model.request.get("missing") == "fill"
    means, unseen = model.state.summary.means, unseen or model.default_unseen
    replayed = replay(spec, frame, means, labelled=labelled, unseen=unseen, fill=fill)
    if absorbed := model.equation.absorbed:
        replayed = identified(replayed, absorbed.effects, frame.table, unseen)
    sent = {name: one for name, one in replayed.encoded.inputs.items() if name not in stand_ins}
    replayed.notices.extend(Caveat(*warning).notice() for warning in frame.table.warnings)
    as_sent = replace(replayed.encoded, inputs=sent)
    replayed.notices.extend(extrapolation_notices(as_sent, model.request.get("order_by"), frame))
    return replayed, frame


def by_block(encoded: Encoded, compute: Callable[[Block], Vector]) -> Vector:
    return np.concatenate([np.zeros(0), *map(compute, encoded.blocks())])


def for_each_row(values: Vector, rows: Indices, n_sent: int) -> list[float | None]:
    """One entry for each row sent; null for those not among `rows`."""
    if len(rows) < n_sent:
        values, answered = np.full(n_sent, np.nan), values
        values[rows] = answered
    return finite_list(values)


def target_scale(model: Model) -> TargetScale:
    # With an offset, the summary does not say which side of zero the target is on.
    typical = 0.0 if model.design.offsets else float(model.state.summary.means[-1])
    return TargetScale.of(model.design.target, typical)


def for_groups(model: Model, groups: Indices | None, scale: Scale) -> Model:
    """With which to `rescale` rows of these groups: each has a smearing of its own."""
    if scale != "original_mean" or model.groups is None or groups is None:
        return model
    smearing = smearing_of(model.groups.smearing, groups)
    return model.model_copy(update={"equation": replace(model.equation, smearing=smearing)})


def rescale(model: Model, values: Vector, scale: Scale) -> Vector:
    check_link(model.design, scale)
    if family := model.family:
        return values if scale == "link" else family.mean(values)
    if scale == "model":
        return values
    back = target_scale(model)
    return (
        back.median(values) if scale == "original" else back.mean(values, model.equation.smearing)
    )


def dependency_notices(model: Model, encoded: Encoded) -> list[Notice]:
    if model.equation.dependencies.size == 0 or len(encoded) == 0:
        return []
    broken = np.concatenate([*map(model.predictor.breaks_dependency, encoded.blocks())])
    if not broken.any():
        return []
    message = (
        f"The model is extrapolating at {some_rows(encoded.rows[broken])}: in training, "
        f"{quoted(model.checks.aliased)} always followed from other terms, and here that no "
        "longer holds. The model cannot see the difference, so it ignores it."
    )
    return [Notice(code="extrapolation", message=message)]
