"""Shares out the move in the mean prediction among the features.

Each sampled row is carried back to training, feature by feature: to the same rank among the
training values, or to a level that training had more of. What that changes in the row's linear
predictor is each feature's part, as its Shapley value within an interaction. Each term's total is
then made exact from the means of all the rows, and each row's own slope of the link turns it into
the target's units.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from fitline.design.encoding import Encoded
from fitline.design.expression import Expression, evaluate
from fitline.design.replay import Replayed
from fitline.engine import histograms
from fitline.engine.diagnostics.samples import draw
from fitline.engine.hashing import random_keys
from fitline.engine.linalg import Indices, Matrix, Vector, slices
from fitline.model import Model
from fitline.operations.contributions import by_term
from fitline.operations.drift.training import Training
from fitline.operations.groups import predict as grouped
from fitline.operations.scored_rows import linear_predictor

_SAMPLED_ROWS, _SAMPLED_CELLS = 4000, 300_000
_CELLS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Shifts:
    mean: float  # of the predictions
    eta: Vector  # each row's linear predictor
    # For each feature. NaN if training's mean is not known.
    in_units: Vector
    on_link: Vector


def shifts(training: Training, replayed: Replayed) -> Shifts:
    model, features = training.model, training.spec.features
    (units, before), eta = training.prediction, linear_predictor(model, replayed)
    predictions = units(eta, replayed.groups)
    defined = predictions[np.isfinite(predictions)]
    mean = float(defined.mean()) if len(defined) else np.nan
    if not np.isfinite(mean - before) or not features:
        return Shifts(mean, eta, *np.full((2, len(features)), np.nan))

    most = max(500, min(_SAMPLED_ROWS, _SAMPLED_CELLS // (len(training.spec.row_recipes) + 1)))
    new = _take(replayed, draw(np.arange(len(eta)), -(-len(eta) // most)))
    old, owners = _carried_back(training, replayed, new), _owners(model)
    now, then = _parts(model, new), _parts(model, old)
    moves = _by_feature(model, new, old, now, then, owners)

    sizes = np.square(moves).mean(axis=1)
    exact = _part_means(model, replayed) - training.part_means
    missed = np.nan_to_num(exact - (now - then).mean(axis=1))
    corrections = np.zeros(len(features))
    for error, own in zip(missed, _owners(model, with_keys=False), strict=True):
        corrections[own] += error * _shares(sizes[own])

    starts, ends = then.sum(axis=0), now.sum(axis=0)
    steps = np.where(np.abs(ends - starts) > 1e-6 * np.abs(ends) + 1e-12, ends - starts, 0.0)
    steps = np.where(steps == 0, 1e-6 * np.abs(ends) + 1e-9, steps)
    slopes = (units(ends, new.groups) - units(ends - steps, new.groups)) / steps
    slopes = np.ones(len(ends)) if units.is_linear else np.where(np.isfinite(slopes), slopes, 0.0)
    in_units = moves @ slopes / len(slopes) + corrections * slopes.mean()
    in_units += (mean - before - in_units.sum()) * _shares(sizes + np.square(corrections))
    return Shifts(mean, eta, in_units, moves.mean(axis=1) + corrections)


def _shares(sizes: Vector) -> Vector:
    total = sizes.sum()
    return sizes / total if 0 < total < np.inf else np.ones(len(sizes)) / max(len(sizes), 1)


def _take(rows: Replayed, chosen: Indices) -> Replayed:
    groups = None if rows.groups is None else rows.groups[chosen]
    return replace(rows, encoded=rows.encoded.take(chosen), groups=groups)


def _owners(model: Model, *, with_keys: bool = True) -> list[list[int]]:
    """For the intercept, each term, each absorbed factor and each offset: the features in it."""
    spec, places = model.design, {name: at for at, name in enumerate(model.features)}
    names = [spec.by, *([*term.variables, *spec.by * with_keys] for term in spec.engine_terms)]
    names += [factor.columns for factor in spec.absorbed]
    names += [list(offset.columns()) for offset in spec.offsets]
    return [sorted({places[name] for name in own}) for own in names]


def _parts(model: Model, rows: Replayed) -> Matrix:
    """What each of those adds to each row's linear predictor."""
    encoded, absorbed = rows.encoded, model.equation.absorbed
    if model.groups:
        terms = grouped.by_term(model, rows, np.arange(len(encoded)))
    else:
        terms = np.hstack([by_term(model, block) for block in encoded.blocks()])
    effects = absorbed.effects.parts(list(encoded.absorbed.values())) if absorbed else []
    return np.vstack([terms, *effects, *encoded.offsets.values()])


