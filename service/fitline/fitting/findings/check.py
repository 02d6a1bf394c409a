"""What every check for a fault provides, and the review of the fit that it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np

from fitline.contract.options import FitOptions, option_needs
from fitline.design.encoding import Encoded
from fitline.design.formula.syntax import spell_name
from fitline.engine.blocks import Block
from fitline.engine.diagnostics.assessment import (
    Assessment,
    assess,
    bend_along_fitted,
    fit_of_log,
    fit_sample,
)
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.engine.diagnostics.sample_fit import SampleFit
from fitline.engine.families.working import Working, plain_rows
from fitline.engine.linalg import Vector
from fitline.engine.search.terms import Feature
from fitline.fitting.clusters import Clusters, find_clusters
from fitline.fitting.estimation import Estimate, Evidence
from fitline.fitting.pairings import combines
from fitline.fitting.remedies.draft import Draft
from fitline.fitting.remedies.features import Source, features_of_model
from fitline.fitting.remedies.missed import Missed, find_missed, may_be_drift
from fitline.fitting.remedies.sample import at_rows
from fitline.fitting.remedies.scoring import OVERDISPERSED, Scorer
from fitline.fitting.remedies.stand_in import StandIn, may_log
from fitline.fitting.remedies.trials import Remedy
from fitline.fitting.state import Fault

Use = Literal["predictions", "prediction intervals", "coefficients", "p-values"]
Grade = Literal["sound", "unchecked", "care", "unsound", "absent"]
Doubt = tuple[Use, Grade, str]


@dataclass(frozen=True)
class Review:
    """A fit, and the tests of its residuals that the checks share."""

    found: Estimate
    evidence: Evidence | None  # None if the residuals cannot be checked
    overlap: Overlap | None

    @property
    def options(self) -> FitOptions:
        return self.found.options

    @property
    def series_names(self) -> list[str]:
        """Of the sample's columns."""
        names = self.found.reduced.names
        return [names[column] for column in self.found.reduced.held]

    @cached_property
    def sample(self) -> Block:
        assert self._rows is not None
        sample = self.found.reduced.of_block(self._rows.sample)
        if self.found.spec.absorbed and sample.offset is not None:
            return replace(sample, y=sample.y - sample.offset)
        return sample

    @property
    def _rows(self) -> Evidence | None:
        return self.evidence or self.found.evidence

    @cached_property
    def plain_target(self) -> Vector:
        """Of the sample, whose own is the working target under a family."""
        assert self.found.evidence is not None
        sample, family = self.found.evidence.sample, self.found.family
        if family is None:
            return sample.y
        target = plain_rows(Working(family, self.found.solution.line), sample).y
        # Rounded, so that equal targets are equal again.
        return np.round(target, 9 - int(np.log10(np.abs(target).max() or 1.0)))

    @cached_property
    def clusters(self) -> Clusters | None:
        found, assessment = self.found, self.assessment
        if not found.evidence or not found.evidence.groupings or not assessment:
            return None
        return find_clusters(found, is_serial=bool(assessment and assessment.order))

    @cached_property
    def _variables(self) -> Encoded | None:
        rows = self._rows
        return at_rows(rows.variables, rows.sample.rows) if rows and rows.variables else None

    @cached_property
    def scorer(self) -> Scorer | None:
        """What tries remedies; None without the rows, as after an append."""
        if self._rows is None or self._variables is None:
            return None
        return Scorer(StandIn.of(self.found, self._rows.sample, self._variables))

    def formula_patch(self, without: Collection[int]) -> dict[str, Any]:
        """A remedy that drops terms. Terms that `select` dropped stay out of it."""
        spec = self.found.spec
        terms = [spec.term_formula(t) for index, t in enumerate(spec.terms) if index not in without]
        formula = spec.written(spec.target.spelt(spell_name), terms)
        return patch(self.options, formula=formula, select=None)

    def allows(self, changes: dict[str, Any], *more: str) -> bool:
        """Whether a fit with these options, and these features of `pairings`, is not refused."""
        return combines(self.options, self.found.spec, changes, *more)

    @cached_property
    def features(self) -> dict[Feature, Source]:
        return features_of_model(self.found, self._variables) if self._variables else {}

    def draft(self) -> Draft | None:
        """The model as it is, for a remedy to change."""
        if self.scorer is None or self.scorer.stand_in.model is None:
            return None
        smooths = self.allows({"select": None}, "`s()`")
        # A smooth takes a family's variance on trust, and follows the noise if that is far off.
        if self.found.variance_is_known:
            smooths &= self.found.solution.rss < OVERDISPERSED * self.found.df_resid
        return Draft.of(self.scorer, self.features, smooths)

    @property
    def missed(self) -> Missed | None:
        """The pattern that the model misses, if it misses one."""
        return self._examined[0]

    @property
    def assessment(self) -> Assessment | None:
        """The tests of spread, order and shape; None with too few rows for them."""
        return self._examined[1]

    @cached_property
    def _plain(self) -> SampleFit | None:
        return fit_sample(self.sample, self.found.spec.intercept) if self.evidence else None

    @cached_property
    def _examined(self) -> tuple[Missed | None, Assessment | None]:
        if (plain := self._plain) is None:
            return None, None
        missed = find_missed(self.found, plain, self.features, self.draft)
        found = self._assessed(plain, missed.predictions if missed else None)
        # Under `order_by` the folds train on the past alone, which drift cannot mislead.
        draft = missed.draft if missed and self.options.order_by is None else None
        if draft and may_be_drift(plain, found.fit, draft):
            return None, self._assessed(plain)
        return missed, found

    def _assessed(self, fit: SampleFit, mended: Vector | None = None) -> Assessment:
        found = assess(fit, [one.values for one in self.features if not one.n_levels], mended)
        if family := self.found.family:
            # Gamma's Pearson residuals are evenly spread if its variance goes as the mean squared.
            spread = found.spread if family.has_dispersion else None
            found = replace(found, spread=spread, shape=None)
        if found.order and self.found.spec.penalties:
            # Fitting many columns opposes neighbouring residuals, and the sample hides how many.
            explained = 2 * self.found.summary.n_columns / self.found.summary.n
            return replace(found, order=None) if -explained < found.order.correlation < 0 else found
        return found

    @cached_property
    def logged(self) -> Assessment | None:
        """The same model of the target's log, if it may have one and that brings no new fault."""
        if self._plain is None or self.assessment is None or not may_log(self.found):
            return None
        fit = fit_of_log(self._plain)
        logged = None if bend_along_fitted(fit) else self._assessed(fit)
        return logged if logged and logged.faults <= self.assessment.faults else None


