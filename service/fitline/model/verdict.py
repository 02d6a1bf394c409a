"""What a model can and cannot be trusted for, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fitline.contract.fit import describe_errors
from fitline.contract.verdict import Rating, Verdict, VerdictReasons
from fitline.engine.calibration import Calibration, rows_needed
from fitline.engine.diagnostics.assessment import MIN_DF
from fitline.engine.inference.covariance import FTest
from fitline.fitting.caveats import ENOUGH_CLUSTERS, FROM_A_LATER_RELEASE
from fitline.fitting.findings import CHECKS
from fitline.fitting.findings.check import Doubt, Grade, Use
from fitline.fitting.state import Fault
from fitline.formatting.numbers import number, r_squared
from fitline.model import robust
from fitline.model.accuracy import held_out_error
from fitline.model.objections import MANY_ROWS, from_tests
from fitline.wording import count, listing

if TYPE_CHECKING:
    from fitline.model.model import Model

RATING_OF: dict[Grade, Rating] = {  # each outranks those before it
    "sound": "sound",
    "unchecked": "not_checked",
    "care": "care",
    "unsound": "do_not_trust",
    "absent": "not_given",
}
_SOUND: dict[Use, str] = {
    "predictions": "No bias was found, for rows like those it was fitted on.",
    "prediction intervals": "The errors look even and normal, as the intervals assume.",
    "coefficients": "No overlap or single row distorts them. They show association, not cause.",
    "p-values": "Nothing was found that would mislead them, or the confidence intervals.",
}
# Held-out errors this many times the training errors mean overfitting.
OVERFIT = 1.5
ROWS_A_COEFFICIENT = 5
_LEAST_COVERAGE = 0.88
_FEWEST_EVENTS, _EVENTS_A_COEFFICIENT = 20, 5

_YES_OR_NO = "A single yes or no has none. Its probability has a confidence interval."
_SHOWN_BY_SUMS = (
    "The whole model's verdict has a doubt, such as terms that overlap or explain no more than "
    "chance, which this export cannot show without its sums."
)
_NOT_IN_TIME = "The rows were not checked for errors that run on in time."
BY_WARNING: dict[str, list[Doubt]] = {
    "not_converged": [
        ("predictions", "unsound", "The descent stopped short of the best fit."),
        ("coefficients", "unsound", "They are where the descent stopped, not the optimum."),
    ],
    "loose_tolerance": [
        ("predictions", "care", "The descent was allowed to stop short of the best fit."),
        ("coefficients", "care", "They are only as near the optimum as `tolerance` asked."),
    ],
    "no_residual_df": [
        ("predictions", "unsound", "With a coefficient for every row, any data fit exactly."),
        ("coefficients", "unsound", "No row is left over to test them."),
    ],
    "constant_target": [
        ("predictions", "care", "The target never varied, so they only repeat its one value."),
        ("prediction intervals", "care", "They have no width, since no error was seen."),
        ("coefficients", "care", "There was nothing for them to explain."),
    ],
    "exact_fit": [
        ("predictions", "care", "The fit is exact. Is a feature computed from the target?"),
        ("prediction intervals", "care", "They have no width, since no error was seen."),
        ("coefficients", "care", "They describe a rule that the rows obey exactly."),
    ],
    "aliased_terms": [
        ("coefficients", "care", "Some terms repeat others, whose coefficients carry both."),
    ],
    "no_classical_inference": [
        ("coefficients", "care", "They are shrunk on purpose, so read their pattern, not size."),
    ],
    "post_selection_inference": [
        ("coefficients", "care", "A search chose them, and they take in any terms it dropped."),
        ("p-values", "unsound", "The same rows chose the terms, so they look too sure."),
    ],
    "possible_missing_code": [
        ("predictions", "care", "A number that may be a code for a gap was fitted as real."),
        ("coefficients", "care", "A number that may be a code for a gap pulls on them."),
    ],
    "rows_out_of_order": [("p-values", "unchecked", _NOT_IN_TIME)],
    "repeated_times": [("p-values", "unchecked", _NOT_IN_TIME)],
    "exact_majority": [
        ("predictions", "unsound", "They follow the rows that fit exactly, and ignore the rest."),
        ("coefficients", "care", "They describe a rule that most rows obey exactly."),
    ],
    "robust_not_converged": [
        ("predictions", "unsound", "The robust fit did not settle."),
        ("coefficients", "unsound", "The robust fit did not settle."),
    ],
    "unsupported_coefficients": [("coefficients", "care", "Some rest on a single row.")],
    "few_rows_for_robust": [
        ("coefficients", "care", "With so few rows for each, outliers are hard to tell."),
        ("p-values", "care", "With so few rows, a robust fit's look too sure."),
    ],
    "few_clusters": [("p-values", "care", "So few clusters make them look too sure.")],
    "covariance_repaired": [("p-values", "care", "Two-way errors that needed repair are rough.")],
    "full_leverage": [("p-values", "care", "Some rest on a single row, and are left out.")],
}


@dataclass(frozen=True)
class Judgement:
    use: Use
    grade: Grade
    reasons: list[str]


@dataclass(frozen=True)
class Ruling:
    grade: Grade
    headline: str
    judgements: list[Judgement]  # in the order of the answer's fields

    @property
    def verdict(self) -> Verdict:
        ratings = (RATING_OF[judgement.grade] for judgement in self.judgements)
        return Verdict(**dict(zip(Verdict.model_fields, ratings, strict=True)))

    @property
    def reasons(self) -> VerdictReasons:
        reasons = (judgement.reasons for judgement in self.judgements)
        return VerdictReasons(**dict(zip(Verdict.model_fields, reasons, strict=True)))


def judge(model: "Model") -> Ruling:
    if model.group_ruling:
        return model.group_ruling
    doubts = [*_from_findings(model), *_from_accuracy(model), *_from_omissions(model)]
    for code in dict.fromkeys(notice.code for notice in model.warnings):
        doubts += BY_WARNING.get(code, [])
    if calibration := _default_calibration(model):
        checks = (CHECKS[fault.code] for fault in model.faults if fault.code in CHECKS)
        lasting = {
            doubt for check in checks if check.outlasts_calibration for doubt in check.doubts
        }
        doubts = [d for d in doubts if d[0] != "prediction intervals" or d in lasting]
        doubts += _from_calibration(model, calibration)
    doubts += robust.doubts(model, calibrated=calibration is not None)
    doubts += _from_later_checks(model)
    hidden = model.checked.doubted if model.checked else ()
    doubts += [(use, "care", _SHOWN_BY_SUMS) for use in _SOUND if use in hidden]
    doubts += _from_few_rows(model, calibrated=calibration is not None)
    doubted = {use for use, grade, _ in doubts if grade != "sound"}
    objections = from_tests(model, calibrated=calibration is not None)
    doubts += [doubt for doubt in objections if doubt[0] not in doubted]
    return ruling_from(doubts, _size_of_errors(model))


def ruling_from(doubts: list[Doubt], size: str | None = None) -> Ruling:
    """`size` says how large the errors are."""
    judgements = [_judge_use(use, [doubt for doubt in doubts if doubt[0] == use]) for use in _SOUND]
    if size:
        judgements[0].reasons.insert(0, size)
    given = [judgement for judgement in judgements if judgement.grade != "absent"]
    grade = max((judgement.grade for judgement in given), key=list(RATING_OF).index)
    return Ruling(grade, _headline(given), judgements)


def why_unchecked(model: "Model") -> str | None:
    """Why the residuals were not searched for faults, as a clause; None if they were."""
    if "residual_checks" not in model.statistics.theories and not model.family:
        return f"such checks do not hold for `{model.summary.solver}`"
    if model.diagnostics.quantiles is None:
        return "the rows were not all at hand"
    family = model.statistics.family
    errors = family.pearson if family else model.summary.metrics.rss
    if not errors or (model.robust_fit and model.robust_fit.exact):
        return "an exact fit leaves no errors"
    if any(one.kind == "too_few_rows_to_check" for one in model.diagnostics.caveats):
        return "the rows are too few for the terms"
    return None


def _judge_use(use: Use, doubts: list[Doubt]) -> Judgement:
    if not doubts:
        return Judgement(use, "sound", [_SOUND[use]])
    doubts = sorted(doubts, key=lambda doubt: -list(RATING_OF).index(doubt[1]))
    grade = doubts[0][1]
    return Judgement(use, grade, [why for _, _, why in doubts[: 1 if grade == "absent" else None]])


def _headline(judgements: list[Judgement]) -> str:
    openings: dict[Grade, str] = {
        "unsound": "Do not trust its {}.",
        "care": "Take care with its {}.",
        "sound": "No fault was found in its {}.",
        "unchecked": "Its {} could not be checked.",
    }
    uses = {grade: listing(j.use for j in judgements if j.grade == grade) for grade in openings}
    return " ".join(openings[grade].format(named) for grade, named in uses.items() if named)


def _from_findings(model: "Model") -> Iterator[Doubt]:
    if robust := model.robust_errors:
        errors = describe_errors(robust.covariance, robust.cluster)
        why = f"Go by the `robust` ones, from {errors}: the classical ones are not to be trusted."
        yield "p-values", "care", why
        if robust.cluster and robust.df + 1 < ENOUGH_CLUSTERS:
            yield from BY_WARNING["few_clusters"]
    for finding in model.faults:
        treated = finding.treated or bool(robust and "errors" in finding.facts)
        yield from _doubts_of(finding, treated)
        few_rows = model.equation.influence.df_resid < MANY_ROWS
        if finding.code == "non_normal_residuals" and few_rows:
            yield "p-values", "care", "With so few rows, they too need normal errors."


def _doubts_of(finding: Fault, treated: bool) -> list[Doubt]:
    if finding.code not in CHECKS:
        return [(use, "care", FROM_A_LATER_RELEASE) for use in _SOUND]
    doubts = CHECKS[finding.code].doubts
    if finding.facts.get("slopes_stand"):  # The rows move only absorbed effects.
        doubts = tuple(doubt for doubt in doubts if doubt[0] not in ("coefficients", "p-values"))
    # Robust errors correct the coefficient table and nothing else.
    return [doubt for doubt in doubts if not (treated and doubt[0] == "p-values")]


def _from_accuracy(model: "Model") -> Iterator[Doubt]:
    """A model can meet every assumption and still predict nothing."""
    summary, metrics = model.summary, model.summary.metrics
    held_out = summary.test_metrics or summary.cv_metrics
    error = held_out_error(model.summary)
    if model.robust_fit and model.robust_fit.n_set_aside:  # Outliers decide the squared errors.
        held_out = error = None
    comparable = error.rmse if error and not error.is_turned_back else 0.0
    if held_out and held_out.r2 is not None and held_out.r2 <= 0 and model.design.terms:
        # On the model's scale R² leaves an offset out, and that alone may predict well.
        beside_offset = (
            model.design.offsets and model.equation.scale == "model" and not model.family
        )
        rival = "the offset alone" if beside_offset else "the mean"
        why = f"On held-out rows they do no better than {rival} (R² {r_squared(held_out.r2)})."
        yield "predictions", "care" if beside_offset else "unsound", why
    elif error and error.source == "auto" and comparable >= _spread(model) > 0:
        yield "predictions", "care", "On held-out rows they do no better than the mean."
    elif metrics.f_p_value is not None and metrics.f_p_value > 1 - summary.level:
        why = f"The terms explain no more than chance might (p = {metrics.f_p_value:.2g})."
        if not _effects_predict(model):
            yield "predictions", "care", why
        yield "coefficients", "care", "Taken together, the slopes cannot be told from zero."
    if metrics.rmse and comparable > OVERFIT * metrics.rmse:
        times = number(comparable / metrics.rmse, 2)
        yield "predictions", "care", f"They err {times} times as much on new rows as in training."
    parameters = model.equation.influence.n_parameters
    # An error in other units cannot be set against training's, so it does not clear the fit.
    unmeasured = error is None or error.is_turned_back
    if unmeasured and metrics.rss and summary.n_obs < ROWS_A_COEFFICIENT * parameters:
        sizes = f"{count(summary.n_obs, 'row')} for {count(round(parameters), 'coefficient')}"
        advice = "Go by the held-out error." if error else "Measure it by `cv`."
        yield "predictions", "care", f"With {sizes}, the fit flatters itself. {advice}"


def _from_omissions(model: "Model") -> Iterator[Doubt]:
    """What the model does not give, and what was not checked."""
    summary = model.summary
    cause = "This fit has no standard errors; the notes below say why."
    if "degrees_of_freedom" not in model.statistics.theories:
        cause = f"`{summary.solver}` has no standard errors to build them on."
    if model.design.family == "binomial" and _default_calibration(model) is None:
        why = "There are too few rows to calibrate them." if model.calibration else _YES_OR_NO
        yield "prediction intervals", "absent", why
    elif model.equation.inference is None:
        too_few = "There are too few rows to calibrate them."
        yield "prediction intervals", "absent", too_few if model.calibration else cause
    if all(coefficient.p_value is None for coefficient in summary.coefficients):
        yield "p-values", "absent", cause
    if (summary.metrics.rss or model.family) and (reason := why_unchecked(model)):
        for use in _SOUND:
            yield use, "unchecked", f"The errors were not searched for patterns, since {reason}."


def _from_few_rows(model: "Model", *, calibrated: bool) -> Iterator[Doubt]:
    if model.family:
        yield from _from_few_events(model, calibrated=calibrated)
        return
    if model.equation.influence.df_resid >= MIN_DF or why_unchecked(model):
        return
    rows = count(model.state.n, "row")
    why = f"They assume even, normal errors, and in {rows} only a gross fault of those would show."
    yield "p-values", "care", why
    if not calibrated:
        yield "prediction intervals", "care", why


def _from_few_events(model: "Model", *, calibrated: bool) -> Iterator[Doubt]:
    """A family's errors and its checks are both approximations, which rest on its events."""
    summary, name = model.state.summary, model.design.family
    if not calibrated:
        yield "prediction intervals", "care", "They assume the family's shape, which is unchecked."
    mean, events, noun = float(summary.means[-1]), float(summary.n), "row"
    if name != "gamma":
        events = (min(mean, 1 - mean) if name == "binomial" else mean) * summary.weight_sum
        noun = "event"
    parameters = round(model.equation.influence.n_parameters)
    if events < max(_FEWEST_EVENTS, _EVENTS_A_COEFFICIENT * parameters):
        sizes = f"{count(round(events), noun)} for {count(parameters, 'coefficient')}"
        yield "predictions", "care", f"With {sizes}, only a gross fault would show."
        yield "coefficients", "care", f"With {sizes}, they tend to be too large."
        yield "p-values", "care", f"With {sizes}, they are rough."


