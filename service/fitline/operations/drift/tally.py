"""What is found of each feature, and the rules by which a change of one counts."""

import math
from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np

from fitline.contract.drift import DriftFinding
from fitline.design.frame import Frame
from fitline.engine.inference.means import Relations
from fitline.engine.linalg import Mask
from fitline.engine.two_samples import Gap, excess
from fitline.operations.drift.findings import (
    CHANCE,
    LEAST_PSI,
    LEAST_SHARE,
)
from fitline.operations.drift.training import Training


@dataclass
class Judged:
    gap: Gap | None = None  # None if its distribution could not be compared
    is_time: bool = False
    training_mean: float = math.nan
    mean: float = math.nan
    findings: list[DriftFinding] = field(default_factory=list)


class Tally:
    def __init__(
        self, training: Training, frame: Frame, related: Relations, moving: Set[str]
    ) -> None:
        """`moving` names the features that moved the predictions by enough to matter."""
        self.training, self.spec, self.moving = training, training.spec, moving
        self.frame, self.related = frame, related.take(frame.rows)
        self.judged = {name: Judged() for name in self.spec.features}
        self.chance = CHANCE["distribution"] / max(len(self.judged), 1)
        self.rare_chance = CHANCE["rare_values"] / (3 * max(len(self.judged), 1))
        # The rows that a fit would have used, which are the ones to compare with its own.
        self.usable = np.ones(len(frame), dtype=bool)

    def note(self, columns: tuple[str, ...], found: DriftFinding) -> None:
        for name in columns:
            self.judged[name].findings.append(found)

    def is_excess(
        self, expected: float, n: float, rows: Mask, related: Relations
    ) -> tuple[bool, float]:
        """Whether so many such rows are both beyond chance and enough to matter; and the chance."""
        now = float(rows.mean())
        chance = float(excess(expected, now, self.training.sizes(n, rows.astype(float), related)))
        is_large = now - expected >= LEAST_SHARE and (
            now >= 1.5 * expected or now >= expected + 0.1
        )
        return is_large and chance < self.rare_chance, chance

    def counts(self, gap: Gap | None, columns: tuple[str, ...]) -> bool:
        if gap is None or not gap.p_value < self.chance:
            return False
        return gap.psi >= LEAST_PSI or not self.moving.isdisjoint(columns)

    def keep(self, columns: tuple[str, ...], gap: Gap) -> None:
        """A feature that is judged in several ways shows its surest change."""
        for judged in map(self.judged.__getitem__, columns):
            judged.gap = (
                gap if judged.gap is None or gap.p_value < judged.gap.p_value else judged.gap
            )
