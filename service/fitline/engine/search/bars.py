"""What a change must do to the held-out errors for the search to keep it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitline.engine.linalg import Vector
from fitline.engine.search.design import Rows
from fitline.engine.search.likelihood import FamilyTrial
from fitline.engine.search.trial import Trial

Action = Literal[
    "start", "calendar", "shrink", "ridge", "cap", "transform", "log", "family",
    "curve", "pair", "jump", "refine", "drop",
]  # fmt: skip


@dataclass(frozen=True)
class Bar:
    """What a change must do. Evidence is n·log(before / after) of the held-out squared errors,
    which is about a likelihood ratio less twice the degrees of freedom."""

    gain: float  # the share of the RMSE that makes it worth reading
    evidence: float
    # Until something has shown that the plain model is wrong. Chance must rarely pass this, so it
    # is raised by twice the log of the number of such changes that there are to try.
    first_evidence: float


BARS: dict[Action, Bar] = {
    "calendar": Bar(0.001, 2, 7),
    "shrink": Bar(0.001, 1, 1),
    "ridge": Bar(0.002, 2, 2),
    "cap": Bar(0.005, 2, 6),
    "transform": Bar(0.002, 2, 6),
    "log": Bar(0.002, 2, 5),
    "family": Bar(0.002, 2, 5),
    "curve": Bar(0.001, 2, 6),
    "pair": Bar(0.002, 10, 10),
    "jump": Bar(0.004, 18, 18),
    "refine": Bar(0.005, 6, 6),
    "drop": Bar(0.0, 0, 0),
}
SIMPLER = ("start", "shrink", "ridge", "drop")
# In standard errors of the fall in the held-out error.
_LEAD_OF_A_JUMP, _LEAD_AMONG_GROUPS = 2.0, 1.5


def clears(action: Action, model: Trial, trial: Trial, n_features: int, is_bent: bool) -> bool:
    """`is_bent` says that an earlier change has already shown the plain model to be wrong."""
    bar, rows, d = BARS[action], model.design.rows, max(1, n_features)
    if not trial.rmse < model.rmse * (1 - bar.gain):
        return False
    # Once the target is logged, errors in its own units are too heavy-tailed to be evidence.
    in_units = action in ("log", "family")
    before, after = (m.losses_in_units if in_units else m.losses for m in (model, trial))
    rivals = {"transform": d, "curve": d, "jump": d, "pair": d * (d - 1) / 2}.get(action, 1)
    needed = bar.evidence if is_bent else bar.first_evidence + 2 * math.log(max(1, rivals))
    if before.sum() < after.sum() * math.exp(needed / len(after)):
        return False
    if isinstance(model, FamilyTrial) and (before - after).sum() < needed * model.least_variance:
        return False
    # A jump can be placed to fit a few wild rows, and any bend to fit one cluster or period.
    if action == "jump":
        return lead(rows, before, after) >= _LEAD_OF_A_JUMP
    if rows.groups is not None and action not in SIMPLER:
        return lead(rows, before, after) >= _LEAD_AMONG_GROUPS
    return True


def lead(rows: Rows, before: Vector, after: Vector) -> float:
    """The fall in the losses, in standard errors that allow for the rows' groups."""
    falls = before - after
    if rows.groups is not None:
        groups = np.unique(rows.groups[rows.scored], return_inverse=True)[1]
        falls = np.asarray(np.bincount(groups, falls), dtype=np.float64)
    scatter = math.sqrt(len(falls)) * falls.std()
    return float(falls.sum() / scatter) if scatter else math.inf if falls.sum() > 0 else 0.0


def steady_lead(rows: Rows, before: Vector, after: Vector) -> float:
    """The same, with the few largest changes held in: a wild row neither makes nor spoils it."""
    falls = before - after
    reach = np.sort(np.abs(falls))[-min(len(falls), 2 + len(falls) // 200)]
    return lead(rows, np.clip(falls, -reach, reach), np.zeros(len(falls)))