def _from_later_checks(model: "Model") -> list[Doubt]:
    """A model cannot pass a check that came after it."""
    known = model.checked.codes if model.checked else ()
    missed = {
        use for code, check in CHECKS.items() if code not in known for use, *_ in check.doubts
    }
    why = "The model was fitted before some of today's checks. Fit it again to run them."
    return [(use, "unchecked", why) for use in _SOUND if use in missed]


def _default_calibration(model: "Model") -> Calibration | None:
    calibration = model.calibration if model.default_interval_method == "calibrated" else None
    enough = calibration and calibration.n >= rows_needed(model.statistics.level)
    return calibration if enough else None


def _from_calibration(model: "Model", calibration: Calibration) -> Iterator[Doubt]:
    """These rest on the errors that were seen, so the errors' spread and shape do no harm."""
    use: Use = "prediction intervals"
    rows, worst = count(calibration.n, "left-out row"), calibration.worst_coverage
    codes = {fault.code for fault in model.faults}
    if model.diagnostics.quantiles is None:
        yield use, "unchecked", "They are calibrated, but rows were appended since the checks."
        return
    if calibration.related and calibration.n < MANY_ROWS * calibration.related:
        yield use, "care", "They are calibrated on few clusters or times, so their ends are rough."
    elif calibration.n < MANY_ROWS:
        yield use, "care", f"They are calibrated on only {rows}, so their ends are rough."
    elif worst < _LEAST_COVERAGE:
        yield use, "care", f"At 95%, they cover only {worst:.0%} of one fifth of the predictions."
    else:
        covered = f"At 95%, they cover {worst:.0%} or more of each fifth of the predictions."
        yield use, "sound", f"They are calibrated on {rows}. {covered}"
    if model.state.left_out:
        yield use, "care", "Without the sums, they are too narrow for a rare level."
    if "autocorrelation" in codes:
        yield use, "care", "Errors run in streaks, so those of a new time or place may be larger."
    if any(fault.code not in CHECKS for fault in model.faults):
        yield use, "care", FROM_A_LATER_RELEASE


