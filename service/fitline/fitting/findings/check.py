"""What every check for a fault provides, and the review of the fit that it is shown."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar, Literal

import numpy as np

from fitline.contract.options import FitOptions, option_needs
from fitline.design.expression import Expression
from fitline.design.reduced import ReducedDesign
from fitline.design.spec import DesignSpec
from fitline.engine.blocks import Block
from fitline.engine.diagnostics.assessment import Assessment, assess
from fitline.engine.diagnostics.collinearity import Overlap
from fitline.engine.diagnostics.curvature import Curve, TermLayout
from fitline.engine.families.working import Working
from fitline.engine.linalg import Vector
from fitline.fitting.clusters import Clusters, find_clusters
from fitline.fitting.estimation import Estimate, Evidence
from fitline.fitting.state import Fault

Use = Literal["predictions", "prediction intervals", "coefficients", "p-values"]
Grade = Literal["sound", "unchecked", "care", "unsound", "absent"]
Doubt = tuple[Use, Grade, str]
# How much lower the BIC must be before a change of the target's scale is proposed.
_DECISIVE = 10.0
_TOLERATED_LOSS = 1.05


@dataclass(frozen=True)
class TestedTerms:
    """Which terms are tested for curves and interactions, and what to call them in a finding."""

    layout: TermLayout
    curve_terms: list[int]
    curve_bases: list[Expression]
    group_terms: list[int]
    series_names: list[str]


@dataclass(frozen=True)
class Review:
    """A fit, and the tests of its residuals that the checks share."""

    found: Estimate
    evidence: Evidence | None  # None if the residuals cannot be checked
    overlap: Overlap | None

    @property
    def options(self) -> FitOptions:
        return self.found.options

    @cached_property
    def terms(self) -> TestedTerms:
        return _tested_terms(self.found.reduced)

    @cached_property
    def sample(self) -> Block:
        assert self.evidence is not None
        return self.found.reduced.of_block(self.evidence.sample)

    @cached_property
    def plain_target(self) -> Vector:
        """Of the sample, whose own is the working target under a family."""
        assert self.found.evidence is not None
        sample, family = self.found.evidence.sample, self.found.family
        if family is None:
            return sample.y
        eta = Working(family, self.found.solution.line).eta(sample)
        mean, step = (
            family.mean(eta),
            sample.y - eta + (0.0 if sample.offset is None else sample.offset),
        )
        information = family.information(family.derivatives(mean, eta)[1])
        target = mean + step * np.sqrt(information * family.variance(mean))
        # Rounded, so that equal targets are equal again.
        return np.round(target, 9 - int(np.log10(np.abs(target).max() or 1.0)))

    @cached_property
    def clusters(self) -> Clusters | None:
        found, assessment = self.found, self.assessment
        if not found.evidence or not found.evidence.groupings or not (assessment or found.family):
            return None
        return find_clusters(found, is_serial=bool(assessment and assessment.order))

    @cached_property
    def assessment(self) -> Assessment | None:
        """The tests of curvature, spread, order and shape; None with too few rows for them."""
        found = assess(self.sample, self.terms.layout) if self.evidence else None
        if found and found.order and self.found.spec.penalties:
            # Fitting many columns opposes neighbouring residuals, and the sample hides how many.
            explained = 2 * self.found.summary.n_columns / self.found.summary.n
            return replace(found, order=None) if -explained < found.order.correlation < 0 else found
        return found

    @cached_property
    def logged(self) -> Assessment | None:
        """The same model of the target's log, if that is clearly better and brings no new fault."""
        spec = self.found.spec
        if self.evidence is None or self.assessment is None:
            return None
        if spec.target.operation != "column" or not spec.intercept or spec.offsets:
            return None
        target = spec.input[spec.target.name]
        if target.kind != "number" or target.low is None or target.low <= 0:
            return None
        logged = assess(self.sample, self.terms.layout, log_target=True)
        if logged is None or logged.curvature.diffuse or logged.missed_curve:
            return None
        harmless = logged.faults - {"nonlinearity"} <= self.assessment.faults
        # A log can suit the errors better and yet predict the target itself worse.
        harmless &= logged.rms_error <= _TOLERATED_LOSS * self.assessment.rms_error
        return logged if harmless and logged.bic < self.assessment.bic - _DECISIVE else None


class Check(ABC):
    code: ClassVar[str]
    title: ClassVar[str]
    doubts: ClassVar[tuple[Doubt, ...]]  # what the fault does to the verdict
    # Whether its doubt of the prediction intervals stands once they are calibrated.
    outlasts_calibration: ClassVar[bool] = False

    @abstractmethod
    def detect(self, review: Review) -> Fault | None: ...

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


def _tested_terms(reduced: ReducedDesign) -> TestedTerms:
    spec, dense, names = reduced.spec, reduced.held, reduced.names
    series_of = {column: place for place, column in enumerate(dense)}
    mains = [
        index
        for index, term in enumerate(spec.terms)
        if len(term.variables) == 1 and index not in spec.coded_terms
    ]
    curves = _curves(reduced, mains, series_of)
    # Only a feature's first power is tried in interactions, and no term against its own kin.
    groups = [i for i in mains if i in curves or spec.engine_terms[i].power is None]
    members = [[series_of[c] for c in reduced.terms[index].columns] for index in groups]
    members = [m[:1] if i in curves else m for i, m in zip(groups, members, strict=True)]
    layout = TermLayout(spec.intercept, list(curves.values()), members, _crossed(spec, groups))
    bases = [spec.variables[spec.terms[index].variables[0]].expression for index in curves]
    return TestedTerms(layout, list(curves), bases, groups, [names[c] for c in dense])


def _curves(
    reduced: ReducedDesign, mains: list[int], series_of: dict[int, int]
) -> dict[int, Curve]:
    """By term: one for each thing that the model holds a polynomial in."""
    spec, terms = reduced.spec, reduced.terms
    degrees: dict[str, int] = {}
    for subject, degree in filter(None, (terms[index].power for index in mains)):
        degrees[subject] = max(degrees.get(subject, 0), degree)
    uses = Counter(name for term in terms for name in term.variables)
    curves = {}
    for index in mains:
        variable, power = spec.variables[spec.terms[index].variables[0]], terms[index].power
        if power is None or variable.choices(False)[0] != 1 or power[0] not in degrees:
            continue
        curve = Curve(series_of[terms[index].columns[0]], degrees.pop(power[0]))
        if variable.expression.operation == "column":
            known = spec.input[variable.expression.name]
            # Over a narrow range a log is nearly straight, and would be collinear with x.
            spans = known.kind == "number" and 0 < 2 * (known.low or 0.0) < (known.high or 0.0)
            curve = replace(curve, may_log=spans, replaceable=uses[known.name] == 1)
        curves[index] = curve
    return curves


def _crossed(spec: DesignSpec, groups: list[int]) -> frozenset[tuple[int, int]]:
    """Pairs of groups whose variables already meet in a term."""
    holders = defaultdict(set)
    for place, index in enumerate(groups):
        for name in spec.engine_terms[index].variables:
            holders[name].add(place)
    meetings = {frozenset().union(*(holders[n] for n in t.variables)) for t in spec.engine_terms}
    return frozenset(pair for places in meetings for pair in combinations(sorted(places), 2))