def _part_means(model: Model, rows: Replayed) -> Vector:
    places = np.arange(len(rows.encoded))
    pieces = slices(len(places), max(1, _CELLS_AT_ONCE // (len(model.design.terms) + 1)))
    sums = [_parts(model, _take(rows, places[here])).sum(axis=1) for here in pieces]
    return np.asarray(np.sum(sums, axis=0) / len(places))


def _by_feature(
    model: Model, new: Replayed, old: Replayed, now: Matrix, then: Matrix, owners: list[list[int]]
) -> Matrix:
    """Each feature's part in each row's move. In a term of several, that is the mean of what it
    changes when it moves first and when it moves last."""
    names, moves = model.features, np.zeros((len(model.features), now.shape[1]))
    shared = [part for part, own in enumerate(owners) if len(own) > 1]
    for part, own in enumerate(owners):
        if len(own) == 1:
            moves[own[0]] += now[part] - then[part]
    rest, sizes = (now - then)[shared], np.zeros((len(shared), len(names)))
    for feature in sorted({feature for part in shared for feature in owners[part]}):
        last = now - _parts(model, _mixed(new, old, {names[feature]}))
        first = _parts(model, _mixed(old, new, {names[feature]})) - then
        own_part = (first + last)[shared] / 2
        moves[feature] += own_part.sum(axis=0)
        rest, sizes[:, feature] = rest - own_part, np.square(own_part).mean(axis=1)
    for part, left, size in zip(shared, rest, sizes, strict=True):  # with three features or more
        moves[owners[part]] += np.outer(_shares(size[owners[part]]), left)
    return moves


def _mixed(rows: Replayed, other: Replayed, names: Collection[str]) -> Replayed:
    """With these features as the other rows have them."""
    mine, theirs, spec = rows.encoded, other.encoded, rows.encoded.spec

    def source(columns: Collection[str]) -> Replayed:
        return other if any(name in names for name in columns) else rows

    codes = {
        n: source([*one.expression.columns()]).encoded.codes[n]
        for n, one in spec.categories.items()
    }
    absorbed = {k: source(one.columns).encoded.absorbed[k] for k, one in enumerate(spec.absorbed)}
    inputs = {n: theirs.inputs[n] if n in names else own for n, own in mine.inputs.items()}
    encoded = _with_inputs(replace(mine, codes=codes, absorbed=absorbed), inputs)
    return replace(rows, encoded=encoded, groups=source(spec.by).groups)


def _with_inputs(rows: Encoded, inputs: dict[str, Vector]) -> Encoded:
    changed = {name for name, values in inputs.items() if values is not rows.inputs[name]}

    def value(expression: Expression, before: Vector) -> Vector:
        """A row keeps the value that it had, where the new one cannot be worked out."""
        if changed.isdisjoint(expression.columns()):
            return before
        values = evaluate(expression, inputs, len(rows), from_cells, strict=False)
        return np.where(np.isnan(values), before, values)

    def from_cells(part: Expression) -> Vector:
        return inputs.get(part.operands[0].name, np.full(len(rows), np.nan))

    spec = rows.spec
    numbers = {n: value(spec.variables[n].expression, own) for n, own in rows.numbers.items()}
    offsets = zip(spec.offsets, rows.offsets.items(), strict=True)
    added = {label: value(offset, own) for offset, (label, own) in offsets}
    return replace(rows, inputs=inputs, numbers=numbers, offsets=added)


def _carried_back(training: Training, whole: Replayed, rows: Replayed) -> Replayed:
    every, some, groups = whole.encoded, rows.encoded, training.model.groups
    inputs = {n: _numbers_back(training, n, every.inputs[n], own) for n, own in some.inputs.items()}
    codes = dict(some.codes)
    for n, shares in training.level_shares.items():
        codes[n] = _levels_back(shares, every.codes[n], codes[n], f"category {n}")
    absorbed = {
        k: _levels_back(shares, every.absorbed[k], some.absorbed[k], f"factor {k}")
        for k, shares in enumerate(training.absorbed_shares)
    }
    rows = replace(
        rows, encoded=_with_inputs(replace(some, codes=codes, absorbed=absorbed), inputs)
    )
    if groups is None or whole.groups is None or rows.groups is None:
        return rows
    shares = groups.training.n / groups.training.n.sum()
    return replace(rows, groups=_levels_back(shares, whole.groups, rows.groups, "groups"))


def _evenly_dealt(values: Vector | Indices, purpose: str) -> Vector:
    """Each row's rank as a share, with ties in a random order."""
    order = np.lexsort([random_keys(np.arange(len(values)), 0, purpose), values])
    return np.asarray((np.argsort(order) + 0.5) / len(values))


def _numbers_back(training: Training, name: str, every: Vector, values: Vector) -> Vector:
    series, known = training.series(name), training.spec.input[name]
    if series.edges is None:
        return values - float(np.nan_to_num(every.mean() - series.mean))
    ordered = np.sort(every[draw(np.arange(len(every)), -(-len(every) // 50_000))])[None]
    (edges,), ranks = (both := histograms.edges_of(ordered)), _evenly_dealt(values, name)
    now = histograms.quantiles(edges, histograms.shares_below(ordered, both)[0], ranks)
    spans = np.ptp(series.edges), np.ptp(edges)
    is_spread = spans[0] > 1e-3 * series.spread and spans[1] > 1e-3 * ordered.std()
    # What lies between the quantiles, or beyond them, is kept in proportion.
    stretch = spans[0] / spans[1] if is_spread else series.spread / (ordered.std() or np.inf)
    back = series.quantiles(ranks) + np.nan_to_num(stretch) * (values - now)
    # Edges lie a little to each side of a shared value, which must not cross a threshold.
    back = np.where(np.abs(back - values) <= 1e-6 * np.abs(values), values, back)
    return np.asarray(np.clip(back, known.low, known.high))


def _levels_back(shares: Vector, every: Indices, codes: Indices, purpose: str) -> Indices:
    """Only the rows that a level has too many of are moved."""
    now = np.bincount(every[every >= 0], minlength=len(shares)) / len(every)
    lacking = np.cumsum(np.maximum(shares - now, 0.0))
    kept = np.append(np.minimum(shares / np.maximum(now, 1e-300), 1.0), [0.0, 0.0])
    ranks, ordered = _evenly_dealt(codes, purpose) * len(codes), np.sort(codes)
    first, last = ordered.searchsorted(codes), ordered.searchsorted(codes, "right")
    moves = (ranks - first) / (last - first) > kept[codes]
    if not moves.any() or not lacking[-1] > 0:
        return codes
    back, lots = codes.copy(), _evenly_dealt(np.zeros(moves.sum()), purpose)
    back[moves] = lacking.searchsorted(lots * lacking[-1])
    return back