def _effects_predict(model: "Model") -> bool:
    """Whether absorbed effects, with the terms, explain more than chance might."""
    m = model.summary.metrics
    if not (model.design.absorbed and m.ess and m.rss and m.df_model and m.df_resid):
        return False
    test = FTest(m.ess / m.df_model / (m.rss / m.df_resid), int(m.df_model), int(m.df_resid))
    return test.p_value <= 1 - model.summary.level


def _spread(model: "Model") -> float:
    """The RMSE of guessing the mean, weighted as the metrics are."""
    if model.design.absorbed:  # Its summary is of what the effects leave.
        return math.sqrt(model.statistics.tss / model.summary.n_obs)
    return float(model.state.summary.spreads[-1]) / math.sqrt(model.summary.n_obs)


def _size_of_errors(model: "Model") -> str | None:
    summary, error = model.summary, held_out_error(model.summary)
    if not summary.metrics.rmse or model.design.weights:
        return None
    if (kept := summary.robust_fit) and kept.n_set_aside and model.equation.inference:
        usual = number(math.sqrt(model.equation.inference.error_variance), 3)
        return f"On the training rows that were kept they miss by about {usual}."
    rows = "held-out rows" if error else "the training rows"
    rmse = error.rmse if error else summary.metrics.rmse
    size = f"On {rows} they miss by about {number(rmse, 3)}"
    if error and error.is_turned_back:
        return f"{size}, in the target's own units."
    flattered = " Those rows also tuned the solver, which flatters it a little."
    flattered *= error is not None and error.source == "tuning"
    rival = "the offset alone" if model.design.offsets and not model.family else "guessing the mean"
    return f"{size}; {rival} misses by {number(_spread(model), 3)}.{flattered}"
