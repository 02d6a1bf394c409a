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
from fitline.engine.inference.errors import ErrorSums
from fitline.engine.linalg import Mask, finite
from fitline.engine.search.folds import Dealer
from fitline.engine.search.stepwise import LEAST_ROWS, Allowed, Outcome, search
from fitline.engine.search.terms import Term
from fitline.engine.solution import Progress
from fitline.errors import InvalidError
from fitline.fitting import pipeline
from fitline.fitting.auto.candidates import Candidates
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
# A few wild rows can put the search's RMSE this far behind, although it is right for the others.
_FORGIVEN = 1.1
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


def fit_auto(open_rows: Opener, options: FitOptions, progress: Progress | None) -> Fitted:
    """The model is an ordinary fit with the options that the search chose."""
    refuse_pairings(features_of(options))

    def open_gaussian(chosen: FitOptions) -> Dataset:
        return open_rows(chosen.model_copy(update={"family": "gaussian"}))

    choice = _choose(open_gaussian, options, progress)
    if progress:
        progress("fitting the chosen model", 0, None)
    fitted = pipeline.fit(open_gaussian(choice.options), estimator_for(choice.options))
    caveats = (*choice.caveats, *fitted.caveats)
    sections = {"auto": choice.log, "cv_scores": choice.cv_scores, "caveats": caveats}
    leak, known = choice.leak, {fault.code for fault in fitted.faults}
    if (
        leak
        and leak.code not in known
        and {*leak.evidence["features"]} <= {*fitted.design.features}
    ):
        fitted = fitted.model_copy(update={"faults": (leak, *fitted.faults)})
    return fitted.model_copy(update=sections)


def _choose(open_rows: Opener, options: FitOptions, progress: Progress | None) -> Choice:
    plain = options.model_copy(
        update={"auto": None, "cv": None, "missing": options.missing or "fill"}
    )
    sample = draw_sample(open_rows(plain), plain)
    candidates = Candidates(sample, named=options.features is not None)
    clusters = None if sample.plan.whole_cluster is None else sample.clusters
    dealer = Dealer(sample.y, sample.weights, sample.rows, clusters, sample.times, options.seed)
    allowed, tried = _allowed(sample, options), count(1)

    def tick() -> None:
        if progress:
            progress("changes tried", next(tried), None)

    def run(seen: Mask) -> Outcome:
        return search(candidates.features, dealer.for_search(seen), allowed, tick)

    is_wide = sum(feature.n_levels or 1 for feature in candidates.features) > _WIDE
    enough = _ENOUGH_IF_WIDE if is_wide else _ENOUGH_HELD_OUT
    splits = _splits(dealer, options.cv, enough)
    baseline, chosen, outcome = ErrorSums(), ErrorSums(), None
    for train, test in splits:
        outcome = run(train)
        for sums, model in ((baseline, outcome.plain), (chosen, outcome.chosen)):
            sums.merge(ErrorSums.of(sample.y[test], model.predictions[test], sample.weights[test]))
    # Where one fold is enough to score on, the rest is enough to search on.
    if outcome is None or len(splits) > 1 or chosen.n < enough:
        outcome = run(np.ones(len(sample.y), dtype=bool))

    caveats, cv_scores = [], None
    if _lost(chosen, baseline) and len(outcome.steps) > 1:
        caveats.append(caveat("search_did_not_help/undone", rmse=_rmse(chosen)))
        outcome = replace(outcome, chosen=outcome.plain, steps=outcome.steps[:1])
    if len(outcome.steps) == 1:
        chosen = baseline
    log = _log(outcome, candidates, baseline, chosen)
    caveats += _caveats(candidates, log, outcome)
    if options.cv:
        cv_scores, more = scores_of(chosen, chosen.n, "cv")
        caveats += more + [caveat("cv_on_sample", rows=len(sample.y))] * (not sample.is_whole)
    return Choice(
        _options(plain, sample, candidates, outcome),
        log,
        cv_scores,
        caveats,
        _leak(sample, candidates),
    )


def _leak(sample: Sample, candidates: Candidates) -> Fault | None:
    """The search drops the features that a leak makes idle, and they are what shows it up."""
    some, features = some_of(len(sample.y)), candidates.features
    series = np.array([feature.values[some] for feature in features], dtype=np.float64)
    columns = [candidates.column[feature] for feature in features]
    return leak_fault(series, sample.y[some], columns, is_close=True)


def _allowed(sample: Sample, options: FitOptions) -> Allowed:
    target = sample.plan.formula.target
    # `scale: model` asks for the target as the caller wrote it.
    is_bare = target.operation == "column" and options.scale in (None, "original_mean")
    is_number = is_bare and sample.census.kinds[target.name] == "number"
    return Allowed(
        log=is_number and sample.census.ranges[target.name][0] > 0,
        ridge=options.covariance is None,
        columns=min(_MOST_ADDED, max(100, math.isqrt(int(_MOST_WORK / sample.census.n)))),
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


def _lost(chosen: ErrorSums, baseline: ErrorSums) -> bool:
    if chosen.rss <= baseline.rss:
        return False
    return not (chosen.absolute < baseline.absolute and chosen.rss < _FORGIVEN**2 * baseline.rss)


def _rmse(sums: ErrorSums) -> float | None:
    return finite(math.sqrt(sums.rss / sums.n)) if sums.n else None


def _log(
    outcome: Outcome, candidates: Candidates, baseline: ErrorSums, chosen: ErrorSums
) -> AutoLog:
    def spelt(terms: Sequence[Term]) -> tuple[str, ...]:
        return tuple(map(candidates.spelt, terms))

    moves = (
        Move(step.action, finite(step.rmse), spelt(step.added), spelt(step.removed))
        for step in outcome.steps
    )
    used = {candidates.column[f] for term in outcome.chosen.terms for f in term.features}
    dropped = [name for f in candidates.features if (name := candidates.column[f]) not in used]
    left_out = (*candidates.left_out, *((name, "dropped", 0, 0) for name in dropped))
    return AutoLog(chosen.n, tuple(moves), _rmse(baseline), _rmse(chosen), left_out)


def _caveats(candidates: Candidates, log: AutoLog, outcome: Outcome) -> Iterator[Caveat]:
    if candidates.left_out:
        yield caveat("columns_left_out", columns=candidates.left_out)
    if len(log.moves) > 1:
        yield caveat("post_selection_inference/auto")
    if log.chosen and log.baseline and log.chosen > log.baseline:
        yield caveat("search_did_not_help/kept")
    if not outcome.was_searched:
        yield caveat("too_few_rows_to_search", least=LEAST_ROWS)
    if log.chosen is None or log.baseline is None or log.moves[0].rmse is None:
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
    fields["formula"] = write_formula(
        f"log({target})" if logged else target, [*map(candidates.spelt, terms)], intercept=True
    )
    fields["clip"] = candidates.limits(terms, logged) | (plain.clip or {}) or None
    if logged:
        fields["scale"] = "original_mean"
    if model.log_ridge is not None and terms:
        fields |= {"solver": "ridge", "covariance": None, "lags": None}
    if sample.min_level_count > 1:
        fields["min_level_count"] = sample.min_level_count
    return FitOptions(**fields)
