"""prepared rows → keys → stacked summaries → each group's equation → evidence → state."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fitline import memory
from fitline.contract.options import FitOptions
from fitline.design.dataset import Dataset, Partitions
from fitline.design.growth import mixing
from fitline.design.keys import Keys
from fitline.design.spec import DesignSpec
from fitline.design.target_scale import Smearing, check_scale
from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.groups.batches import Piece, in_chunks
from fitline.engine.groups.checks import FAULTS, UNCHECKED, Outcomes
from fitline.engine.groups.lines import Cause
from fitline.engine.groups.solving import Rules, Solved, solve
from fitline.engine.groups.stack import Stack, triangles
from fitline.engine.hashing import Fingerprint
from fitline.engine.linalg import Matrix, Vector, finite
from fitline.engine.summary import summarise
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimation import estimate
from fitline.fitting.estimators import Estimator
from fitline.fitting.groupings import groupings
from fitline.fitting.groups import evidence, validation
from fitline.fitting.groups.rows import SLAB_CELLS, Grouped, gather, with_groups
from fitline.fitting.groups.state import Errors, Groups
from fitline.fitting.preparation import Prepared
from fitline.fitting.results import assemble
from fitline.fitting.state import Fitted
from fitline.wording import count

# Copies of the stack's size that a fit holds at once, the stored model among them.
_COPIES = 6
_SORTED_COPIES = 2  # of the rows, as they are put in the order of their groups


def fit_groups(dataset: Dataset, prepared: Prepared, estimator: Estimator) -> Fitted:
    options, spec = estimator.options, prepared.rows.spec
    scale, rules = options.scale or "model", _rules(options, spec)
    smearing = None if evidence.smearing_rate(spec) is None else Smearing(0.0, 0.0, 1.0)
    check_scale(spec, scale, smearing)
    summary = prepared.summary or summarise(prepared.rows)
    keys, rows = with_groups(spec, prepared.training, prepared.order_by)
    stack = _summarised(rows, keys, prepared).values
    solved = solve(stack, rules)
    whole = np.ones(len(keys), dtype=bool)
    outcomes, leverage = evidence.check_groups(rows, spec, stack, solved, whole)
    candidates = groupings(spec, dataset, prepared.rows.partitions, prepared.n, None)
    evidence.rule_out_clusters(outcomes, rows, candidates, stack.n)
    sums = evidence.residual_sums(rows, spec, solved.lines)
    groups = _section(keys, spec, stack, solved, outcomes, sums)

    scorer, scores = validation.Scorer.of(spec, scale, stack, groups.smearing), {}
    caveats = [*prepared.caveats, *[caveat("alpha_shared")] * estimator.tunes]
    if held_out := prepared.held_out:
        model = spec, summary.means, keys, solved.lines.coefficients, scorer
        scores["test_scores"], test, more = validation.score_test_rows(
            held_out, prepared.n_held_out, *model
        )
        groups, caveats = replace(groups, test=test), caveats + more
    if options.cv:
        scores["cv_scores"], cv, more = validation.cross_validate(
            rows, prepared.split, rules, scorer
        )
        groups, caveats = replace(groups, cv=cv), caveats + more

    tuned = replace(estimator, options=options.model_copy(update={"alpha": solved.alpha}))
    pooled = replace(estimate(tuned, spec, summary, None), estimator=estimator)
    exposure: Any = "lone_row" if evidence.gives_rows_away(rows, stack, leverage) else "none"
    fitted = assemble(replace(prepared, caveats=caveats), pooled, Fingerprint(), exposure, **scores)
    return _with(fitted, groups)


def append_groups(
    earlier: Fitted, pooled: Fitted, prepared: Prepared, options: FitOptions
) -> Fitted:
    """`pooled` has the new rows already. A group that gains none keeps what its rows showed."""
    known, spec = earlier.groups, pooled.design
    assert known is not None
    assert known.stack is not None
    keys, rows = with_groups(spec, prepared.training, None, known.keys)
    places, added = keys.find(known.keys.texts), _summarised(rows, keys, prepared)
    stack = Piece(places, _restated(known.stack, earlier.design, spec)).merged(added).values
    solved = solve(stack, _rules(options, spec))
    new = stack.zeros(len(keys))
    new.put(added.groups, added.values)
    is_new = new.n == stack.n
    outcomes, leverage = evidence.check_groups(rows, spec, stack, solved, is_new)
    if options.order_by is not None:  # The new rows were read without their times.
        outcomes.state[:, FAULTS.index("autocorrelation")] = UNCHECKED
    clustering = FAULTS.index("clustered_errors")  # New groups are taken to be like the others.
    outcomes.state[:, clustering] = known.outcomes.state[:, clustering].min()
    sums = evidence.residual_sums(rows, spec, solved.lines)
    sums[~is_new] = np.nan
    alone = (known.lines.cause[:-1] == 0) & (solved.lines.cause[places] == 0)
    untouched = new.n[places] == 0
    outcomes.put(places[untouched], known.outcomes.take(untouched))
    same = np.flatnonzero(alone & untouched)
    smeared = known.smearing[same] * known.training.n[same, None]
    sums[places[same]] = np.column_stack([known.training.absolute[same], smeared])
    groups = _section(keys, spec, stack, solved, outcomes, sums)

    exposure = earlier.exposure
    if evidence.gives_rows_away(rows, new, leverage):
        exposure = "small_append"
    shared = [one for one in earlier.caveats if one.code == "alpha_shared"]
    state, caveats = replace(pooled.state, exposure=exposure), (*pooled.caveats, *shared)
    return _with(pooled.model_copy(update={"state": state, "caveats": caveats}), groups)


def _rules(options: FitOptions, spec: DesignSpec) -> Rules:
    ridge, standardize = options.solver == "ridge", options.standardize is not False
    return Rules(spec.intercept, options.min_group_size, ridge, options.alpha, standardize)


def _summarised(rows: Partitions[Grouped], keys: Keys, prepared: Prepared) -> Piece[Stack]:
    spec, n = prepared.rows.spec, prepared.n
    width = len(spec.column_names) + 1
    cells, searched = n * (width + 1), min(len(keys), n // (width + MIN_DF))
    numbers = _COPIES * len(keys) * (width + 2) ** 2 + _SORTED_COPIES * min(cells, SLAB_CELLS)
    # The sums of each slab of rows are merged with those before, into a third set.
    sets = 3 if cells > SLAB_CELLS else 1
    numbers += sets * searched * evidence.probes_of(spec).sums_of_a_group(width)
    memory.require(
        8 * numbers,
        f"Fitting {count(width, 'coefficient')} in each of {count(len(keys), 'group')}",
        "Use fewer terms or groups, or raise the limit.",
    )
    seen = gather(rows, Stack.of)
    assert seen is not None
    return Piece(seen.groups, seen.values.centred())


def _restated(stack: Stack, old: DesignSpec, new: DesignSpec) -> Stack:
    """As `growth.restated`, for every group."""
    if old.variables == new.variables:
        return stack
    mixed = mixing(old, new).toarray()

    def restate(here: slice) -> Stack:
        part = stack.take(here)
        shift = np.hstack([mixed[0] + part.shift[:, :-1] @ mixed[1:], part.shift[:, -1:]])
        columns = [part.r[:, :, :1], part.r[:, :, 1:-1] @ mixed[1:], part.r[:, :, -1:]]
        return replace(part, r=triangles(np.dstack(columns)), shift=shift)

    return in_chunks(restate, len(stack), stack.r[0].size)


def _section(
    keys: Keys, spec: DesignSpec, stack: Stack, solved: Solved, outcomes: Outcomes, sums: Matrix
) -> Groups:
    lines, n, positions = solved.lines, stack.n, np.arange(1 - spec.intercept, stack.shift.shape[1])
    smearing = evidence.normal_smearing(spec, stack, lines)
    measured = np.flatnonzero((lines.cause[:-1] == 0) & ~np.isnan(sums[:, 0]))
    smearing[measured] = sums[measured, 1:] / n[measured, None]
    within = np.setdiff1d(positions, solved.kept)
    constant = stack.spreads[:, within - 1] <= 1e-12 * stack.sizes[:, within - 1]
    absolute: Vector = sums[:, 0].copy()
    return Groups(
        keys=keys,
        lines=lines,
        smearing=smearing,
        training=Errors(n, lines.rss[:-1], stack.tss(spec.intercept), absolute),
        weight_sum=stack.weight_sum,
        log_weight_sum=stack.log_weight_sum,
        outcomes=outcomes,
        least_rows=solved.least_rows,
        rss=float(lines.rss[:-1].sum()),
        parameters=float(lines.parameters[:-1].sum()),
        mae=finite(absolute.sum() / n.sum()),
        aliased_within=tuple(within.tolist()),
        aliased=tuple(np.setdiff1d(positions, solved.pooled_kept).tolist()),
        stack=stack,
        constants=np.where(constant, stack.shift[:, within - 1], np.nan) if len(within) else None,
    )


def _with(pooled: Fitted, groups: Groups) -> Fitted:
    """The pooled model's residuals are not checked, since it predicts no known group."""
    caveats = (*pooled.caveats, *_caveats(pooled.design, groups))
    diagnostics = replace(pooled.diagnostics, anova=None, caveats=())
    parts = {"groups": groups, "caveats": caveats, "diagnostics": diagnostics}
    return pooled.model_copy(update=parts | {"faults": (), "calibration": None})


def _caveats(spec: DesignSpec, groups: Groups) -> Iterator[Caveat]:
    yield caveat("pooled_coefficients")
    causes = np.bincount(groups.lines.cause[:-1].astype(np.intp), minlength=len(Cause)).tolist()
    if counts := {cause.name: causes[cause] for cause in Cause if cause and causes[cause]}:
        yield caveat("groups_borrowed", causes=counts, total=len(groups), least=groups.least_rows)
    within = [spec.column_names[p - 1] for p in groups.aliased_within if p not in groups.aliased]
    if within and causes[Cause.none]:
        yield caveat("aliased_within_groups", terms=within[:20], total=len(within))
