"""The average level, which stands in for one that a fit never saw."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fitline.design.dataset import Partitions, add_up
from fitline.design.encoding import Encoded
from fitline.design.spec import DesignSpec, Recipe
from fitline.design.terms.category import GAP, UNSEEN
from fitline.engine.linalg import Mask, Matrix, Vector, slices, triangularise

_BLOCK_CELLS = 1_000_000
# The degrees of freedom of a variance that is not estimated.
_KNOWN = 10**9


def with_sizes(spec: DesignSpec, sizes: Mapping[int, Vector]) -> DesignSpec:
    """Under this spec, GAP and UNSEEN are the mean of a category's levels by these weights."""
    variables = list(spec.variables)
    for number, of_levels in sizes.items():
        variables[number] = replace(spec.categories[number], sizes=tuple(of_levels.tolist()))
    return replace(spec, variables=tuple(variables))


def training_sizes(spec: DesignSpec, means: Vector) -> dict[int, Vector]:
    """A level's share of the training rows is its indicator's entry in the design's `means`. A
    category that is only in interactions keeps its own `sizes`, unless it is older than those."""
    sizes = {n: np.ones(len(one.levels)) for n, one in spec.categories.items() if not one.sizes}
    for term, placed in zip(spec.terms, spec.engine_terms, strict=True):
        if len(term.variables) == 1 and (number := term.variables[0]) in spec.categories:
            shares = np.maximum(means[list(placed.columns)], 0.0)
            has_baseline = len(shares) == len(spec.categories[number].levels)
            sizes[number] = shares if has_baseline else np.append(max(1 - shares.sum(), 0), shares)
    return sizes


def with_stored_sizes(
    spec: DesignSpec, rows: Partitions[Encoded], earlier: DesignSpec | None
) -> DesignSpec:
    """Reads the rows only for categories that are no term by themselves."""
    alone = {term.variables[0] for term in spec.terms if len(term.variables) == 1}
    before = earlier.categories if earlier else {}
    wanted = [n for n in spec.categories if n not in alone and (not before or before[n].sizes)]
    if not wanted:
        return spec
    sizes = add_up(rows, partial(_level_weights, wanted))
    for number in wanted if before else ():
        known = dict(zip(before[number].levels, before[number].sizes, strict=True))
        sizes[number] += [known.get(level, 0.0) for level in spec.categories[number].levels]
    return with_sizes(spec, sizes)


def _level_weights(numbers: list[int], rows: Encoded) -> dict[int, Vector]:
    widths = {number: len(rows.spec.categories[number].levels) for number in numbers}
    return {n: np.bincount(rows.codes[n], rows.weights, k).astype(float) for n, k in widths.items()}


def level_variances(encoded: Encoded, slopes: Vector) -> Iterator[tuple[Mask, Vector, int]]:
    """How far a row's own level may lie from the average one. For each category and cause: the
    rows, a variance for each, and its degrees of freedom. `slopes` has one for each column."""
    for (number, codes), mark in itertools.product(encoded.codes.items(), (GAP, UNSEEN)):
        if not (chosen := codes == mark).any():
            continue
        rows, shares = encoded.where(chosen), encoded.spec.categories[number].shares
        partners, effects = _effects(encoded.spec, number, slopes)
        deviations = (effects - (effects @ shares)[:, None]) * np.sqrt(shares)
        factor = triangularise(deviations.T).T
        parts = []
        for here in slices(len(rows), max(1, _BLOCK_CELLS // len(partners))):
            # Row by row, since through BLAS a row's last bits depend on the batch around it.
            scaled = np.vecmat(np.column_stack([rows.column(p, here) for p in partners]), factor)
            parts.append(np.vecdot(scaled, scaled))
        variance, overlap = np.concatenate(parts), float(shares @ shares)
        if mark == GAP:  # It hides one of the known levels.
            yield chosen, variance, _KNOWN
        else:  # Those are a sample of all levels. For k of one size, this is s²·(1 + 1/k).
            inflation = (1 + overlap) / max(1 - overlap, 1e-12)
            yield chosen, variance * inflation, max(1, len(shares) - 1)


def _effects(spec: DesignSpec, number: int, slopes: Vector) -> tuple[list[Recipe], Matrix]:
    """What the category's indicators are multiplied by, and for each of those a slope by level."""
    n_levels = len(spec.categories[number].levels)
    effects: dict[Recipe, Vector] = defaultdict(lambda: np.zeros(n_levels))
    for recipe, slope in zip(itertools.chain(*spec.recipes), slopes.tolist(), strict=True):
        if (level := dict(recipe).get(number)) is not None:
            effects[tuple(piece for piece in recipe if piece[0] != number)][level] += slope
    return list(effects), np.array(list(effects.values()))
