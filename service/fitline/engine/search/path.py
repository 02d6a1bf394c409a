"""One model as the search grows it: the changes that it tries, and those that it kept."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np

from fitline.engine.families.family import Family
from fitline.engine.search.bars import BARS, SIMPLER, Action, clears, lead
from fitline.engine.search.design import Rows
from fitline.engine.search.likelihood import FamilyTrial, Likelihood
from fitline.engine.search.screening import Screen
from fitline.engine.search.terms import Feature, Term
from fitline.engine.search.trial import Trial

K = TypeVar("K")
_ROUNDS = 2
_MOST_PAIRS, _MOST_JUMPS = 8, 4
_RETRY = 0.95
_MANY_TERMS = 30
_WIDEST_PAIR = 300
# The knots of a curve or of each side of a pair, and the finer ones that are tried next.
_CURVE_KNOTS, _PAIR_KNOTS = 20, 6
_FINER = {1: (40, 80), 2: (10, 16, 24)}
# A term with fewer penalised degrees of freedom than this has been shrunk away.
_NIL = 0.2
# An error below this share of the target's range is rounding, and no change can be judged.
_EXACT = 1e-7
# A gamma's fit takes about ten passes to a log's one, so it is tried up to these rows × columns².
_MOST_GAMMA_WORK = 2e8


@dataclass(frozen=True)
class Allowed:
    log: bool  # of the target
    ridge: bool
    columns: int  # beyond the plain model's
    n_rows: int  # of the whole table
    family: Family | None = None  # to try


@dataclass(frozen=True)
class Step:
    action: Action
    rmse: float
    added: tuple[Term, ...] = ()
    removed: tuple[Term, ...] = ()


@dataclass
class Path:
    model: Trial
    steps: list[Step]
    _screen: Screen
    allowed: Allowed
    plain_width: int
    tick: Callable[[], None]
    # Changes that failed, each with the error of the model that it was tried on.
    failed: dict[tuple[Term, ...], float] = field(default_factory=dict)

    @property
    def is_bent(self) -> bool:
        return any(step.action not in SIMPLER for step in self.steps)

    @property
    def is_exact(self) -> bool:
        return bool(self.model.losses.mean() < _EXACT**2 * self.model.design.rows.weights.mean())

    @property
    def screen(self) -> Screen:
        return self._screen.on(self.model.design.rows) if self.model.family else self._screen

    @property
    def room(self) -> int:
        return self.plain_width + self.allowed.columns - self.model.width

    @property
    def mains(self) -> dict[Feature, Term]:
        alone = (t for t in self.model.terms if t.kind != "jump" and len(t.features) == 1)
        return {term.features[0]: term for term in alone}

    def calendars(self) -> None:
        for part in [part for feature in self.mains for part in feature.parts]:
            self._try("calendar", [Term("plain", (part,))])

    def shrinkage(self) -> None:
        # Among many columns some nearly repeat others, in rows too few for the folds to show.
        if len(self.mains) >= _MANY_TERMS:
            self._ridge()
        if wide := self._wide():
            self._try("shrink", list(wide.values()), list(wide))
        self._ridge()

    def shrink_separating_levels(self, unshrunk: Trial, likelihood: Likelihood) -> None:
        """In place of the plain model's ridge, which would cost the other terms their tests."""
        if not (wide := self._wide()):
            return
        added, removed = tuple(wide.values()), tuple(wide)
        trial = FamilyTrial.like(unshrunk.changed(removed, added), likelihood, by_deviance=True)
        if not trial.is_separated and (trial.rmse < self.model.rmse or not self.allowed.ridge):
            self.model = trial
            self.steps.append(Step("shrink", trial.rmse, added, removed))

    def _wide(self) -> dict[Term, Term]:
        """The categories that are worth shrinking, each with its shrunk form."""
        plain = (t for f, t in self.mains.items() if f.n_levels > 4 and not f.bends)
        return {term: Term("smooth", term.features) for term in plain if term.kind == "plain"}

    def caps(self) -> None:
        """Of all the columns that have far values at once, since few rows speak for each."""
        far = {term: f.capped for f, term in self.mains.items() if f.capped}
        if far:
            self._try("cap", [Term("plain", (capped,)) for capped in far.values()], list(far))

    def transforms(self) -> None:
        """Logs of the skewed columns: of all at once, or else of each."""
        skewed = {
            term: Term("plain", (feature.logged,))
            for feature, term in self.mains.items()
            if feature.logged and term.kind == "plain"
        }
        if len(skewed) < 2 or not self._try("transform", list(skewed.values()), list(skewed)):
            for term in list(skewed)[:12]:
                self._try("transform", [skewed[term]], [term])

    def logged(self) -> Self | None:
        fork = replace(self, steps=[*self.steps], failed={})
        return fork if self.allowed.log and fork._keep("log", self.model.logged()) else None

    def as_counts(self, rows: Rows) -> Self | None:
        if (family := self.allowed.family) is None or family.has_dispersion:
            return None
        trial = under(self.model, Likelihood(family, rows), by_deviance=False)
        if not math.isfinite(trial.rmse) or (trial.log_ridge and not self.allowed.ridge):
            return None
        return self.with_step("family", trial)

    def as_amounts(self, rows: Rows) -> Self | None:
        """A gamma has a log's terms, so it needs no search of its own."""
        family, model = self.allowed.family, self.model
        is_quick = self.allowed.n_rows * model.width**2 <= _MOST_GAMMA_WORK
        if not (family and family.has_dispersion and is_quick) or self.is_exact:
            return None
        trial = FamilyTrial.like(model, Likelihood(family, rows), by_deviance=False)
        is_shown = model.target.logged or clears("family", model, trial, 1, self.is_bent)
        return self.with_step("family", trial) if is_shown else None

    def with_step(self, action: Action, trial: Trial) -> Self:
        return replace(self, model=trial, steps=[*self.steps, Step(action, trial.rmse)], failed={})

    def curves(self) -> int:
        mains = self.mains
        straight = [
            f for f, t in mains.items() if t.kind == "plain" and not f.n_levels and f.n_values > 2
        ]
        scores = self.screen.curves(straight, self.model.residuals)
        # Where columns are scarce, every feature that clearly bends gets its share.
        spare = self.room - _PAIR_KNOTS**2 * (not any(term.is_pair for term in self.model.terms))
        share = 1 + spare // max(1, sum(score > 3 for score in scores.values()))
        knots = min(_CURVE_KNOTS, max(5, min(share, self.model.design.rows.n // 10)))

        def bend(feature: Feature) -> bool:
            curve = Term("smooth", (feature,), knots)
            return curve.width - 2 <= self.room and self._try("curve", [curve], [mains[feature]])

        return self._best_first(scores, bend, least=0.0, patience=4)

    def pairs(self) -> int:
        def count() -> int:
            return sum(term.is_pair for term in self.model.terms)

        def join(term: Term) -> bool:
            # A calendar may matter only in a pair, which then needs its main effect.
            mains = [Term("plain", (one,)) for one in term.features if one not in self.mains]
            if count() == _MOST_PAIRS or term.width > self.room:
                return False
            if not self._try("pair", [term, *mains]):
                return False
            gain = 1 - self.steps[-1].rmse / self.steps[-2].rmse
            if gain > 0.02:
                self._refine(term)
            if gain > 0.15:  # Curves that the noise hid now show, and read better than pairs.
                self.curves()
            return True

        if count() == _MOST_PAIRS:
            return 0
        leading = self._leading(20)
        leading = list(dict.fromkeys([*leading, *(part for f in leading for part in f.parts)]))
        known = {frozenset(term.features) for term in self.model.terms if term.is_pair}
        scores = {
            term: score
            for pair, score in self.screen.pairs(leading, self.model.residuals).items()
            if frozenset(pair) not in known
            and (term := _pair(pair)).width <= min(_WIDEST_PAIR, self.room)
        }
        return self._best_first(scores, join, least=1.0, patience=4)

    def jumps(self, *, in_groups: bool) -> int:
        leading = self._leading(10)
        numbers = [one for one in leading if not one.n_levels and one.n_values > 4]
        residuals = self.model.residuals
        if self.model.family:  # Pearson's, whose spread is even.
            residuals = residuals * np.sqrt(self.model.design.rows.weights)
        scores = self.screen.jumps(numbers, leading if in_groups else [], residuals)
        scores = {term: score for term, score in scores.items() if term not in self.model.terms}

        def cut(term: Term) -> bool:
            count = sum(one.kind == "jump" for one in self.model.terms)
            return count < _MOST_JUMPS and self._try("jump", [term])

        return self._best_first(scores, cut, least=3.0, patience=2)

    def combine(self) -> None:
        # A pair could hide a plain jump, but a jump in a group could pass for a pair.
        self.jumps(in_groups=False)
        self.pairs()

    def finish(self) -> None:
        for _ in range(_ROUNDS):
            if self.is_exact or not self.jumps(in_groups=True) + self.curves() + self.pairs():
                break
        # Only now, since a curve with many knots would hide a jump.
        for term, (edf, _) in self.model.worth.items():
            if term.knots and not term.is_pair and edf > 0.6 * term.knots:
                self._refine(term)
        self._ridge()
        if self.plain_width < self.model.design.rows.n:
            weak, judged = self._pruned()
            if weak and judged.rmse < self.model.rmse:
                self._try("drop", [], weak)

    def _pruned(self) -> tuple[list[Term], Trial]:
        model = self.model
        paired = {one for term in model.terms if term.is_pair for one in term.features}
        droppable = [
            term
            for term in model.terms
            if term.is_pair or not any(one.required or one in paired for one in term.features)
        ]
        bars = {1.0, max(1.0, 2 * math.log(len(model.terms) or 1))}
        return min((model.pruned(droppable, bar) for bar in sorted(bars)), key=lambda p: p[1].rmse)

    def _ridge(self) -> None:
        """Unless it is better to drop the weak terms, which must wait for their turn at a curve."""
        # Each free column costs about 1/2n of the error, which is the most that shrinking saves.
        most = self.model.is_free.sum() / (2 * self.model.design.rows.n)
        if self.allowed.ridge and self.model.log_ridge is None and most > BARS["ridge"].gain:
            shrunk = self.model.with_ridge()
            if shrunk.rmse < self.model.rmse:
                pruned = self._pruned()[1]
                if lead(shrunk.design.rows, shrunk.losses, pruned.losses) < 2:
                    self._keep("ridge", shrunk)

    def _leading(self, most: int) -> list[Feature]:
        mains = self.mains
        if len(mains) <= most:
            return list(mains)
        worth = self.model.worth
        return sorted(mains, key=lambda feature: -worth[mains[feature]].wald)[:most]

    def _best_first(
        self, scores: Mapping[K, float], attempt: Callable[[K], bool], least: float, patience: int
    ) -> int:
        """Until `patience` of the attempts have failed. Gives how many were kept."""
        failed = kept = 0
        for key in sorted(scores, key=lambda key: -scores[key]):
            if scores[key] < least or failed == patience:
                break
            if attempt(key):
                kept += 1
            else:
                failed += 1
        if kept:
            self._settle()
        return kept

    def _refine(self, term: Term) -> None:
        most = min(_WIDEST_PAIR, self.model.design.rows.n / 3, term.width + self.room)
        for knots in _FINER[len(term.features)]:
            finer = replace(term, knots=knots)
            if finer.width < 1.3 * term.width:
                continue
            if finer.width > most or not self._try("refine", [finer], [term]):
                break
            term = finer

    def _try(self, action: Action, added: Sequence[Term], removed: Sequence[Term] = ()) -> bool:
        """A change that failed is tried again only once the model is much better."""
        change = (*added, *removed)
        if self.model.rmse > _RETRY * self.failed.get(change, math.inf):
            return False
        if self._keep(action, self.model.changed(removed, added), added, removed):
            return True
        if self.is_bent:  # Otherwise it may have failed only the first change's higher bar.
            self.failed[change] = self.model.rmse
        return False

    def _keep(
        self, action: Action, trial: Trial, added: Sequence[Term] = (), removed: Sequence[Term] = ()
    ) -> bool:
        def passes(one: Trial) -> bool:
            return clears(action, self.model, one, len(self.mains), self.is_bent)

        self.tick()
        is_rough = isinstance(trial, FamilyTrial) and trial.is_rough
        if self.is_exact or not (is_rough or passes(trial)):
            return False
        if _is_separated(trial := trial.settled()) or not passes(trial):
            return False
        self.model = trial
        self.steps.append(Step(action, trial.rmse, tuple(added), tuple(removed)))
        return True

    def _settle(self) -> None:
        """Tunes all the strengths together, and takes out what the last change made needless."""
        if not self.model.log_strengths.size:
            return
        tuned, last = self.model.retuned(), self.steps[-1]
        worth = {t: edf for t, (edf, _) in tuned.worth.items() if t not in last.added}
        line = 1 if tuned.log_ridge is None else 0.8
        pairs = [term for term, edf in worth.items() if term.is_pair and edf < _NIL]
        curves = [t for t, edf in worth.items() if t.knots and not t.is_pair and edf < line + _NIL]
        if pairs or curves:
            tuned = tuned.changed([*pairs, *curves], [Term("plain", t.features) for t in curves])
        if (tuned := tuned.settled()).rmse < self.steps[-2].rmse and not _is_separated(tuned):
            self.model = tuned
            self.steps[-1] = replace(
                last, rmse=tuned.rmse, removed=(*last.removed, *pairs, *curves)
            )


def _pair(features: tuple[Feature, Feature]) -> Term:
    """A calendar gets enough knots for each weekday or month to have its own."""
    is_calendar = any(one.numbers is not None for one in features)
    return Term("smooth", features, 12 if is_calendar else _PAIR_KNOTS)


def under(trial: Trial, likelihood: Likelihood, *, by_deviance: bool) -> FamilyTrial:
    """With a ridge, if it has no optimum otherwise."""
    found = FamilyTrial.like(trial, likelihood, by_deviance=by_deviance)
    if found.is_separated:
        return FamilyTrial.like(trial.with_ridge(), likelihood, by_deviance=by_deviance)
    return found


def _is_separated(trial: Trial) -> bool:
    return isinstance(trial, FamilyTrial) and trial.is_separated
