"""One request's rows through each check in turn, and into the answer."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.drift import Drift, DriftFinding, FeatureDrift, Performance, PredictionDrift
from fitline.contract.options import ScoreOptions
from fitline.design.domain import undefined_features, undefined_targets
from fitline.design.replay import Replayed
from fitline.engine import histograms
from fitline.engine.linalg import Mask, finite
from fitline.engine.two_samples import two_sided
from fitline.errors import InvalidError
from fitline.fitting.caveats import Caveat
from fitline.model import Model
from fitline.operations.drift.conclusion import UNSURE, conclusion
from fitline.operations.drift.conversions import changed_unit
from fitline.operations.drift.features import judge_features
from fitline.operations.drift.findings import (
    CHANCE,
    FEWEST_ROWS,
    LEAST_MOVE,
    LEAST_SHARE,
    finding,
    signed,
    spelt,
)
from fitline.operations.drift.performance import PerformanceJudge
from fitline.operations.drift.reading import read
from fitline.operations.drift.shifts import Shifts, shifts
from fitline.operations.drift.tally import Judged, Tally
from fitline.operations.drift.training import Training
from fitline.operations.related_rows import relations
from fitline.operations.rows import Rows, encode_rows
from fitline.operations.scored_rows import are_training_rows
from fitline.operations.typed_rows import TypedTable, whole_table
from fitline.wording import count, listing, quote, quoted, some_rows

_OPTIONS = ScoreOptions(unseen="average", scale="model")


class Review:
    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.spec, self.training = model, model.design, Training(model)
        table = whole_table(self.spec, rows)
        self.reading = read(self.spec, table)
        self.frame = self.reading.frame
        # Clusters that are features are training's own, or else they show as new levels.
        self.related, self.notices = relations([model], table, fixed=model.features)
        self.notices += [Caveat(*warning).notice() for warning in table.warnings]
        self.findings = [one for one in self.reading.findings if one.column not in model.features]
        self.undefined = list(undefined_features(self.spec, self.frame))
        self.skipped = np.zeros(len(self.frame), dtype=bool)
        for case in self.undefined:
            self.skipped |= case.rows

    def answer(self) -> Drift:
        model, names = self.model, self.spec.features
        replayed = self._encoded(self.skipped, labelled=False)
        moved = shifts(self.training, replayed) if replayed else None
        least, moving = LEAST_MOVE * self.training.predictor_spread, set[str]()
        if moved and least:
            moving = {names[at] for at in np.flatnonzero(np.abs(moved.on_link) >= least)}
        tally = Tally(self.training, self.frame, self.related, moving)
        judged = judge_features(
            tally, self.reading, self.undefined, replayed.encoded if replayed else None
        )
        in_units = moved.in_units if moved else np.full(len(names), np.nan)
        features = [
            self._feature(*one) for one in zip(names, judged.values(), in_units, strict=True)
        ]
        features.sort(key=lambda one: (not one.drifted, -abs(one.shift or 0.0)))
        findings = [found for one in features for found in judged[one.name].findings]
        units, before = self.training.prediction
        mean = moved.mean if moved else math.nan
        predictions = PredictionDrift(
            training_mean=finite(before),
            mean=finite(mean),
            shift=finite(mean - before),
            scale=units.scale,
        )
        if moved and replayed:
            findings += self._moved(moved, replayed, judged, predictions)
        performance = self._performance()
        findings = (
            [*self.findings, *findings] if self._is_target_faulty else findings + self.findings
        )
        findings = list({(one.code, one.message): one for one in findings}.values())
        findings += self._limits(features, performance)
        findings.sort(key=lambda one: not one.drifted)
        is_unsure = any(one.code in UNSURE for one in findings)
        drifted = any(one.drifted for one in findings) or (None if is_unsure else False)
        return Drift(
            **model.identity,
            warnings=[*self.notices, *self._warnings(predictions)],
            drifted=drifted,
            conclusion=conclusion(drifted, findings, features, predictions, performance),
            n_obs=len(self.frame),
            predictions=predictions,
            features=features,
            performance=performance,
            findings=findings,
        )

    @property
    def _is_target_faulty(self) -> bool:
        return any(one.column and one.drifted for one in self.findings)

    def _encoded(self, skipped: Mask, *, labelled: bool) -> Replayed | None:
        """None if no row can be predicted."""
        if skipped.all() or not self.reading.lost.isdisjoint(self.spec.features):
            return None
        table = TypedTable(self.frame, skipped)
        try:
            replayed = encode_rows(
                self.model, table, _OPTIONS, labelled=labelled, weighted=labelled
            )
        except InvalidError as error:
            message = f"The rows cannot be {'scored' if labelled else 'predicted'}. {error.detail}"
            self.findings.append(finding("rows_refused", message, cause=error.code))
            return None
        passed_on = ("other_time_zone",) if not labelled else ("weights_assumed",)
        self.notices += [one for one in replayed.notices if one.code in passed_on]
        return replayed if len(replayed.encoded) else None

    def _feature(self, name: str, judged: Judged, shift: float) -> FeatureDrift:
        gap, present = judged.gap, len(self.frame) - int(self.frame.gaps(name).sum())
        is_judged = (gap is not None or judged.is_time) and present >= FEWEST_ROWS
        is_judged = is_judged and self.training.n >= histograms.FEWEST_ROWS
        return FeatureDrift(
            name=name,
            drifted=any(one.drifted for one in judged.findings) or (False if is_judged else None),
            shift=finite(shift),
            psi=finite(gap.psi) if gap else None,
            p_value=finite(gap.p_value) if gap else None,
            training_mean=finite(judged.training_mean),
            mean=finite(judged.mean),
        )

    def _moved(
        self, moved: Shifts, rows: Replayed, judged: dict[str, Judged], predictions: PredictionDrift
    ) -> Iterator[DriftFinding]:
        """Many small changes can add up. What time alone does is left out."""
        training, names = self.training, self.spec.features
        counted = np.array([not one.is_time for one in judged.values()], dtype=bool)
        if predictions.shift is None or not counted.any():
            return
        step = float(moved.on_link[counted].sum())
        spread = max(training.predictor_spread, float(moved.eta.std()))
        n = (
            training.profile.n
            if training.profile and (self.spec.weights or self.spec.offsets)
            else training.n
        )
        sizes = training.sizes(n, moved.eta, self.related.take(rows.encoded.rows))
        p_value = two_sided(step, spread**2 * sizes.variance, max(sizes.smaller - 1, 1))
        least = LEAST_MOVE * (training.predictor_spread or spread) + 1e-9 * abs(moved.eta.mean())
        if p_value < CHANCE["predictions"] and abs(step) > least:
            order = np.argsort(-np.abs(moved.in_units), kind="stable")[:3]
            order = order[np.abs(moved.in_units[order]) >= 0.1 * np.abs(moved.in_units).max()]
            causes = listing(f"{quote(names[at])} ({signed(moved.in_units[at])})" for at in order)
            message = (
                f"The mean prediction moved by {signed(predictions.shift)}, from "
                f"{spelt(predictions.training_mean)} to {spelt(predictions.mean)}, most of all "
                f"through {causes}."
            )
            yield finding("predictions_moved", message, shift=predictions.shift, p_value=p_value)

    def _performance(self) -> Performance | None:
        spec, frame, name = self.spec, self.frame, next(self.spec.target.columns())
        targets = list(spec.target.columns())
        if any(one not in frame.columns or frame.gaps(one).all() for one in targets):
            return None
        if (wrong := undefined_targets(spec, frame)).any():
            message = (
                f"{quote(self.model.summary.target)} has no value that the model could have been "
                f"fitted on at {some_rows(frame.rows[wrong])}, so the errors leave that out."
            )
            drifted, rows = wrong.mean() >= LEAST_SHARE and wrong.sum() > 1, int(wrong.sum())
            self.findings.append(
                finding("outside_domain", message, name, drifted=drifted, rows=rows)
            )
        if (replayed := self._encoded(self.skipped | wrong, labelled=True)) is None:
            message = "`performance` is null: no row has both a target and a prediction."
            self.notices.append(Notice(code="not_scored", message=message))
            return None
        if are_training_rows(self.model, replayed.encoded):
            message = "These are, or include, the training rows, so the errors flatter the model."
            self.notices.append(Notice(code="training_rows", message=message))
        judge = PerformanceJudge(self.training, replayed, self.related)
        performance = judge.run(frame)
        if judge.findings and len(targets) == 1 and spec.input[name].kind == "number":
            values, series = frame.numbers(name)[~frame.gaps(name)], self.training.series(name)
            # Features that moved the target have moved the predictions with it.
            if performance.bias.drifted and (
                unit := changed_unit(spec.input[name], series, values)
            ):
                self.findings.append(unit)
        self.findings += judge.findings
        return performance

    def _limits(
        self, features: Sequence[FeatureDrift], performance: Performance | None
    ) -> Iterator[DriftFinding]:
        """Why the lack of a finding may mean nothing."""
        n, trained = len(self.frame), self.training.n
        unjudged = [one.name for one in features if one.drifted is None]
        if n < FEWEST_ROWS or trained < histograms.FEWEST_ROWS:
            message = (
                f"It takes {FEWEST_ROWS} rows to rule drift out, and only {n} came."
                if n < FEWEST_ROWS
                else f"The model was fitted on {count(trained, 'row')}, too few to compare with."
            )
            message += " Only a gross change can show."
            yield finding("too_few_rows", message, drifted=False, rows=n, training_rows=trained)
        elif unjudged:
            why = "too few rows have a value" if self.model.profile else "the model has no profile"
            message = f"Drift in {quoted(unjudged)} cannot be ruled out: {why}."
            yield finding("not_judged", message, drifted=False, features=unjudged[:20])
        if performance and performance.n_obs < FEWEST_ROWS <= n:
            message = (
                f"Only {count(performance.n_obs, 'row')} had a target, too few to clear the errors."
            )
            yield finding("too_few_labels", message, drifted=False, rows=performance.n_obs)

    def _warnings(self, predictions: PredictionDrift) -> Iterator[Notice]:
        model = self.model
        if model.profile is None:
            why, left = "was stored before Fitline kept one", "means, spreads, ranges and levels"
            if model.state.left_out:
                why = "was exported without its sums"
            elif self.training.n < histograms.FEWEST_ROWS:
                why = "was fitted on too few"
            if model.state.left_out or self.spec.weights:
                left = "ranges and levels"
            message = (
                f"The model has no profile of its training rows, since it {why}. Only {left} are "
                "compared, so a change of shape can pass unseen. Fit it again for the full check."
            )
            yield Notice(code="no_profile", message=message)
        if predictions.shift is None:
            why = (
                "no row has a prediction"
                if predictions.mean is None
                else "training's mean is unknown"
            )
            yield Notice(code="no_shifts", message=f"Each `shift` is null: {why}.")
        elif predictions.scale == "link" or (
            predictions.scale == "model"
            and not model.family
            and self.spec.target.operation != "column"
        ):
            scale = f"its {model.family.link_name}" if model.family else quote(model.summary.target)
            message = f"Each `shift` is in units of {scale}, as training's mean is known only so."
            yield Notice(code="shifts_on_model_scale", message=message)
