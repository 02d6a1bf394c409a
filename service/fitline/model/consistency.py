"""Checks that a model's parts belong together, so that a damaged one is refused on arrival."""

import math

import numpy as np

from fitline.design.expression import SCALINGS, Expression, column
from fitline.design.learning import check_width
from fitline.design.spec import DesignSpec
from fitline.design.terms import OF_A_COLUMN, Variable, columns_used
from fitline.engine.bordered import Bordered, Root
from fitline.engine.solution import Line
from fitline.engine.triangles import halves, ones_of
from fitline.fitting.profile import is_valid
from fitline.fitting.state import Equation
from fitline.limits import MAX_ABSORBED_FACTORS, MAX_COEFFICIENTS, MAX_FORMULA_DEPTH, MAX_POWER
from fitline.model.groups import stored as groups
from fitline.model.model import Model

# Any stored number's square, or its product with a row, must still be a double.
_LARGEST_DATA = 1e150
_LARGEST_COEFFICIENT = 1e250


def check_consistency(model: Model) -> None:
    """Raises ValueError, or whatever error a missing or mistyped fact causes in an answer."""
    _check_design(model.design)
    _check_arrays(model)
    _check_intercept(model.equation)
    _check_absorbed(model)
    _check_ranges(model)
    require(bool(model.design.by) == bool(model.groups), "`groups` does not match the design")
    if model.groups:
        groups.check(model.groups, model.design, model.state.left_out)
    if calibration := model.calibration:
        require(calibration.is_valid(len(model.design.column_names)), "`calibration` is damaged")
    if robust := model.robust_errors:
        errors = robust.std_errors
        fits = errors.shape == model.equation.theta.shape and not (errors < 0).any()
        require(fits and model.equation.inference, "`robust_errors` is damaged")
    for centre in model.centres or ():
        is_known = centre.name in model.design.input and np.isfinite(centre.mean)
        require(is_known, "`centres` is damaged")
    if model.profile:
        require(is_valid(model.profile, model.design), "`profile` is damaged")
    if fit := model.robust_fit:
        counted = len(fit.set_aside) <= fit.n_set_aside < model.state.n
        require(counted and 0 < fit.scale < _LARGEST_DATA, "`robust_fit` is out of range")
    if sample := model.sample:
        columns = [sample.actual, sample.fitted, sample.residual, sample.leverage]
        columns += [] if sample.axis is None else [sample.axis]
        normal = [sample.normal_quantiles, sample.ordered_residuals]
        require(all(np.isfinite(one).all() for one in columns + normal), "`sample` has gaps")
        shapes = {one.shape for one in [*columns, sample.standardized, sample.cooks_distance]}
        paired = normal[0].shape == normal[1].shape == (normal[0].size,)
        require(shapes == {(len(sample.rows),)} and paired and sample.rows, "`sample` is ragged")
    with np.errstate(all="ignore"):
        require(model.result() and model.checks, "it gives no answers")


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_design(spec: DesignSpec) -> None:
    require(len(spec.input) == len(spec.inputs), "two inputs share a name")
    require(len(spec.terms) <= MAX_COEFFICIENTS, "it has too many terms")
    require(list(spec.target.columns()), "the target uses no column")
    if spec.outcomes:
        is_text = spec.target.operation == "column" and spec.input[spec.target.name].kind == "text"
        is_pair = len(spec.outcomes) == len(set(spec.outcomes)) == 2
        require(is_text and is_pair and spec.family == "binomial", "`outcomes` is out of place")
    else:
        _check_numeric(spec.target, spec)
    if spec.weights is not None:
        _check_numeric(spec.weighting or column(spec.weights), spec)
        require(spec.weight_columns, "the weights use no column")
    for offset in spec.offsets:
        require(list(offset.columns()), "an offset uses no column")
        _check_numeric(offset, spec)
    for variable in spec.variables:
        _check_variable(variable, spec)
    for term in spec.terms:
        known = all(0 <= number < len(spec.variables) for number in term.variables)
        require(known and 0 < len(term.variables) <= MAX_POWER, "a term names no variable")
        require(
            sorted(set(term.with_baseline) & set(term.variables)) == list(term.with_baseline),
            "a term's `with_baseline` is not among its variables",
        )
        penalised = [one.penalised for one in spec.variables_of(term)]
        in_order = not any(penalised) or (penalised[0] and len(penalised) <= 2)
        require(in_order, "a term with s() is out of order")
    check_width(spec)
    used = {*columns_used(spec.used_variables.values()), *spec.by}
    used |= {name for offset in spec.offsets for name in offset.columns()}
    used |= {name for factor in spec.absorbed for name in factor.columns}
    require(sorted(spec.features) == sorted(used), "`positions` does not match the features")


def _check_variable(variable: Variable, spec: DesignSpec) -> None:
    expression = variable.expression
    require(variable.is_valid(), "a variable's levels, powers or state are out of order")
    if type(variable) in OF_A_COLUMN:
        bare = expression.operation == "column" and expression.name in spec.input
        require(bare, "a category has no column")
    else:
        require(list(expression.columns()), "a variable uses no column")
        _check_numeric(expression, spec)


def _check_numeric(expression: Expression, spec: DesignSpec, depth: int = 0) -> None:
    require(depth <= 2 * MAX_FORMULA_DEPTH, "an expression nests too deep")
    require(math.isfinite(expression.number), "an expression holds an infinite number")
    if expression.tests_text:
        known = spec.input.get(expression.operands[0].name)
        require(known and known.kind == "text", "a level is compared with no column of text")
        return
    require(expression.operation != "level", "a level is used as a number")
    centre, spread = expression.moments or (0.0, 1.0)
    learnt = (expression.operation in SCALINGS) == (expression.moments is not None)
    require(learnt and math.isfinite(centre) and 0 < spread < math.inf, "a scaling is out of range")
    if expression.operation == "column":
        known = spec.input.get(expression.name)
        require(known and known.kind != "text", "an expression uses an unknown or text column")
    for operand in expression.operands:
        _check_numeric(operand, spec, depth + 1)


