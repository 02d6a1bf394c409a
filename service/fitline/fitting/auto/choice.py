"""Runs the search, measures it on rows that it never saw, and fits the model that it chose."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from fitline.contract.options import FitOptions
from fitline.design.dataset import Dataset
from fitline.design.formula.syntax import spell_name
from fitline.design.spec import write_formula
from fitline.engine.families.family import Binomial, Family
from fitline.engine.linalg import Mask, finite
from fitline.engine.search.folds import Dealer
from fitline.engine.search.path import Allowed, Step
from fitline.engine.search.stepwise import LEAST_ROWS, WIDE_SHARE, Outcome, search
from fitline.engine.search.terms import Term
from fitline.engine.solution import Progress
from fitline.errors import InvalidError
from fitline.fitting import pipeline, separation
from fitline.fitting.auto.candidates import Candidates, filled
from fitline.fitting.auto.family import certain_family, possible_family
from fitline.fitting.auto.held_out import HeldOut
from fitline.fitting.auto.log import AutoLog, Move
from fitline.fitting.auto.sample import Sample, draw_sample
from fitline.fitting.caveats import Caveat, caveat
from fitline.fitting.estimators import estimator_for
from fitline.fitting.findings.leakage import leak_fault, some_of
from fitline.fitting.pairings import features_of, refuse_pairings
from fitline.fitting.state import Fault, Fitted, Scores
from fitline.fitting.validation import scores_of

_OUTER_FOLDS = 5
# Folds are searched and scored until they hold this many rows. A search of many columns is slow.
_ENOUGH_HELD_OUT, _ENOUGH_IF_WIDE, _WIDE = 750, 400, 150
_ENOUGH_EVENTS = 60  # of the rarer of two outcomes
# The search may add this many columns, or fewer where rows × columns² would pass the next.
_MOST_ADDED, _MOST_WORK = 600, 5e10

Opener = Callable[[FitOptions], Dataset]


@dataclass(frozen=True)
class Choice:
    options: FitOptions  # those of an ordinary fit
    log: AutoLog
    cv_scores: Scores | None
    caveats: list[Caveat]
    leak: Fault | None
    is_shrunk_by_choice: bool  # or not at all, unless it has no optimum otherwise


def fit_auto(open_rows: Opener, options: FitOptions, progress: Progress | None) -> Fitted:
    """The model is an ordinary fit with the options that the search chose."""
    refuse_pairings(features_of(options))
    choice = _choose(open_rows, options, progress)
    if progress:
        progress("fitting the chosen model", 0, None)
    fitted = _fit(open_rows, choice.options)
    caveats = (*choice.caveats, *fitted.caveats)
    if fitted.request["solver"] == "ridge" and not choice.is_shrunk_by_choice:
        caveats = (caveat("separation_shrunk"), *caveats)
    sections = {"auto": choice.log, "cv_scores": choice.cv_scores, "caveats": caveats}
    leak, known = choice.leak, {fault.code for fault in fitted.faults}
    if (
        leak
        and leak.code not in known
        and {*leak.evidence["features"]} <= {*fitted.design.features}
    ):
        fitted = fitted.model_copy(update={"faults": (leak, *fitted.faults)})
    return fitted.model_copy(update=sections)


def _fit(open_rows: Opener, options: FitOptions) -> Fitted:
    """The rows that the search did not see may bring separation, and a penalty then cures it."""
    try:
        return pipeline.fit(open_rows(options), estimator_for(options))
    except InvalidError as error:
        if error.code not in separation.CODES or options.alpha is not None:
            raise
        return _fit(open_rows, FitOptions(**options.given() | error.extra["remedy"]))


def _choose(open_rows: Opener, options: FitOptions, progress: Progress | None) -> Choice:
    plain = options.model_copy(
        update={"auto": None, "cv": None, "missing": options.missing or "fill"}
    )
    sample = draw_sample(open_rows(plain), plain)
    candidates = Candidates(sample, named=options.features is not None)
    clusters = None if sample.plan.whole_cluster is None else sample.clusters
    dealer = Dealer(sample.y, sample.weights, sample.rows, clusters, sample.times, options.seed)
    family, offset = certain_family(sample, options), filled(sample.offset)
    allowed, tried = _allowed(sample, options, family), count(1)

    def tick() -> None:
        if progress:
            progress("changes tried", next(tried), None)

    def run(seen: Mask) -> Outcome:
        return search(candidates.features, dealer.for_search(seen), allowed, tick, family, offset)

    is_wide = sum(feature.n_levels or 1 for feature in candidates.features) > _WIDE
    enough = _ENOUGH_IF_WIDE if is_wide else _ENOUGH_HELD_OUT
    if isinstance(family, Binomial) and (
        rarer := min(np.mean(sample.y > 0), np.mean(sample.y < 1))
    ):
        enough = max(enough, int(_ENOUGH_EVENTS / rarer))
    splits, outcome = _splits(dealer, options.cv, enough), None
    baseline, chosen = HeldOut(sample, family, offset), HeldOut(sample, family, offset)
    for train, test in splits:
        outcome = run(train)
        baseline.add(outcome.plain, test)
        chosen.add(outcome.chosen, test)
    # Where one fold is enough to score on, the rest is enough to search on.
    if outcome is None or len(splits) > 1 or chosen.errors.n < enough:
        outcome = run(np.ones(len(sample.y), dtype=bool))

    caveats, cv_scores = [], None
    if chosen.is_behind(baseline) and len(outcome.steps) > 1:
        facts = {"deviance" if family else "rmse": chosen.error}
        caveats.append(caveat("search_did_not_help/undone", **facts))
        outcome = replace(outcome, chosen=outcome.plain, steps=outcome.steps[:1])
    if len(outcome.steps) == 1:
        chosen = baseline
    log = _log(outcome, candidates, baseline, chosen)
    caveats += _caveats(candidates, log, outcome)
    if options.cv:
        cv_scores, more = scores_of(
            chosen.errors, chosen.errors.n, "cv", chosen.deviances(outcome.chosen.family)
        )
        caveats += more + [caveat("cv_on_sample", rows=len(sample.y))] * (not sample.is_whole)
    return Choice(
        _options(plain, sample, candidates, outcome),
        log,
        cv_scores,
        caveats,
        _leak(sample, candidates),
        _is_shrunk_by_choice(outcome, len(sample.y)),
    )


def _is_shrunk_by_choice(outcome: Outcome, n: int) -> bool:
    if outcome.chosen.log_ridge is None:
        return False
    is_wide = outcome.plain.width > WIDE_SHARE * n
    return not outcome.chosen.family or is_wide or any(s.action == "ridge" for s in outcome.steps)


def _leak(sample: Sample, candidates: Candidates) -> Fault | None:
    """The search drops the features that a leak makes idle, and they are what shows it up."""
    some, features = some_of(len(sample.y)), candidates.features
    series = np.array([feature.values[some] for feature in features], dtype=np.float64)
    columns = [candidates.column[feature] for feature in features]
    return leak_fault(series, sample.y[some], columns, is_close=True)


def _allowed(sample: Sample, options: FitOptions, family: Family | None) -> Allowed:
    target = sample.plan.formula.target
    # `scale: model` asks for the target as the caller wrote it.
    is_bare = target.operation == "column" and options.scale in (None, "original_mean")
    is_number = is_bare and not family and sample.census.kinds[target.name] == "number"
    return Allowed(
        log=is_number and sample.census.ranges[target.name][0] > 0,
        ridge=options.covariance is None,
        columns=min(_MOST_ADDED, max(100, math.isqrt(int(_MOST_WORK / sample.census.n)))),
        n_rows=sample.census.n,
        family=possible_family(sample) if is_number and options.family is None else None,
    )


def _splits(dealer: Dealer, cv: int | None, enough: int) -> list[tuple[Mask, Mask]]:
    splits = list(dealer.splits(cv or _OUTER_FOLDS))
    if cv is None:
        held = np.cumsum([test.sum() for _, test in splits])
        return splits[: np.searchsorted(held, enough) + 1]
    if len(splits) < cv:
        detail = f"`cv` asks for {cv} folds, but there are too few rows, clusters or times"
        raise InvalidError("too_few_rows", f"{detail} to fill them all. Lower it.")
    return splits


def _log(outcome: Outcome, candidates: Candidates, baseline: HeldOut, chosen: HeldOut) -> AutoLog:
    def spelt(terms: Sequence[Term]) -> tuple[str, ...]:
        return tuple(map(candidates.spelt, terms))

    def move(step: Step) -> Move:
        found = Move(step.action, finite(step.rmse), spelt(step.added), spelt(step.removed))
        if chosen.family:
            return replace(found, rmse=None, deviance=finite(step.rmse * step.rmse))
        family = outcome.chosen.family
        return replace(found, family=family.name) if family and step.action == "family" else found

    used = {candidates.column[f] for term in outcome.chosen.terms for f in term.features}
    dropped = [name for f in candidates.features if (name := candidates.column[f]) not in used]
    left_out = (*candidates.left_out, *((name, "dropped", 0, 0) for name in dropped))
    moves, n = tuple(map(move, outcome.steps)), chosen.errors.n
    log = AutoLog(n, moves, baseline.error, chosen.error, left_out)
    return replace(log, metric="deviance") if chosen.family else log


def _caveats(candidates: Candidates, log: AutoLog, outcome: Outcome) -> Iterator[Caveat]:
    if candidates.left_out:
        yield caveat("columns_left_out", columns=candidates.left_out)
    if len(log.moves) > 1:
        yield caveat("post_selection_inference/auto")
    if log.chosen and log.baseline and log.chosen > log.baseline:
        yield caveat("search_did_not_help/kept")
    if not outcome.was_searched:
        yield caveat("too_few_rows_to_search", least=LEAST_ROWS)
    if log.chosen is None or log.baseline is None or not math.isfinite(outcome.steps[0].rmse):
        yield caveat("undefined_metrics/auto")


def _options(
    plain: FitOptions, sample: Sample, candidates: Candidates, outcome: Outcome
) -> FitOptions:
    model, target = outcome.chosen, sample.plan.formula.target.spelt(spell_name)
    places = {name: place for place, name in enumerate(sample.plan.features)}
    terms = sorted(
        model.terms,
        key=lambda term: (len(term.features), places[candidates.column[term.features[0]]]),
    )
    logged = model.target.logged
    fields: dict[str, Any] = plain.given() | {"target": None, "features": None}
    offsets = [f"offset({one.spelt(spell_name)})" for one in sample.plan.formula.offsets]
    written = [*map(candidates.spelt, terms), *offsets]
    fields["formula"] = write_formula(f"log({target})" if logged else target, written, True)
    if model.family:
        fields["family"] = model.family.name
    multiplies = logged or bool(model.family and model.family.link_name == "log")
    fields["clip"] = candidates.limits(terms, multiplies) | (plain.clip or {}) or None
    if logged:
        fields["scale"] = "original_mean"
    if model.log_ridge is not None and terms:
        fields |= {"solver": "ridge", "covariance": None, "lags": None}
    if sample.min_level_count > 1:
        fields["min_level_count"] = sample.min_level_count
    return FitOptions(**fields)
