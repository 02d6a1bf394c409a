"""Decides whether a model misses a pattern: one that would clearly lower its held-out error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.engine.diagnostics.assessment import NEARLY_EXACT, Bend, bend_along_fitted, is_exact
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.linalg import Vector
from fitline.engine.search.suspects import Lineup, Suspect
from fitline.engine.search.terms import Feature
from fitline.fitting.estimation import Estimate
from fitline.fitting.remedies.draft import Draft
from fitline.fitting.remedies.features import Source, smooths_of
from fitline.fitting.remedies.mending import GATE, Mending
from fitline.limits import MAX_COEFFICIENTS, MAX_DESIGN_CELLS

# A search starts only if the suspects that are hardly chance have this share of the variance.
_LEAST_SHARE = 0.01
# A remedy may add this many columns, or fewer where rows × columns² would pass the next.
_MOST_ADDED, _MOST_WORK = 300, 5e10
_STREAKY, _EVIDENCE_IN_DRIFT = 0.3, 10
_SHORT = 100  # In fewer rows any curve spends so much that all would pass for drift.
_OF_A_JUMP = 4  # degrees of freedom, with the choice of its place


@dataclass(frozen=True)
class Missed:
    draft: Draft | None  # None if nothing that was tried follows it
    suspects: Sequence[Suspect]  # those that the draft follows
    bend: Bend | None  # along the fitted values
    optimism: float = 1.0  # by which the search flatters the draft's held-out losses

    @property
    def predictions(self) -> Vector | None:
        """Of the mended model, for the rows of the sample."""
        return self.draft.stand_in.fitted_by(self.draft.trial) if self.draft else None


@np.errstate(all="ignore")
def find_missed(
    found: Estimate,
    plain: SampleFit,
    features: Mapping[Feature, Source],
    start: Callable[[], Draft | None],
) -> Missed | None:
    """`start` is called only if the residuals give cause, since a healthy fit must stay quick."""
    if is_exact(plain):
        return None
    bend, lineup = bend_along_fitted(plain), Lineup(list(features), np.square(plain.roots))
    residuals = plain.residual / plain.roots
    suspects = lineup.suspects(residuals, plain.df, smooths_of(found.spec, features))
    is_significant = any(one.p_value < GATE for one in suspects)
    share = sum(one.share for one in suspects if one.p_value < 10 * GATE)
    has_cause = bend or (is_significant and share >= _LEAST_SHARE)
    if has_cause and (draft := start()):
        mending = Mending(draft, lineup, _room(found))
        mending.search(suspects)
        if mending.is_clear():
            return Missed(mending.draft, mending.kept, bend, mending.optimism)
    return Missed(None, (), bend) if bend else None


def _room(found: Estimate) -> int:
    n, width = found.summary.n, found.summary.n_columns
    room = min(_MOST_ADDED, max(60, math.isqrt(int(_MOST_WORK / n))), MAX_COEFFICIENTS - width)
    # Past the limit already, it was streamed.
    spare = MAX_DESIGN_CELLS // n - len(found.spec.dense_recipes)
    return room if spare < 0 else min(room, spare)


def may_be_drift(plain: SampleFit, mended: SampleFit, draft: Draft) -> bool:
    """Whether errors that run in streaks could have given this gain. Random folds cannot tell,
    since a held-out row's neighbours are fitted."""
    model, trial = draft.stand_in.model, draft.trial
    assert model is not None
    moved = plain.roots * (trial.predictions - model.predictions)
    drift = plain.serial_correlation(plain.residual) * plain.serial_correlation(moved)
    if drift < _STREAKY or mended.rss < NEARLY_EXACT * plain.rss:
        return False
    inflation = (1 + drift) / (1 - drift)
    evidence = 2 * len(moved) * math.log(model.rmse / (trial.rmse or 1e-300)) / inflation
    added = [(term, worth) for term, worth in trial.worth.items() if term not in model.terms]
    spent = sum(_OF_A_JUMP if term.kind == "jump" else worth.edf for term, worth in added)
    # A true curve leaves no streaks behind. Following drift only weakens them, by what it spends.
    left = mended.serial_correlation(mended.residual) + 2 * spent / max(len(moved), _SHORT)
    return left >= _STREAKY and evidence < _EVIDENCE_IN_DRIFT + 3 * spent * (1 - 1 / inflation)
