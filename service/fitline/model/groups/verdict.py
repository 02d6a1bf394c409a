"""What each group's model can be trusted for, and what that says of them all."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy import special

from fitline.contract.verdict import Verdict, VerdictCounts
from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.diagnostics.sample_fit import FALSE_ALARM_RATE
from fitline.engine.groups.checks import FAULTS, FOUND, UNCHECKED
from fitline.engine.groups.residuals import MOST_PAIRS
from fitline.engine.linalg import Indices, Mask, Vector
from fitline.fitting.findings import CHECKS
from fitline.fitting.findings.check import Doubt, Grade, Use
from fitline.fitting.groups.evidence import probes_of
from fitline.fitting.groups.state import Groups
from fitline.fitting.state import Fitted
from fitline.model import verdict as single
from fitline.model.objections import MANY_ROWS
from fitline.model.verdict import RATING_OF, Ruling, ruling_from
from fitline.wording import count

USES: tuple[Use, ...] = get_args(Use)
GRADES = list(RATING_OF)
_LEAST_HELD_OUT, _MOST_REASONS = 10, 3
# A fault in this share of the groups is more than chance, however few they are.
_NO_ACCIDENT = 0.1
# With this share of the groups or rows not to be trusted, the whole is not.
_GRAVE_SHARE = 0.25


@dataclass(frozen=True)
class _Condition:
    holds: Mask  # for each group
    doubts: tuple[Doubt, ...]
    fault: str | None = None


class Verdicts:
    """Of the chosen groups. Nothing is sound in a group unless it was checked in that group."""

    def __init__(self, model: Fitted, groups: Groups, chosen: Indices) -> None:
        self._groups, self._chosen = groups, chosen
        with np.errstate(all="ignore"):
            self._conditions = [
                one for one in _conditions(model, groups, chosen) if one.holds.any()
            ]

    def ruling(self, place: int) -> Ruling:
        return ruling_from([d for one in self._conditions if one.holds[place] for d in one.doubts])

    def grades(self, ignored: frozenset[str] = frozenset()) -> Indices:
        """For each use and group, a position in `GRADES`."""
        grades = np.zeros((len(USES), len(self._chosen)), dtype=np.int8)
        for one in self._conditions:
            for use, grade, _ in () if one.fault in ignored else one.doubts:
                row = grades[USES.index(use)]
                np.maximum(row, one.holds * np.int8(GRADES.index(grade)), out=row)
        return grades.astype(np.intp)

    def counts(self) -> VerdictCounts:
        tallies = (np.bincount(row, minlength=len(GRADES)).tolist() for row in self.grades())
        counted = (dict(zip(RATING_OF.values(), tally, strict=True)) for tally in tallies)
        return VerdictCounts(**dict(zip(Verdict.model_fields, counted, strict=True)))

    def overall(self) -> Ruling:
        """Sound only if every group is, but for the false alarms that so many checks must raise."""
        flukes = frozenset(FAULTS) - set(findings(self._groups))
        doubts: list[Doubt] = []
        for use, grades in zip(USES, self.grades(flukes), strict=True):
            said = self._reasons(use, grades, flukes)
            ranked = sorted(said, key=lambda key: (-GRADES.index(key[0]), -said[key].sum()))
            for grade, why in ranked[:_MOST_REASONS]:
                holds = said[grade, why]
                where = (
                    "every group" if holds.all() else f"{holds.sum():,} of {len(holds):,} groups"
                )
                doubts.append((use, grade, f"In {where}: {why[0].lower()}{why[1:]}"))
            if not ranked or ranked[0][0] == "sound":
                doubts.insert(
                    0, (use, "sound", "The groups' own checks found no fault beyond chance.")
                )
            if use in ("coefficients", "p-values"):
                doubts.append((use, "sound", "This is of the groups, and not of the pooled table."))
        return ruling_from(doubts)

    def _reasons(
        self, use: Use, grades: Indices, flukes: frozenset[str]
    ) -> dict[tuple[Grade, str], Mask]:
        """Each with the grade that it gives the whole, and the groups that it holds in."""
        n, unsound = self._groups.training.n[self._chosen], grades == GRADES.index("unsound")
        is_grave = max(unsound.mean(), n[unsound].sum() / n.sum()) >= _GRAVE_SHARE
        given, said = grades != GRADES.index("absent"), dict[tuple[Grade, str], Mask]()
        for one in self._conditions:
            for _, grade, why in (doubt for doubt in one.doubts if doubt[0] == use):
                if (holds := one.holds & (given | (grade == "absent"))).any():
                    if one.fault in flukes:
                        grade, why = "sound", "A check failed, no more often than by chance."
                    elif grade == "absent" and given.any():
                        grade = "sound"
                    elif grade == "unsound" and not is_grave:
                        grade = "care"
                    said[grade, why] = holds | said.get((grade, why), False)
        return said


def overall(model: Fitted, groups: Groups) -> Ruling:
    return Verdicts(model, groups, np.arange(len(groups))).overall()


def findings(groups: Groups) -> dict[str, Mask]:
    """The faults that are in more groups, or plainer in one, than false alarms would be."""
    real, outcomes = {}, groups.outcomes
    for code, state, p_value in zip(FAULTS, outcomes.state.T, outcomes.p_value.T, strict=True):
        found, checked = state == FOUND, int(np.count_nonzero(state))
        if not (hits := int(found.sum())):
            continue
        # In small groups the tests raise up to twice their stated share of false alarms.
        often = special.bdtrc(hits - 1, checked, 2 * FALSE_ALARM_RATE) < FALSE_ALARM_RATE
        plain = p_value[found].min() * checked < FALSE_ALARM_RATE / len(FAULTS)
        if often or plain or hits >= _NO_ACCIDENT * checked:
            real[code] = found
    return real


def f_test(groups: Groups, chosen: Indices, intercept: bool) -> tuple[Vector, Vector]:
    """That every slope of a least squares fit is zero. Not finite where there is no test."""
    rss, tss = groups.training.rss[chosen], groups.training.tss[chosen]
    slopes, df = groups.lines.parameters[chosen] - intercept, groups.lines.df[chosen]
    f = np.maximum(tss - rss, 0.0) / slopes / (rss / df)
    f = np.where((groups.lines.cause[chosen] == 0) & (slopes > 0) & (rss > 0), f, np.nan)
    return f, np.asarray(special.fdtrc(slopes, df, f), dtype=np.float64)


def _all(grade: Grade, why: str) -> tuple[Doubt, ...]:
    return tuple((use, grade, why) for use in USES)


def _conditions(model: Fitted, groups: Groups, chosen: Indices) -> Iterator[_Condition]:
    cause, df = groups.lines.cause[chosen], groups.lines.df[chosen]
    own, everyone = cause == 0, np.ones(len(chosen), dtype=bool)
    states: Mapping[str, Vector] = dict(zip(FAULTS, groups.outcomes.state[chosen].T, strict=True))
    absent: Doubt = ("p-values", "absent", "Borrowed coefficients have no tests.")
    why = "They rest in part on what was borrowed from the other groups."
    yield _Condition(~own, (*_all("care", why)[:3], absent))
    for code, state in states.items():
        yield _Condition(state == FOUND, CHECKS[code].doubts, code)
    yield _Condition(
        (states["non_normal_residuals"] == FOUND) & (df < MANY_ROWS),
        (("p-values", "care", "With so few rows, they too need normal errors."),),
        "non_normal_residuals",
    )
    exact = own & (groups.lines.variance[chosen] == 0)
    no_test: Doubt = ("p-values", "absent", "An exact fit leaves no errors to test against.")
    yield _Condition(exact, (*single.BY_WARNING["exact_fit"], no_test))

    unchecked = own & ~exact & (states["nonlinearity"] == UNCHECKED)
    opening = "The errors were not searched for patterns, since"
    few = _all("unchecked", f"{opening} that takes {count(MIN_DF, 'row')} beyond the coefficients.")
    yield _Condition(unchecked & (df < MIN_DF), few)
    yield _Condition(
        unchecked & (df >= MIN_DF), _all("unchecked", f"{opening} rows were appended.")
    )
    untimed = own & ~exact & ~unchecked & (states["autocorrelation"] == UNCHECKED)
    yield _Condition(untimed, tuple(single.BY_WARNING["repeated_times"]))

    tested = own & ~exact & ~unchecked
    if not probes_of(model.design).has_all_pairs:
        why = (
            f"Only {MOST_PAIRS} of the products of two terms were tried. Fit a group alone for all."
        )
        yield _Condition(tested, _all("unchecked", why))
    why = "Another column may cluster the rows, and that was not checked."
    yield _Condition(
        tested & (states["clustered_errors"] == UNCHECKED), (("p-values", "unchecked", why),)
    )

    codes = {one.code for one in model.caveats}
    for code in codes & {"possible_missing_code", "no_classical_inference"}:
        yield _Condition(everyone, tuple(single.BY_WARNING[code]))
    if groups.aliased_within:
        yield _Condition(own, tuple(single.BY_WARNING["aliased_terms"]))
    if model.shrinkage:
        yield _Condition(everyone, (("p-values", "absent", "`ridge` has no standard errors."),))
    if not groups.has_sums:
        lost: Doubt = ("p-values", "absent", "The export left out the sums that they need.")
        rough: Doubt = ("prediction intervals", "care", "Without the sums, their width is rough.")
        yield _Condition(everyone, (lost, rough))
    yield from _from_accuracy(model, groups, chosen, own & ~exact)


def _from_accuracy(
    model: Fitted, groups: Groups, chosen: Indices, judged: Mask
) -> Iterator[_Condition]:
    """A model can meet every assumption and still predict nothing."""
    training, measured = groups.training.take(chosen), np.zeros(len(chosen), dtype=bool)
    if errors := groups.test or groups.cv:
        held = errors.take(chosen)
        enough = held.n >= _LEAST_HELD_OUT
        grade: Grade = "care" if model.design.offsets else "unsound"
        why = "On held-out rows they do no better than the group's mean."
        idle = enough & (held.rss >= held.tss) & (held.tss > 0) & bool(model.design.terms)
        yield _Condition(idle, (("predictions", grade, why),))
        measured = enough & (model.equation.scale == "model")
        worse = held.rss / held.n > single.OVERFIT**2 * training.rss / training.n
        why = f"They err over {single.OVERFIT} times as much on new rows as in training."
        yield _Condition(judged & measured & worse, (("predictions", "care", why),))
    weak = f_test(groups, chosen, model.design.intercept)[1] > 1 - model.statistics.level
    chance: tuple[Doubt, ...] = (
        ("predictions", "care", "The terms explain no more than chance might."),
        ("coefficients", "care", "Taken together, the slopes cannot be told from zero."),
    )
    yield _Condition(weak, chance)
    crowded = training.n < single.ROWS_A_COEFFICIENT * groups.lines.parameters[chosen]
    why = f"With under {single.ROWS_A_COEFFICIENT} rows a coefficient, the fit flatters itself."
    yield _Condition(judged & ~measured & crowded, (("predictions", "care", why),))