def _check_arrays(model: Model) -> None:
    equation, state = model.equation, model.state
    size = len(model.design.column_names) + 1
    robust = equation.inference.robust if equation.inference else None
    r, vectors = state.r, [equation.shift, equation.theta, state.shift]
    require(all(v.shape == (size,) for v in vectors), "a vector does not match the design")
    require(all(c < size - 1 for c in equation.unestimated), "an aliased column is unknown")
    _require_below(_LARGEST_DATA, r, state.shift, equation.shift)
    require(state.left_out == (state.margins is not None), "`state.margins` is out of place")
    factors: list[Root] = [equation.dependencies]
    factors += [robust.factor, robust.blind] if robust else []
    if state.margins is not None:
        bare = equation.inference is None and not equation.dependencies.size and not model.sample
        require(bare and state.margins.shape == (2, size + 1), "the sums are half left out")
    else:
        _check_summary(model)
        invertible = equation.hat is not None or len(r) >= size - len(equation.unestimated) - 1
        require(invertible, "`equation.hat` is absent")
        factors.append(model.hat)
    match = all(len(f.shape) == 2 and len(f) == size and f.shape[1] <= size + 1 for f in factors)
    require(match, "`equation` does not match the design's columns")
    _require_below(_LARGEST_COEFFICIENT, equation.theta, *factors)


def _check_summary(model: Model) -> None:
    r, equation = model.state.r, model.equation
    fits = len(r.shape) == 2 and 0 < len(r) <= r.shape[1] == len(equation.theta) + 1
    ones = np.abs(ones_of(r)).max() if fits else 0.0
    require(ones > 1 / _LARGEST_DATA, "`state` does not match the design")
    if isinstance(r, Bordered):
        placed = any(sorted(r.columns - 1) == list(one.columns) for one in model.design.layout)
        require(placed and (r.rows == np.arange(len(r.rows))).all(), "a diagonal is out of place")
        empty = set(r.columns[r.diagonal < 1 / _LARGEST_DATA] - 1)
        require(equation.hat is not None or empty <= {*equation.unestimated}, "a level is empty")
        r = halves(r)[1]
    require(not np.tril(r, -1).any(), "`state.r` is not triangular")


def _check_absorbed(model: Model) -> None:
    spec, absorbed = model.design, model.equation.absorbed
    sizes = tuple(len(factor.levels) for factor in spec.absorbed)
    require(sizes == (absorbed.effects.sizes if absorbed else ()), "the effects lack their levels")
    if absorbed is None:
        return
    for factor in spec.absorbed:
        known = factor.columns and spec.input.keys() >= {*factor.columns}
        require(known and factor.category.is_valid(), "an absorbed factor is out of order")
    whole = (absorbed.effects.precision is None) == model.state.left_out
    plain = spec.intercept and not spec.penalties and len(sizes) <= MAX_ABSORBED_FACTORS
    valid = absorbed.effects.is_valid(len(spec.column_names))
    require(whole and plain and valid, "the absorbed effects are damaged")


def _check_ranges(model: Model) -> None:
    """Of the numbers that plots scale their axes by, and that an append fits with."""
    spec, shrinkage = model.design, model.shrinkage
    for one in spec.inputs:
        values = (
            value for value in (one.low, one.high, one.fill, *(one.clip or ())) if value is not None
        )
        require(all(map(math.isfinite, values)), "an input's range is infinite")
        require(one.clip is None or one.kind != "text", "text is clipped")
    for one in map(spec.input.__getitem__, spec.numeric_features):
        require((one.low or 0.0) <= (one.high or 0.0), "a range is out of order")
        require(one.fill is not None or model.request.get("missing") != "fill", "a fill is absent")
    under_family = model.statistics.family is not None
    require(under_family == bool(model.family), "`statistics.family` does not match the design")
    has_table = model.statistics.smooths is not None
    require(has_table == bool(spec.penalties), "`statistics.smooths` does not match the design")
    for vif, df, _ in model.diagnostics.vif.tolist():
        in_range = math.isnan(vif) or (df >= 1 and vif >= 1 and vif ** (1 / df) < _LARGEST_DATA)
        require(in_range, "a VIF is out of range")
    require(not model.descent or model.descent.least_cost >= 0, "a cost is negative")
    if shrinkage and shrinkage.parameter == "n_components":
        require(0 <= shrinkage.strength <= MAX_COEFFICIENTS, "`n_components` is out of range")


def _require_below(largest: float, *arrays: Root) -> None:
    for one in arrays:
        parts = (one.diagonal, one.border) if isinstance(one, Bordered) else (one,)
        require(all(np.abs(a).max(initial=0.0) < largest for a in parts), "a number is too large")


def _check_intercept(equation: Equation) -> None:
    """The one that is reported must be the one that it predicts with."""
    with np.errstate(over="ignore"):
        scale = float(np.abs(equation.theta[1:]) @ np.abs(equation.shift[:-1]))
    scale += abs(equation.shift[-1]) + abs(equation.theta[0])
    require(scale < _LARGEST_COEFFICIENT, "a number is too large")
    drift = abs(Line.of(equation.shift, equation.theta).intercept - equation.intercept)
    require(drift <= 1e-12 * scale, "the intercept was changed")
