"""Decides whether a model misses a pattern: one that would clearly lower its held-out error."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fitline.engine.diagnostics.assessment import Bend, bend_along_fitted, is_exact
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.linalg import Vector
from fitline.engine.search.bars import lead
from fitline.engine.search.suspects import Lineup, Suspect
from fitline.engine.search.terms import Feature
from fitline.fitting.estimation import Estimate
from fitline.fitting.remedies.draft import Draft
from fitline.fitting.remedies.features import Source, surfaces_of
from fitline.fitting.remedies.mending import LEAST_GAIN, Mending
from fitline.limits import MAX_COEFFICIENTS, MAX_DESIGN_CELLS

# A search starts only for a suspect that chance gives this rarely, among suspects of this share.
_GATE, _LEAST_SHARE = 0.02, 0.01
# In standard errors of the fall in the held-out error.
_LEAD, _LEAD_AMONG_GROUPS = 2.0, 1.5
# A remedy may add this many columns, or fewer where rows × columns² would pass the next.
_MOST_ADDED, _MOST_WORK = 300, 5e10
_EVIDENCE_IN_DRIFT = 10


@dataclass(frozen=True)
class Missed:
    draft: Draft | None  # None if nothing that was tried follows it
    suspects: Sequence[Suspect]  # those that the draft follows
    bend: Bend | None  # along the fitted values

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
    suspects = lineup.suspects(residuals, plain.df, surfaces_of(found.spec, features))
    is_significant = any(one.p_value < _GATE for one in suspects)
    has_cause = bend or (is_significant and sum(one.share for one in suspects) >= _LEAST_SHARE)
    if has_cause and (draft := start()):
        mending = Mending(draft, lineup, _room(found))
        mending.search(suspects)
        if mending.draft is not draft and _is_clear(mending.draft):
            return Missed(mending.draft, mending.kept, bend)
    return Missed(None, (), bend) if bend else None


def _room(found: Estimate) -> int:
    n, width = found.summary.n, found.summary.n_columns
    room = min(_MOST_ADDED, max(60, math.isqrt(int(_MOST_WORK / n))), MAX_COEFFICIENTS - width)
    # Past the limit already, it was streamed.
    spare = MAX_DESIGN_CELLS // n - len(found.spec.dense_recipes)
    return room if spare < 0 else min(room, spare)


def _is_clear(draft: Draft) -> bool:
    stand_in, rows = draft.stand_in, draft.stand_in.rows
    assert stand_in.model is not None
    before, after = (draft.scorer.losses(one)[rows.scored] for one in (stand_in.model, draft.trial))
    if not draft.scorer.error(after) <= (1 - LEAST_GAIN) * draft.scorer.error(before):
        return False
    # A wild row must neither make the case nor spoil it.
    falls = before - after
    reach = np.sort(np.abs(falls))[-min(len(falls), 2 + len(falls) // 200)]
    ahead = lead(rows, np.clip(falls, -reach, reach), np.zeros(len(falls)))
    return ahead >= (_LEAD if rows.groups is None else _LEAD_AMONG_GROUPS)


def may_be_drift(plain: SampleFit, draft: Draft) -> bool:
    """Whether errors that run in streaks could have given this gain. Random folds cannot tell,
    since a held-out row's neighbours are fitted."""
    model, trial = draft.stand_in.model, draft.trial
    assert model is not None
    moved = plain.roots * (trial.predictions - model.predictions)
    drift = plain.serial_correlation(plain.residual) * plain.serial_correlation(moved)
    inflation = max(1.0, (1 + drift) / (1 - drift))
    evidence = 2 * len(moved) * math.log(model.rmse / (trial.rmse or 1e-300)) / inflation
    return evidence < _EVIDENCE_IN_DRIFT + (trial.width - model.width) * (1 - 1 / inflation)
