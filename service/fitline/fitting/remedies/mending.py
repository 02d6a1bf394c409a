"""A short search for what a model misses. It tries the few leading suspects, and no others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fitline.engine.search.bars import Action, clears
from fitline.engine.search.suspects import Lineup, Suspect
from fitline.fitting.remedies.draft import Change, Draft

# The share of the held-out error that makes a finding, and that makes one more term worth reading.
LEAST_GAIN, _LEAST_STEP = 0.01, 0.003
_MOST_TRIALS, _PATIENCE, _MOST_CURVES = 6, 3, 6
# A log is taken before any curve if it gains this much, and is otherwise tried again last.
_FAR_AHEAD = 0.05
# A screen credits a curve with most of a jump, and a pair with its features' curves.
_PREFERENCE = {"jump": 1.4, "curve": 1.0, "pair": 0.7}
# A curve with fewer degrees of freedom than this is as good as straight.
_STRAIGHT = 1.5


@dataclass
class Mending:
    draft: Draft
    lineup: Lineup
    room: int  # for more columns
    kept: list[Suspect] = field(default_factory=list)
    _failed: set[tuple[Any, ...]] = field(default_factory=set)
    _is_bent: bool = False

    def search(self, suspects: list[Suspect]) -> None:
        may_log = self.draft.may_log
        if self._logs([one for one in suspects if one.kind == "curve"], may_log):
            suspects = self._suspects()
        failures = 0
        for _ in range(_MOST_TRIALS):
            if failures == _PATIENCE or not (step := next(self._steps(suspects), None)):
                break
            if self._try(step):
                suspects = self._suspects()
            else:
                failures += 1
        if may_log and not self.draft.trial.target.logged:
            self._keep("log", self.draft.with_logged_target(), LEAST_GAIN)

    def _logs(self, curves: Sequence[Suspect], may_log: bool) -> bool:
        """Of the skewed features that bend, of the target, or of both."""
        options: list[tuple[Action, Draft, float]] = []
        if logs := self.draft.with_logs([one.features[0] for one in curves]):
            options.append(("transform", logs, LEAST_GAIN))
        for draft in filter(None, [self.draft, logs] if may_log else []):
            options.append(("log", draft.with_logged_target(), _FAR_AHEAD))
        finite = [option for option in options if math.isfinite(option[1].trial.rmse)]
        if not any(self._keep(*one) for one in sorted(finite, key=lambda o: o[1].trial.rmse)):
            return False
        self.kept += [one for one in curves if one.features[0] in self.draft.logs.values()]
        return True

    def _suspects(self) -> list[Suspect]:
        draft, trial = self.draft, self.draft.trial
        df = trial.design.rows.n - (trial.width + trial.is_free.sum()) / 2
        plain = {piece: [draft.logs.get(f, f) for f in piece.features] for piece in draft.pieces}
        surfaces = [tuple(sides) for p, sides in plain.items() if p.is_smooth and len(sides) == 2]
        return self.lineup.suspects(trial.residuals, float(df), surfaces)

    def _steps(self, suspects: list[Suspect]) -> Iterator[list[tuple[Suspect, Change]]]:
        """The strongest first. A curve brings the other curves with it, to save trials."""
        untried = [one for one in suspects if self._key(one) not in self._failed]
        untried.sort(key=lambda one: -one.share * _PREFERENCE[one.kind])
        for first in untried:
            together = [one for one in untried if one.kind == "curve"][:_MOST_CURVES]
            step, room = [], self.room
            for suspect in together if first.kind == "curve" else [first]:
                if (change := self._change(suspect)) and change.width <= room:
                    step.append((suspect, change))
                    room -= change.width
            if any(suspect is first for suspect, _ in step):
                yield step

    def _key(self, suspect: Suspect) -> tuple[Any, ...]:
        return suspect.kind, frozenset(suspect.features), suspect.level

    def _change(self, suspect: Suspect) -> Change | None:
        draft = self.draft
        features = tuple(map(draft.current, suspect.features))
        if suspect.kind == "curve":
            return draft.curve(features[0], suspect.bins)
        if suspect.kind == "pair":
            return draft.pair(features, suspect.is_straight)
        number = suspect.features[0]
        if number.n_values <= 4 or (cut := self.lineup.cut(suspect, draft.trial.residuals)) is None:
            return None
        return draft.jump((number, *features[1:]), cut, suspect.level)

    def _try(self, step: list[tuple[Suspect, Change]]) -> bool:
        draft = self.draft.changed(sum((change for _, change in step), Change()))
        kind, tried = step[0][0].kind, [suspect for suspect, _ in step]
        if kind == "curve" and len(step) > 1:
            step, draft = self._without_straight(step, draft)
        is_kept = bool(step) and self._keep(kind, draft, _LEAST_STEP)
        kept = [suspect for suspect, _ in step] if is_kept else []
        self._failed |= {self._key(one) for one in tried if one not in kept}
        self.kept += kept
        self.room -= sum(change.width for _, change in step) * is_kept
        return is_kept

    def _without_straight(
        self, step: list[tuple[Suspect, Change]], draft: Draft
    ) -> tuple[list[tuple[Suspect, Change]], Draft]:
        """Features that go together all seem to bend where one of them does."""
        if not draft.smooths:
            return step, draft
        worth, bent, undoing = draft.trial.worth, [], Change()
        for suspect, change in step:
            if all(piece.term and worth[piece.term].edf >= _STRAIGHT for piece in change.added):
                bent.append((suspect, change))
            else:
                undoing += Change(change.removed, change.added)
        return bent, draft.changed(undoing) if bent and undoing.removed else draft

    def _keep(self, action: Action, draft: Draft, least_gain: float) -> bool:
        model, trial = self.draft.trial, draft.trial
        if not draft.stand_in.can_fit(trial) or not trial.rmse < model.rmse * (1 - least_gain):
            return False
        if not clears(action, model, trial, len(draft.sources), self._is_bent):
            return False
        self.draft, self._is_bent = draft, True
        return True
