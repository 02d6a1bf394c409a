"""Checks that a model's parts belong together, so that a damaged one is refused on arrival."""

import math

import numpy as np

from fitline.design.expression import Expression
from fitline.design.learning import check_width
from fitline.design.spec import INTERCEPT, DesignSpec
from fitline.design.variable import OTHER, Variable
from fitline.engine.solution import Line
from fitline.limits import MAX_COEFFICIENTS, MAX_FORMULA_DEPTH, MAX_POWER
from fitline.model.model import Model

# Any stored number's square, or its product with a row, must still be a double.
_LARGEST_DATA = 1e150
_LARGEST_COEFFICIENT = 1e250


def check_consistency(model: Model) -> None:
    _check_design(model.design)
    _check_arrays(model)
    _check_answer(model)
    if sample := model.sample:
        columns = [sample.actual, sample.fitted, sample.residual, sample.leverage]
        columns += [sample.standardized, sample.cooks_distance]
        columns += [] if sample.axis is None else [sample.axis]
        _require({len(column) for column in columns} == {len(sample.rows)}, "`sample` is ragged")
        paired = len(sample.normal_quantiles) == len(sample.ordered_residuals)
        _require(paired and len(sample.rows) > 0, "`sample` is ragged")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)


def _check_design(spec: DesignSpec) -> None:
    _require(len(spec.input) == len(spec.inputs), "two inputs share a name")
    _require(len(spec.terms) <= MAX_COEFFICIENTS, "it has too many terms")
    _require(any(True for _ in spec.target.columns()), "the target uses no column")
    _check_numeric(spec.target, spec)
    if spec.weights is not None:
        _check_numeric(Expression("column", name=spec.weights), spec)
    for variable in spec.variables:
        _check_variable(variable, spec)
    for term in spec.terms:
        known = all(0 <= number < len(spec.variables) for number in term.variables)
        _require(known and 0 < len(term.variables) <= MAX_POWER, "a term names no variable")
        _require(
            sorted(set(term.with_baseline) & set(term.variables)) == list(term.with_baseline),
            "a term's `with_baseline` is not among its variables",
        )
    check_width(spec)
    used = {n for i in spec.used_variables for n in spec.variables[i].expression.columns()}
    _require(sorted(spec.features) == sorted(used), "`positions` does not match the features")


def _check_variable(variable: Variable, spec: DesignSpec) -> None:
    expression = variable.expression
    if variable.is_category:
        bare = expression.operation == "column" and expression.name in spec.input
        _require(bare and variable.levels, "a category has no column or no levels")
        _require(len(set(variable.levels)) == len(variable.levels), "a level is repeated")
        _require(OTHER in variable.levels or not variable.pooled, "pooled levels have no pool")
        return
    _require(any(True for _ in expression.columns()), "a variable uses no column")
    _check_numeric(expression, spec)
    powers = variable.powers
    in_range = powers and all(1 <= power <= MAX_POWER for power in powers)
    _require(in_range and len(powers) <= MAX_POWER, "a power is out of range")


def _check_numeric(expression: Expression, spec: DesignSpec, depth: int = 0) -> None:
    _require(depth <= 2 * MAX_FORMULA_DEPTH, "an expression nests too deep")
    _require(math.isfinite(expression.number), "an expression holds an infinite number")
    if expression.operation == "column":
        known = spec.input.get(expression.name)
        _require(known and known.kind != "text", "an expression uses an unknown or text column")
    for operand in expression.operands:
        _check_numeric(operand, spec, depth + 1)


def _check_arrays(model: Model) -> None:
    equation, state = model.equation, model.state
    size = len(model.design.column_names) + 1
    robust = equation.inference.robust if equation.inference else None
    factors = [
        equation.hat,
        equation.dependencies,
        *([robust.factor, robust.blind] if robust else []),
    ]
    rows_match = all(len(array) == size for array in [equation.shift, equation.theta, *factors])
    _require(rows_match, "`equation` does not match the design's columns")
    _require(all(f.shape[1] <= size + 1 for f in factors), "`equation` has too many columns")
    r = state.r
    fits = len(state.shift) == size and r.shape[1] == size + 1 and 0 < len(r) <= size + 1
    _require(fits and abs(r[0, 0]) > 1 / _LARGEST_DATA, "`state` does not match the design")
    _require(not np.tril(r, -1).any(), "`state.r` is not triangular")
    for arrays, largest in (
        ([r, state.shift, equation.shift], _LARGEST_DATA),
        ([equation.theta, *factors], _LARGEST_COEFFICIENT),
    ):
        _require(all(np.abs(a).max(initial=0.0) < largest for a in arrays), "a number is too large")
    if wide := model.design.wide:
        indicators = slice(wide.start, wide.start + wide.width)
        shifted = equation.shift[indicators].any() or state.shift[indicators].any()
        _require(not shifted, "a wide category is shifted")
    for one in model.design.inputs:
        values = (value for value in (one.low, one.high, one.fill) if value is not None)
        _require(all(map(math.isfinite, values)), "an input's range is infinite")


def _check_answer(model: Model) -> None:
    """What the model reports must be what it predicts with."""
    spec, equation, summary = model.design, model.equation, model.summary
    skip = int(not spec.intercept)
    names = [INTERCEPT, *spec.column_names][skip:]
    _require([c.term for c in summary.coefficients] == names, "the terms do not match the design")
    _require(summary.features == spec.features, "`features` does not match the design")
    _require(summary.n_obs == model.state.n, "`n_obs` does not match `state`")
    reported = [c.estimate or 0.0 for c in summary.coefficients]
    _require(reported == equation.line.coefficients[skip:].tolist(), "the estimates were changed")
    with np.errstate(over="ignore"):
        scale = float(np.abs(equation.theta[1:]) @ np.abs(equation.shift[:-1]))
    scale += abs(equation.shift[-1]) + abs(equation.theta[0])
    _require(scale < _LARGEST_COEFFICIENT, "a number is too large")
    drift = abs(Line.of(equation.shift, equation.theta).intercept - equation.intercept)
    _require(drift <= 1e-12 * scale, "the intercept was changed")
