"""Finds the column whose groups of rows err together."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.engine.diagnostics.error_checks import holds_neighbours
from fitline.engine.diagnostics.group_errors import check_groups, runs_across, slope_weights
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.linalg import Indices
from fitline.fitting.estimation import Estimate
from fitline.fitting.groupings import MIN_GROUPS, Grouping
from fitline.tables.names import find

_MOST_SLOPES = 20


@dataclass(frozen=True)
class Clusters:
    grouping: Grouping
    term: str | None  # whose standard error is furthest off; None for the intercept
    error_ratio: float
    p_value: float
    treated: bool
    holds_neighbours: bool


def find_clusters(found: Estimate, *, is_serial: bool) -> Clusters | None:
    """The grouping that matters most, a slope mattering more than the intercept."""
    assert found.evidence is not None
    sample, groupings = found.evidence.sample, found.evidence.groupings
    coded = [(one, one.of_sample(found.spec, sample)) for one in groupings]
    shared = _shared_errors(found, coded, is_serial)
    return max(shared, key=lambda one: (one.term is not None, one.error_ratio), default=None)


def needs_its_clusters(found: Estimate, *, is_serial: bool) -> bool:
    """Whether the groups that the request's own `cluster` names do err together."""
    assert found.evidence is not None
    sample = found.evidence.sample
    given = zip(found.options.clusters, (sample.clusters, sample.second_clusters), strict=False)
    coded = [
        (Grouping(name, int(codes.max()) + 1), codes) for name, codes in given if codes is not None
    ]
    return any(_shared_errors(found, coded, is_serial))


def _shared_errors(
    found: Estimate, groupings: Sequence[tuple[Grouping, Indices]], is_serial: bool
) -> Iterator[Clusters]:
    assert found.evidence is not None
    reduced, spec, sample = found.reduced, found.spec, found.evidence.sample
    block = reduced.of_block(sample)
    series = block.stacked()
    # The model as it is: a product added to mend a curve could take up what the groups share.
    fit = SampleFit(block, series, block.y / (np.abs(block.y).max() or 1.0), spec.intercept)
    # The levels of a large category are seldom what a model is read for.
    held = {column: place for place, column in enumerate(reduced.held)}
    terms = sorted(reduced.terms, key=lambda term: len(term.columns))
    slopes = [
        (column, term)
        for term in terms
        for column in term.columns
        if len(term.columns) < MIN_GROUPS - 1 and column in held
    ][:_MOST_SLOPES]
    weights = slope_weights(fit, series, [held[column] for column, _ in slopes])
    for grouping, codes in groupings:
        others = [
            at for at, (_, term) in enumerate(slopes) if grouping.column not in term.variables
        ]
        shared = check_groups(
            fit,
            weights[others],
            codes,
            found.summary.n / grouping.size,
            is_term=grouping.is_term,
            tried=len(groupings),
        )
        if shared and not (is_serial and runs_across(fit, codes)):
            term = None if shared.slope is None else reduced.names[slopes[others[shared.slope]][0]]
            named = find(grouping.column, found.options.clusters) is not None
            treated = found.options.covariance == "cluster" and (
                named or _nests(codes, sample.clusters)
            )
            ratio = math.sqrt(shared.variance_ratio)
            yield Clusters(
                grouping, term, ratio, shared.p_value, treated, holds_neighbours(fit, codes)
            )


def _nests(codes: Indices, clusters: Indices | None) -> bool:
    if clusters is None:
        return False
    cluster_of = np.zeros(codes.max() + 1, dtype=np.intp)
    cluster_of[codes] = clusters
    return bool((cluster_of[codes] == clusters).all())
