"""Which coefficients the new rows would change, from a fit to the model's errors on them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fitline.contract.drift import CoefficientChange
from fitline.design.encoding import Encoded
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Matrix, Vector, finite
from fitline.engine.two_samples import two_sided
from fitline.model import Model
from fitline.operations.contributions import by_term
from fitline.operations.drift.findings import CHANCE
from fitline.operations.drift.training import Training

_MOST_COLUMNS, _ROWS_A_COLUMN = 200, 5
_STEPS = 8

# From the linear predictor: each row's working error and its weight.
Working = Callable[[Vector], tuple[Vector, Vector]]


@dataclass(frozen=True)
class _Probe:
    """One design column, or all of a term's in the proportions that were fitted."""

    label: str
    term: int
    columns: tuple[int, ...]
    is_multiplier: bool = False


def coefficient_changes(
    training: Training,
    rows: Encoded,
    eta: Vector,
    working: Working,
    related: Relations,
    least: float,
) -> tuple[list[CoefficientChange], list[float]]:
    """Also how far each moves the linear predictor. `least` is how far one must, to matter."""
    model, n = training.model, len(rows)
    probes = _probes(model, min(_MOST_COLUMNS, min(n, training.n) // _ROWS_A_COLUMN))
    if not probes:
        return [], []
    design, (errors, weights) = _design(model, rows, probes), working(eta)
    design -= design @ weights[:, None] / weights.sum()
    spreads = np.sqrt(np.square(design) @ weights / weights.sum())
    varies = spreads > 1e-9 * np.abs(design).max(axis=1)
    varies &= np.ptp(design, axis=1) > 0
    z = np.vstack([np.ones(n), design / np.where(varies, spreads, np.inf)[:, None]])

    influence, estimable = _influence(z, weights)
    step = influence @ errors
    left, leverage = errors - step @ z, np.minimum((influence * z).sum(axis=0), 0.9)
    pulls, df = influence * (left / (1 - leverage)), n - leverage.sum()
    known = model.family is not None and not model.family.has_dispersion
    variance = 1.0 if known else np.square(left) @ weights / df
    squares = np.square(influence) / np.where(weights > 0, weights, np.inf)
    # The sandwich fails for a column that few rows share, and the classical for uneven errors.
    variances = np.maximum(np.square(pulls).sum(axis=1), variance * squares.sum(axis=1))
    dfs = np.minimum(np.square(squares.sum(axis=1)) / np.square(squares).sum(axis=1), df)
    refitted = _refitted(z, eta, step, working) if model.family or model.robust_fit else step

    then, changes, sizes = _in_training(model, probes), [], []
    for at, probe in enumerate(probes, start=1):
        fitted, unit = _fitted(model, probe), spreads[at - 1]
        change = CoefficientChange(
            term=probe.label,
            is_multiplier=probe.is_multiplier,
            training=finite(fitted),
            value=None,
            std_error=None,
            p_value=None,
            drifted=None,
        )
        if not (varies[at - 1] and estimable[at]):
            changes.append(change)
            sizes.append(0.0)
            continue
        sized, own = training.sizes(training.n, pulls[at], related), variances[at] / unit**2 * n
        of_both = own / sized.new + max(own / sized.old, _own_variance(model, probe))
        expected = np.nan_to_num(then[at - 1])
        tested, move = (one[at] / unit - expected for one in (step, refitted))
        if (
            probe.is_multiplier and tested < 0
        ):  # Part of a fitted effect is noise, and never returns.
            noise = len(probe.columns) * variance / weights.mean() / training.n / unit**2
            tested = min(tested + noise, 0.0)
        p_value, size = two_sided(tested, of_both, dfs[at]), abs(tested) * unit
        drifted = bool(p_value < CHANCE["coefficients"] / len(probes) and size >= least)
        # Without its penalty a coefficient grows, by an amount that is then not known.
        is_judged = math.isfinite(then[at - 1]) or (move * fitted < 0 and model.design.intercept)
        update = {"value": finite(fitted + move), "std_error": finite(math.sqrt(of_both))}
        judged = {"p_value": finite(p_value), "drifted": drifted} if is_judged else {}
        changes.append(change.model_copy(update=update | judged))
        sizes.append(size)
    return changes, sizes


def _probes(model: Model, most: int) -> list[_Probe]:
    """If they are too many, those that move the predictions most."""
    spec, probes, unestimated = model.design, [], set(model.equation.unestimated)
    for index, (term, label) in enumerate(zip(spec.engine_terms, spec.term_labels, strict=True)):
        if index in spec.penalties_by_term or index in spec.coded_terms:
            probes += [] if model.groups else [_Probe(label, index, term.columns, True)]
        else:
            estimated = (column for column in term.columns if column not in unestimated)
            probes += [_Probe(spec.column_names[c], index, (c,)) for c in estimated]
    effects = np.nan_to_num(model.equation.theta[1:] * model.state.summary.spreads[:-1]) ** 2
    order = np.argsort([-effects[list(one.columns)].sum() for one in probes], kind="stable")
    return [probes[at] for at in sorted(order[:most])]


def _design(model: Model, rows: Encoded, probes: list[_Probe]) -> Matrix:
    absorbed, parts = model.equation.absorbed, []
    is_whole = np.array([one.is_multiplier for one in probes])
    for block in rows.blocks():
        if absorbed and absorbed.effects.of_columns is not None:
            block = absorbed.effects.within(block)
        part = block.design_columns([one.columns[0] for one in probes])
        if is_whole.any():
            part[is_whole] = by_term(model, block)[[p.term + 1 for p in probes if p.is_multiplier]]
        parts.append(part)
    design = np.hstack(parts)
    return np.asarray(design - design[:, :1])


def _influence(z: Matrix, weights: Vector) -> tuple[Matrix, np.ndarray]:
    """What turns errors into coefficients, and which of those the rows determine."""
    values, vectors = np.linalg.eigh((z * weights) @ z.T)
    kept = values > 1e-10 * values[-1]
    inverse = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
    return inverse @ (z * weights), np.square(vectors[:, ~kept]).sum(axis=1) < 1e-8


def _refitted(z: Matrix, eta: Vector, first: Vector, working: Working) -> Vector:
    """By reweighting. If that runs away, as under separation, the first step stands."""
    total = first
    for _ in range(_STEPS):
        errors, weights = working(eta + total @ z)
        if not np.isfinite(errors @ weights):
            break
        total = total + (step := _influence(z, weights)[0] @ errors)
        if np.abs(step).max() <= 1e-6 * np.abs(total).max():
            return total
    is_near = np.isfinite(total).all() and np.abs(total - first).max() <= np.abs(first).max()
    return total if is_near else first


def _fitted(model: Model, probe: _Probe) -> float:
    if probe.is_multiplier:
        return 1.0
    if groups := model.groups:
        own = groups.lines.coefficients[:-1, probe.columns[0] + 1]
        return float(np.average(own, weights=groups.training.n))
    return float(model.equation.theta[probe.columns[0] + 1])


def _own_variance(model: Model, probe: _Probe) -> float:
    errors = (model.robust_errors or model.statistics).std_errors
    if errors is None or probe.is_multiplier or model.groups:
        return 0.0
    return float(np.nan_to_num(errors[probe.columns[0] + 1])) ** 2


def _has_plain_sums(model: Model) -> bool:
    spec = model.design
    return not (
        model.family or spec.by or spec.absorbed or model.robust_fit or model.state.left_out
    )


def _in_training(model: Model, probes: list[_Probe]) -> Vector:
    """What the same fit gives on the training rows, or NaN if that is not known."""
    spec, theta = model.design, model.equation.theta
    if not _has_plain_sums(model):
        is_shrunk = model.statistics.solver not in ("ols", "robust") and not model.descent
        return np.full(len(probes), np.nan if is_shrunk or not spec.intercept else 0.0)
    combinations = np.zeros((len(theta) + 1, len(probes) + 1))
    for at, probe in enumerate(probes):
        places = np.add(probe.columns, 1)
        combinations[places, at] = theta[places] if probe.is_multiplier else 1.0
    combinations[1:, -1] = np.append(-theta[1:], 1.0)
    deviations = model.state.summary.deviations_of(combinations)
    lengths = np.maximum(np.linalg.norm(deviations[:, :-1], axis=0), 1e-300)
    return np.asarray(np.linalg.lstsq(deviations[:, :-1] / lengths, deviations[:, -1])[0] / lengths)
