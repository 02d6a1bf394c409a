"""A short search for what a model misses. It tries the few leading suspects, and no others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fitline.engine.search.bars import Action, clears, steady_lead
from fitline.engine.search.suspects import Lineup, Suspect
from fitline.fitting.remedies.draft import Change, Draft
from fitline.fitting.spelling import roundest

# The share of the held-out error that makes a finding, and that makes one more term worth reading.
LEAST_GAIN, _LEAST_STEP = 0.01, 0.003
# Until a change is kept, only a suspect that chance gives this rarely is tried.
GATE, _LATER_GATE = 0.02, 0.5
_MOST_TRIALS, _PATIENCE, _MOST_CURVES = 7, 2, 5
# Once it has a finding, a search ends when its trials have had this many cells, each counted with
# the next for its overheads. The mended model's own fit then goes on from there.
_MOST_CELLS, _OVERHEAD = 1_000_000, 150_000
# A log is taken before any curve if it gains this much, and is otherwise tried again last.
_FAR_AHEAD = 0.1
# A screen credits a curve with most of a jump, and a pair with its features' curves.
_PREFERENCE = {"jump": 1.4, "curve": 1.0, "pair": 0.7}
# A curve with fewer degrees of freedom than this is as good as straight.
_STRAIGHT = 1.5
# In standard errors of the fall in the held-out error: of a step, and of them all.
_LEAD_OF_A_CURVE, _LEAD_OF_A_STEP, _LEAD = 1.0, 1.5, 2.0
_LARGE_GAIN = 0.05


@dataclass
class Mending:
    draft: Draft
    lineup: Lineup
    room: int  # for more columns
    kept: list[Suspect] = field(default_factory=list)
    _luck: float = 0.0  # what chance gives the best of so many, in n·log of the squared error
    _failed: set[tuple[Any, ...]] = field(default_factory=set)
    _is_bent: bool = False
    _most_curves: int = _MOST_CURVES

    def search(self, suspects: list[Suspect]) -> None:
        if self._intercept() or self._logs([s for s in suspects if s.kind == "curve"]):
            suspects = self._suspects()
        failures = cells = 0
        for _ in range(_MOST_TRIALS):
            if not (step := next(self._steps(suspects), None)):
                break
            is_kept, trial = self._try(step, suspects), self.draft.trial
            failures += not is_kept and len(step) == 1
            cells += trial.width * self.lineup.n + _OVERHEAD
            is_spent = failures >= _PATIENCE or cells > _MOST_CELLS
            is_hopeless = failures > _PATIENCE or cells > 4 * _MOST_CELLS
            if is_hopeless or (is_spent and self.is_clear()):
                break
            suspects = self._suspects() if is_kept else suspects
        if self.draft.may_log and not self.draft.trial.target.logged:
            self._log(self.draft.with_logged_target(retune=False), LEAST_GAIN)

    @property
    def optimism(self) -> float:
        """The factor by which choosing and tuning the changes flatters the held-out losses."""
        return math.exp(self._luck / self.draft.stand_in.rows.scored.sum())

    def is_clear(self) -> bool:
        """Whether the changes lower the error that a caller meets, and not by chance."""
        scorer, model, rows = self.draft.scorer, self.draft.stand_in.model, self.draft.stand_in.rows
        if model is None or self.draft.trial is model:
            return False
        before, after = (scorer.losses(one)[rows.scored] for one in (model, self.draft.trial))
        gain = 1 - scorer.error(self.optimism * after) / (scorer.error(before) or math.nan)
        needed = _LEAD if rows.groups is None else _LEAD_OF_A_STEP
        needed = _LEAD_OF_A_CURVE if gain >= _LARGE_GAIN and rows.groups is None else needed
        return gain >= LEAST_GAIN and steady_lead(rows, before, after) >= needed

    def _intercept(self) -> bool:
        """Without one that it needs, a model seems to bend along every feature."""
        return not self.draft.intercept and self._keep(
            "curve", self.draft.with_intercept(), LEAST_GAIN
        )

    def _logs(self, curves: Sequence[Suspect]) -> bool:
        """Of the skewed features that bend, and of the target if that is far ahead already."""
        start = self.draft
        logs = start.with_logs([one.features[0] for one in curves if one.p_value < GATE])
        if logs:
            self._keep("transform", logs, LEAST_GAIN)
        if start.may_log:
            logged = [one.with_logged_target(retune=False) for one in (start, logs) if one]
            best = min(logged, key=lambda one: np.nan_to_num(one.trial.rmse, nan=math.inf))
            self._log(best, _FAR_AHEAD)
        self.kept += [one for one in curves if one.features[0] in self.draft.logs.values()]
        return self.draft is not start

    def _log(self, logged: Draft, least_gain: float) -> None:
        """Strengths take long to tune again, so only a log that is ahead without that gets it."""
        if logged.trial.rmse < (1 - least_gain) * self.draft.trial.rmse:
            self._keep("log", logged.with_logged_target(), least_gain)

    def _suspects(self) -> list[Suspect]:
        draft, trial = self.draft, self.draft.trial
        df = trial.design.rows.n - (trial.width + trial.is_free.sum()) / 2
        smooths = [[draft.logs.get(f, f) for f in p.features] for p in draft.pieces if p.is_smooth]
        return self.lineup.suspects(trial.residuals, float(df), smooths)

    def _steps(self, suspects: list[Suspect]) -> Iterator[list[tuple[Suspect, Change]]]:
        """The strongest first. A curve brings the other curves with it, to save trials."""
        untried = [one for one in suspects if self._key(one) not in self._failed]
        untried.sort(key=lambda one: -one.share * _PREFERENCE[one.kind])
        gate = _LATER_GATE if self._is_bent else GATE
        for first in (one for one in untried if one.p_value < gate):
            together = [one for one in untried if one.kind == "curve"][: self._most_curves]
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
        return draft.jump((number, *features[1:]), roundest(*cut), suspect.level)

    def _try(self, step: list[tuple[Suspect, Change]], suspects: list[Suspect]) -> bool:
        draft = self.draft.changed(sum((change for _, change in step), Change()))
        kind, tried = step[0][0].kind, [suspect for suspect, _ in step]
        # In noisy rows a wave and a jump look alike, until both are tried.
        if kind == "jump" and (rival := self._curve_in_place_of(tried[0], suspects)):
            bent = self.draft.changed(rival[1])
            if bent.trial.rmse < draft.trial.rmse:
                kind, step, draft = "curve", [rival], bent
        if kind == "curve" and len(step) > 1:
            step, draft = self._without_straight(step, draft)
        is_kept = bool(step) and self._keep(kind, draft, _LEAST_STEP)
        kept = [suspect for suspect, _ in step] if is_kept else []
        if len(tried) > 1 and step and not is_kept:  # One curve may have spoilt the others' gain.
            self._most_curves = 1
        else:
            self._failed |= {self._key(one) for one in tried if one not in kept}
        self.kept += kept
        self.room -= sum(change.width for _, change in step) * is_kept
        return is_kept

    def _curve_in_place_of(
        self, jump: Suspect, suspects: list[Suspect]
    ) -> tuple[Suspect, Change] | None:
        for one in suspects:
            is_alike = one.kind == "curve" and one.features == jump.features
            change = self._change(one) if is_alike and self._key(one) not in self._failed else None
            if change and change.width <= self.room:
                return one, change
        return None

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
        # Any term can be placed to fit a few wild rows.
        losses = [one.losses_in_units if action == "log" else one.losses for one in (model, trial)]
        if steady_lead(model.design.rows, *losses) < (
            _LEAD_OF_A_CURVE if action == "curve" else _LEAD_OF_A_STEP
        ):
            return False
        d = len(draft.sources)
        rivals = {"pair": d * (d - 1) / 2, "jump": 10 * d, "log": 1}.get(action, d)
        luck = 2 * math.log(max(1, rivals))
        if losses[0].sum() < losses[1].sum() * math.exp(luck / len(losses[1])):
            return False
        self._luck += luck + 2 * max(0, len(trial.log_strengths) - len(model.log_strengths))
        self.draft, self._is_bent = draft, True
        return True
