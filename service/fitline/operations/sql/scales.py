"""A prediction on the scale that was asked for, as `rescale` gives it."""

from collections.abc import Callable

import numpy as np

from fitline.contract.options import Scale
from fitline.design.target_scale import LOG_RATES, TargetScale
from fitline.operations.rows import for_groups, rescale, target_scale
from fitline.operations.sql.arithmetic import Arithmetic
from fitline.operations.sql.equation import Equation
from fitline.operations.sql.values import Value


def rescaled(equation: Equation, scale: Scale) -> Value:
    sql, model = equation.sql, equation.model
    # For its refusals.
    rescale(for_groups(model, np.zeros(0, dtype=np.intp), scale), np.zeros(0), scale)
    value = equation.value()
    if scale == ("link" if model.family else "model"):
        return value
    value = value.named("linear predictor" if model.family else model.design.target.spelt())
    if model.family:
        return _MEANS[model.family.link_name](sql, value)
    back = target_scale(model)
    if scale == "original" or back.function == "I":
        value = _undone(sql, value, back)
    else:
        value = _mean(equation, value, back)
    return sql.over(sql.plus(value, -back.offset), sql.number(back.slope))


def _logistic(sql: Arithmetic, eta: Value) -> Value:
    held = sql("CASE WHEN $0 < -700 THEN 700 WHEN $0 > 700 THEN -700 ELSE -($0) END", eta)
    return sql("1 / (1 + exp($0))", held)


_MEANS: dict[str, Callable[[Arithmetic, Value], Value]] = {
    "log": Arithmetic.exp,
    "logit": _logistic,
}


def _undone(sql: Arithmetic, value: Value, back: TargetScale) -> Value:
    match back.function:
        case "log" | "log2" | "log10":
            return sql.exp(sql.times(value, sql.number(LOG_RATES[back.function])))
        case "/":
            on_its_side = sql(f"$0 {'>' if back.side > 0 else '<'} 0", value)
            return sql.over(sql.number(1), sql.case((on_its_side, value)))
        case "log1p":
            return sql.expm1(value)
        case "sqrt":
            return sql.whole_power(sql.case((sql("$0 < 0", value), 0.0), (None, value)), 2)
        case "exp":
            return sql.ln(value)
    return value


@np.errstate(all="ignore")
def _mean(equation: Equation, value: Value, back: TargetScale) -> Value:
    sql, model = equation.sql, equation.model
    if model.groups and equation.group:
        keys, table = [equation.group], model.groups.smearing
    else:
        smearing = model.equation.smearing
        assert smearing is not None
        keys, table = [], np.array([[smearing.error, smearing.square, smearing.exponential or 1]])
    sql.reserve(table.size)
    if back.function == "sqrt":
        twice_error, square = equation.looked_up(keys, table[:, :2] * [2, 1])
        return sql.add([sql.whole_power(value, 2), sql.times(value, twice_error), square])
    [smeared] = equation.looked_up(keys, np.log(table[:, 2:]) / LOG_RATES[back.function])
    return _undone(sql, sql.add([value, smeared]), back)
