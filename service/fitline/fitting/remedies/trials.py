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
from fitline.fitting.state import Fault
from fitline.formatting.numbers import number, plain
from fitline.wording import count, first_of, quote

TOLERATED_LOSS = 0.02
# Remedies that gain less than this share of the error stay in the order of their findings.
_NOTABLE_GAIN = 0.005
_NAMED_TERMS = 50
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
    necessary: bool = False  # offered, and first, whatever it does to the error
    first: bool = False  # if it passes, since it changes what the other remedies are tried on
    least_gain: float = -TOLERATED_LOSS  # as a share of the error


def tried(fault: Fault, remedies: Iterable[Remedy], scoring: Callable[[], Scorer | None]) -> Fault:
    """The fault with the first remedy that passes, or with none and why the first one failed."""
    failed: dict[str, Any] = {}
    for remedy in remedies:
        if remedy.patch.get("covariance"):  # Other standard errors change no prediction.
            return replace(fault, remedy=remedy.patch)
        effect = effect_of(remedy, scorer) if (scorer := scoring()) else None
        facts: dict[str, Any] = {"effect": effect.model_dump()} if effect else {}
        if remedy.dropped and scorer:
            labels = [scorer.stand_in.found.spec.term_labels[index] for index in remedy.dropped]
            facts |= {"dropped": labels[:_NAMED_TERMS], "n_dropped": len(labels)}
        if remedy.weights is not None:
            facts["outliers"] = int((remedy.weights == 0).sum())
        if remedy.necessary or (effect and gain_of(effect) >= remedy.least_gain):
            facts |= {"first": True} if remedy.necessary or remedy.first else {}
            return replace(fault, remedy=remedy.patch, facts=fault.facts | {"trial": facts})
        options = {name: remedy.patch[name] for name in _NAMED_OPTIONS if remedy.patch.get(name)}
        failed = failed or {"trial": facts | {"options": options}}
    return replace(fault, remedy=None, facts=fault.facts | failed)


@np.errstate(all="ignore")
def effect_of(remedy: Remedy, scorer: Scorer) -> RemedyEffect | None:
    """None if it cannot be tried on these rows."""
    if (losses := _losses(remedy, scorer)) is None:
        return None
    scored = scorer.stand_in.rows.scored & (True if remedy.weights is None else remedy.weights > 0)
    if not scored.any():
        return None
    before, after = (scorer.error(one[scored]) for one in (scorer.before, losses))
    if not (0 < before < math.inf and math.isfinite(after)):
        return None
    metric, n = scorer.metric, int(scored.sum())
    return RemedyEffect(before=before, after=after, metric=metric, n_held_out=n)


def _losses(remedy: Remedy, scorer: Scorer) -> Vector | None:
    stand_in, trial = scorer.stand_in, remedy.trial or scorer.stand_in.model
    if trial and remedy.dropped:
        trial = stand_in.without(trial, remedy.dropped)
    if trial and remedy.weights is not None:
        trial = stand_in.reweighted(trial, remedy.weights)
    if trial and remedy.patch.get("solver") == "ridge":
        trial = trial.with_ridge() if stand_in.is_whole else None
    if trial is None or not stand_in.can_fit(trial):
        return None
    if family := FAMILIES.get(remedy.patch.get("family", "")):
        return None if stand_in.found.family else scorer.under(family, trial)
    return None if trial is stand_in.model else scorer.by_own_solver(trial)


def gain_of(effect: RemedyEffect) -> float:
    return 1 - effect.after / effect.before


def stored_effect(fault: Fault) -> RemedyEffect | None:
    """Of the remedy that is offered."""
    effect = fault.facts.get("trial", {}).get("effect")
    return RemedyEffect(**effect) if effect and fault.remedy else None


def usefulness(fault: Fault) -> tuple[bool, float, bool]:
    effect = stored_effect(fault)
    gain = gain_of(effect) if effect and gain_of(effect) >= _NOTABLE_GAIN else 0.0
    return "first" in fault.facts.get("trial", {}), gain, fault.remedy is not None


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
    return [f"{tried_on} it takes {_move(effect)}, so it is not offered."]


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
