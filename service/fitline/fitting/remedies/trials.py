"""Decides which remedy a finding offers, and says what it does to the held-out error."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitline.contract.diagnostics import RemedyEffect
from fitline.engine.families.family import FAMILIES
from fitline.engine.linalg import Vector
from fitline.engine.search.trial import Trial
from fitline.fitting.remedies.scoring import Scorer
from fitline.fitting.remedies.stand_in import StandIn
from fitline.fitting.state import Fault
from fitline.formatting.numbers import number, plain
from fitline.wording import count, first_of, quote

TOLERATED_LOSS = 0.02
# Remedies that gain less than this share of the error stay in the order of their findings.
_NOTABLE_GAIN = 0.005
_NAMED_TERMS = 50
_MANY_OUTLIERS = 30
_STANDARD_ERRORS = 1.5
_NAMED_OPTIONS = ("family", "solver", "scale")
_METRICS = {"rmse": "RMSE", "deviance": "mean deviance"}


@dataclass(frozen=True)
class Remedy:
    """A patch for the request, and what it does to the model if the patch does not say."""

    patch: dict[str, Any]
    dropped: Sequence[int] = ()  # terms
    # For each row of the sample, its share of its weight. A row of share 0 is not scored.
    weights: Vector | None = None
    trial: Trial | None = None  # the changed model, if a search has made it already
    optimism: float = 1.0  # by which that search flatters its losses
    necessary: bool = False  # offered, and first, whatever it does to the error
    first: bool = False  # if it passes, since it changes what the other remedies are tried on
    least_gain: float = -TOLERATED_LOSS  # as a share of the error


def tried(fault: Fault, remedies: Iterable[Remedy], scoring: Callable[[], Scorer | None]) -> Fault:
    """The fault with the first remedy that passes, or with none and why the first one failed."""
    failed: dict[str, Any] = {}
    for remedy in remedies:
        if remedy.patch.get("covariance"):  # Other standard errors change no prediction.
            return replace(fault, remedy=remedy.patch)
        passes, facts = _judged(remedy, scorer) if (scorer := scoring()) else (False, {})
        if passes or remedy.necessary:
            facts |= {"first": True} if remedy.necessary or remedy.first else {}
            return replace(fault, remedy=remedy.patch, facts=fault.facts | {"trial": facts})
        options = {name: remedy.patch[name] for name in _NAMED_OPTIONS if remedy.patch.get(name)}
        failed = failed or {"trial": facts | {"options": options}}
    return replace(fault, remedy=None, facts=fault.facts | failed)


@np.errstate(all="ignore")
def _judged(remedy: Remedy, scorer: Scorer) -> tuple[bool, dict[str, Any]]:
    """Whether it passes, and the facts of its trial."""
    facts: dict[str, Any] = {}
    if remedy.dropped:
        labels = [scorer.stand_in.found.spec.term_labels[index] for index in remedy.dropped]
        facts |= {"dropped": labels[:_NAMED_TERMS], "n_dropped": len(labels)}
    trial, scored = _changed(remedy, scorer.stand_in), scorer.stand_in.rows.scored
    if trial is None or (losses := _losses(remedy, trial, scorer)) is None:
        return False, facts
    if remedy.weights is not None:
        n_outliers = int((remedy.weights == 0).sum())
        # New rows will hold such outliers too, unless they are few or lie where they tilt the fit.
        if n_outliers < _MANY_OUTLIERS or _is_tilted(trial, scorer.stand_in):
            scored, facts["outliers"] = scored & (remedy.weights > 0), n_outliers
    if not scored.any():
        return False, facts
    was, now = scorer.before[scored], remedy.optimism * losses[scored]
    before, after, n = scorer.error(was), scorer.error(now), len(now)
    if not (0 < before < math.inf and math.isfinite(after)):
        return False, facts
    effect = RemedyEffect(before=before, after=after, metric=scorer.metric, n_held_out=n)
    facts["effect"] = effect.model_dump()
    if gain_of(effect) < remedy.least_gain or remedy.least_gain > 0:
        return gain_of(effect) >= remedy.least_gain, facts
    # It must stay within the tolerated loss by more than chance.
    scatter = np.std((now - was * (now.sum() / was.sum())) / was.mean()) / math.sqrt(n)
    doubt = (scorer.error(now + _STANDARD_ERRORS * scatter * was.mean()) - after) / before
    is_safe = gain_of(effect) - doubt >= -TOLERATED_LOSS
    return is_safe, facts if is_safe else facts | {"doubt": doubt}


def _is_tilted(resistant: Trial, stand_in: StandIn) -> bool:
    """Whether least squares follows the outliers with its slopes, and not only with its level."""
    assert stand_in.model is not None
    rows = stand_in.rows
    weights = rows.weights * rows.scored
    errors = rows.y - np.array([stand_in.model.held_out, resistant.held_out])
    errors[1] -= np.average(errors[1], weights=weights)
    plain, levelled = np.square(errors) @ weights
    return bool(levelled > (1 + TOLERATED_LOSS) ** 2 * plain)


def _changed(remedy: Remedy, stand_in: StandIn) -> Trial | None:
    """None if it cannot be tried on these rows."""
    trial = remedy.trial or stand_in.model
    if trial and remedy.dropped:
        trial = stand_in.without(trial, remedy.dropped)
    if trial and remedy.weights is not None:
        trial = stand_in.reweighted(trial, remedy.weights)
    if trial and remedy.patch.get("solver") == "ridge":
        trial = trial.with_ridge() if stand_in.is_whole else None
    return trial if trial and stand_in.can_fit(trial) else None


def _losses(remedy: Remedy, trial: Trial, scorer: Scorer) -> Vector | None:
    if family := FAMILIES.get(remedy.patch.get("family", "")):
        return None if scorer.stand_in.found.family else scorer.under(family, trial)
    return None if trial is scorer.stand_in.model else scorer.by_own_solver(trial)


def gain_of(effect: RemedyEffect) -> float:
    return 1 - effect.after / effect.before


def stored_effect(fault: Fault) -> RemedyEffect | None:
    """Of the remedy that is offered."""
    effect = fault.facts.get("trial", {}).get("effect")
    return RemedyEffect(**effect) if effect and fault.remedy else None


def usefulness(fault: Fault) -> tuple[bool, float, bool]:
    facts, effect = fault.facts.get("trial", {}), stored_effect(fault)
    gain = gain_of(effect) if effect and gain_of(effect) >= _NOTABLE_GAIN else 0.0
    # Many outliers may be a pattern that the model misses, whose remedy gains on all the rows.
    if facts.get("outliers", 0) >= _MANY_OUTLIERS:
        gain = min(gain, _NOTABLE_GAIN)
    return "first" in facts, gain, fault.remedy is not None


def outcome_in_words(fault: Fault) -> list[str]:
    """Sentences for the end of the finding's message."""
    if (facts := fault.facts.get("trial")) is None:
        return []
    dropped = first_of([*map(quote, facts.get("dropped", []))], facts.get("n_dropped", 0))
    effect = RemedyEffect(**facts["effect"]) if "effect" in facts else None
    if fault.remedy:
        sentences = [f"It drops {dropped}."] if dropped else []
        return sentences + ([f"{_rows(effect, facts)} it takes {_move(effect)}."] if effect else [])
    change = f"Dropping {dropped}" if dropped else _change(facts["options"])
    if effect is None:
        return [f"{change} could not be tried on held-out rows, so it is not offered."]
    tried_on = f"{change} was tried. {_rows(effect, facts)}"
    unsure = f", give or take {facts['doubt']:.1%}" if "doubt" in facts else ""
    return [f"{tried_on} it takes {_move(effect)}{unsure}, so it is not offered."]


def _change(options: dict[str, str]) -> str:
    if "scale" in options:
        return "A log of the target"
    named = [f"`{option}: {value}`" for option, value in options.items()]
    return " with ".join(named) or "A change of the model"


def _rows(effect: RemedyEffect, facts: dict[str, Any]) -> str:
    others = " other than the outliers," if facts.get("outliers") else ""
    return f"On {count(effect.n_held_out, 'held-out row')}{others}"


def _move(effect: RemedyEffect) -> str:
    before, after = (plain(number(error)) for error in (effect.before, effect.after))
    rise = f" ({-gain_of(effect):+.1%})" if gain_of(effect) > -1 else ""
    return f"the {_METRICS[effect.metric]} from {before} to {after}{rise}"
