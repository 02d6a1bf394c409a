"""A `curl` command that predicts one typical row."""

import json
import math
import shlex

import numpy as np

from fitline.contract.options import PredictOptions
from fitline.design.averaging import training_sizes, with_sizes
from fitline.design.spec import Input
from fitline.design.target_scale import TargetScale
from fitline.design.terms import Curve
from fitline.design.terms.category import MISSING, Category
from fitline.errors import InvalidError
from fitline.model import Model
from fitline.report.cells import Cell, categories, level_cell, number_cell, predict_cells

_LINE = 104
_AS_JSON = "-H 'Content-Type: application/json'"
WITH_KEY = '-H "Authorization: Bearer $FITLINE_API_KEY"'


def prediction_command(model: Model, url: str, *, served: bool, needs_key: bool) -> str:
    """For a POSIX shell. The body is a quoted here-document, in which no character is special."""
    headers = f"{_AS_JSON} {WITH_KEY}" if needs_key else _AS_JSON

    def post(path: str, source: str) -> str:
        return f"curl {shlex.quote(url.rstrip('/') + path)} {headers} \\\n  --data-binary {source}"

    # An import gives the model a new ID, so only a name can be known beforehand.
    reference = model.model_id if served else f"model-{model.model_id[:8]}"
    lines = [] if served else [post(f"/models/import?name={reference}", "@model.json"), ""]
    fields = _members({"model_id": reference, **prediction_options(model)})
    lines += [post("/predict", "@- <<'JSON'"), f'{{{", ".join(fields)}, "data": [{{']
    return "\n".join([*lines, *_wrapped(_members(typical_row(model))), "}]}", "JSON"])


def typical_row(model: Model) -> dict[str, Cell]:
    """Numbers near their training means, and categories at their commonest levels."""
    spec = model.design
    columns = [spec.input[name] for name in [*spec.numeric_features, *spec.derived_features]]
    means = dict(zip(spec.column_names, model.state.summary.means[:-1].tolist(), strict=True))
    for curve in spec.used_variables.values():
        if isinstance(curve, Curve):
            means[curve.expression.spelt()] = float(np.dot(curve.knots, curve.shares))
    levels: dict[str, Cell] = {t.operands[0].name: t.operands[1].name for t in spec.text_tests}
    counted = with_sizes(spec, training_sizes(spec, model.state.summary.means))
    levels |= {
        name: level_cell(spec.input[name], variable, _commonest(variable))
        for name, variable in categories(counted).items()
    }
    if absorbed := model.equation.absorbed:
        for factor, level in zip(spec.absorbed, absorbed.effects.some_mix(), strict=True):
            for name, part in factor.parts_of(factor.levels[level]).items():
                levels[name] = level_cell(spec.input[name], factor.category, part)
    if model.groups:  # the largest
        labels = model.groups.keys.labels(int(np.argmax(model.groups.training.n)))
        levels |= {
            n: None if one == MISSING else one for n, one in zip(spec.by, labels, strict=True)
        }
    middles = {c.name: number_cell(c, _rounded_middle(c, means.get(c.name))) for c in columns}
    row = middles | levels
    try:
        predict_cells(model, {name: [cell] for name, cell in row.items()}, PredictOptions())
    except InvalidError:  # A term such as 1/x may have no value in the middle of its range.
        row = {c.name: number_cell(c, c.high or 0.0) for c in columns} | levels
    return {name: row[name] for name in spec.features}


def _commonest(variable: Category) -> str:
    """Of several that are equally common, the first, whatever rounding did to their shares."""
    return variable.levels[int(variable.shares.round(9).argmax())]


def _rounded_middle(column: Input, mean: float | None) -> float:
    low, high = column.low or 0.0, column.high or 0.0
    if low == high:
        return low
    digits = 1 - math.floor(math.log10(high - low))
    if high - low > 1 and (column.kind == "date" or (low.is_integer() and high.is_integer())):
        digits = min(digits, 0)
    middle = mean if mean is not None and low <= mean <= high else low / 2 + high / 2
    return min(max(round(middle, digits), low), high)


def prediction_options(model: Model) -> dict[str, str]:
    options: dict[str, str] = {}
    is_yes_or_no = model.design.family == "binomial" and not model.calibration
    has_interval = model.calibration or (model.equation.inference and not is_yes_or_no)
    # A prediction interval would need the new row's weight.
    if has_interval and not model.design.weights:
        options["interval"] = "prediction"
    elif model.equation.inference:
        options["interval"] = "confidence"
    if model.design.target.operation != "column" and model.equation.scale == "model":
        try:
            TargetScale.of(model.design.target)
        except InvalidError:
            return options
        options["scale"] = "original"
    return options


def _members(values: dict[str, Cell]) -> list[str]:
    return [f"{as_json(name)}: {as_json(value)}" for name, value in values.items()]


def as_json(value: object) -> str:
    """Letters of any script stay readable; what a terminal might act on is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def _wrapped(members: list[str]) -> list[str]:
    lines: list[str] = []
    for member in members:
        if lines and len(lines[-1]) + len(member) < _LINE:
            lines[-1] += f", {member}"
        else:
            lines.append(f"  {member}")
    return [f"{line}," for line in lines[:-1]] + lines[-1:]