class Check(ABC):
    code: ClassVar[str]
    title: ClassVar[str]
    doubts: ClassVar[tuple[Doubt, ...]]  # what the fault does to the verdict
    # Whether its doubt of the prediction intervals stands once they are calibrated.
    outlasts_calibration: ClassVar[bool] = False

    @abstractmethod
    def detect(self, review: Review) -> Fault | None: ...

    def remedies(self, review: Review, fault: Fault) -> Iterable[Remedy]:
        """Each is tried in turn, and the first that passes takes the place of `fault.remedy`."""
        return [Remedy(fault.remedy)] if fault.remedy else []

    @abstractmethod
    def describe(self, fault: Fault) -> str:
        """From what was stored alone: the fault, what it harms, and what to do."""


def patch(options: FitOptions, **changes: Any) -> dict[str, Any]:
    """A remedy: the changes, plus a null for each option that they would leave unused."""
    merged = dict(options) | changes
    unused = ["target", "features"] if "formula" in changes else []
    for option, (parent, values) in option_needs(merged["solver"]).items():
        if parent in unused or merged[parent] not in values:
            unused.append(option)
    removals = {option: None for option in unused if merged[option] is not None}
    needed = {k: v for k, v in changes.items() if v is not None or getattr(options, k) is not None}
    return needed | removals
