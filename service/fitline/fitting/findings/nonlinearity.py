"""Curves, jumps and pairs that the model misses, and the formula that follows them."""

from collections.abc import Iterator
from typing import Any

from fitline.engine.search.suspects import Suspect
from fitline.fitting.findings.check import Check, Review, patch
from fitline.fitting.remedies.mending import LEAST_GAIN
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault
from fitline.wording import listing, quote, quoted

_NAMED = 8
# What is missed, by its cure, where no one feature shows it.
_PATTERNS = {
    "log": "the effects multiply, and do not add",
    "intercept": "the rows do not pass through the origin",
}
_ALONG_FITTED = "the residuals curve along the fitted values"
_CHANGES = {"log": ["models the target's log"], "intercept": ["has an intercept"]}


class Nonlinearity(Check):
    code, title = "nonlinearity", "The model misses a pattern"
    doubts = (
        ("predictions", "care", "They are biased in places, since the model misses a pattern."),
        ("prediction intervals", "care", "They are centred on biased predictions."),
        ("coefficients", "care", "Each slope is only an average of an effect that varies."),
        ("p-values", "care", "They test a model of the wrong shape."),
    )

    def detect(self, review: Review) -> Fault | None:
        if (missed := review.missed) is None:
            return None
        draft, by_kind = missed.draft, {}
        for suspect in reversed(missed.suspects):  # the first time that each was found
            by_kind[suspect.kind, suspect.features, suspect.level] = suspect
        found = list(reversed(by_kind.values()))

        def names(suspect: Suspect) -> list[str]:
            return [review.features[one].label for one in suspect.features]

        def figures(suspect: Suspect) -> dict[str, float]:
            return {"share": suspect.share, "p_value": suspect.p_value}

        evidence: dict[str, Any] = {
            "features": [{"term": names(s)[0], **figures(s)} for s in found if s.kind == "curve"],
            "jumps": [{"terms": names(s), **figures(s)} for s in found if s.kind == "jump"],
            "interactions": [{"terms": names(s), **figures(s)} for s in found if s.kind == "pair"],
            "fitted_values": dict(vars(missed.bend)) if missed.bend else None,
        }
        if draft is None:
            return Fault(self.code, evidence, {"cure": "none"})
        cure = "log" if draft.trial.target.logged else "terms"
        cure = cure if draft.intercept == draft.spec.intercept else "intercept"
        return Fault(self.code, evidence, {"cure": cure, "new": draft.added, "old": draft.removed})

    def remedies(self, review: Review, fault: Fault) -> Iterator[Remedy]:
        if (missed := review.missed) and (draft := missed.draft):
            # Terms are offered where chance flatters them. A logged target is no such choice.
            searched = {"searched": True} if missed.suspects else {}
            request = patch(review.options, **draft.request(), **searched)
            yield Remedy(
                request, trial=draft.trial, optimism=missed.optimism, least_gain=LEAST_GAIN / 2
            )

    def describe(self, fault: Fault) -> str:
        evidence = fault.evidence
        bending = quoted((feature["term"] for feature in evidence["features"]), 5)
        parts = [f"the target bends along {bending}"] if bending else []
        for number, *groups in (jump["terms"] for jump in evidence.get("jumps", [])[:3]):
            inside = "".join(f" at one level of {quote(group)}" for group in groups)
            parts.append(f"the target jumps along {quote(number)}{inside}")
        for first, second in (pair["terms"] for pair in evidence["interactions"][:3]):
            parts.append(f"the effect of {quote(first)} depends on {quote(second)}")
        pattern = listing(parts) or _PATTERNS.get(fault.facts["cure"], _ALONG_FITTED)
        return (
            f"The model misses a pattern: {pattern}. Predictions are biased over parts of the "
            "range, and a slope is only an average; robust errors do not mend that. "
            f"{_advice(fault)}"
        ).rstrip()


def units_advice(fault: Fault) -> str:
    """For a remedy that models the target's log. One from an earlier release has no `scale`."""
    if "scale" in (fault.remedy or ()):
        return "Its `scale` keeps predictions in the target's own units."
    return "Predictions then come on the log scale unless you ask for `scale: original`."


def _advice(fault: Fault) -> str:
    facts = fault.facts
    if facts["cure"] == "none":
        return (
            "No curve, jump, pair or log that was tried clearly lowers the held-out error, so "
            "there is no remedy. Look for a missing feature, or a target that is capped."
        )
    if fault.remedy is None:
        return ""
    if "new" not in facts:  # An earlier release offered it untried.
        return f"The remedy's formula follows it. {units_advice(fault) * (facts['cure'] == 'log')}"
    new, old = (quoted(facts[key], _NAMED) for key in ("new", "old"))
    changes = [*_CHANGES.get(facts["cure"], [])]
    changes += [f"has {new} in place of {old}" if old else f"adds {new}"] if new else []
    return f"The remedy {', and '.join(changes)}. {units_advice(fault) * (facts['cure'] == 'log')}"
