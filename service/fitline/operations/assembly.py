"""Puts an estimate and its evidence together as a model."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from time import perf_counter

import numpy as np

from fitline.contract.base import Notice
from fitline.contract.fit import FitSummary
from fitline.contract.metrics import HeldOutMetrics
from fitline.contract.options import FitOptions
from fitline.engine.hashing import Fingerprint
from fitline.engine.inference.covariance import Covariance
from fitline.model.model import Model, new_model_id
from fitline.model.parts import Equation, Inference, Robust, TrainingState
from fitline.operations import statistics
from fitline.operations.checks import checks, plot_sample
from fitline.operations.estimation import Estimate
from fitline.operations.examination import Evidence, influence_scale
from fitline.operations.fit_warnings import fit_warnings


@dataclass(frozen=True)
class Provenance:
    """What a model records of the request that made it."""

    options: FitOptions
    started: float  # by `perf_counter`
    rows_sent: int
    rows_dropped: int
    fingerprint: Fingerprint
    notices: list[Notice] = field(default_factory=list)
    test_metrics: HeldOutMetrics | None = None
    cv_metrics: HeldOutMetrics | None = None


def assemble(found: Estimate, evidence: Evidence | None, origin: Provenance) -> Model:
    """Without `evidence`, whatever needs the residuals is null."""
    options, spec = origin.options, found.spec
    covariance = statistics.covariance_of(found, evidence, options)
    metrics = statistics.metrics(found, evidence, covariance)
    checked = checks(found, evidence, covariance, options)
    summary = FitSummary(
        created_at=datetime.now(UTC),
        solver=options.solver,
        formula=spec.formula,
        target=spec.target.spelt(),
        features=spec.features,
        n_obs=found.summary.n,
        rows_dropped=origin.rows_dropped,
        covariance=(options.covariance or "classical") if covariance else None,
        level=options.level,
        coefficients=statistics.coefficients(found, covariance, options.level),
        metrics=metrics,
        test_metrics=origin.test_metrics,
        cv_metrics=origin.cv_metrics,
        training=statistics.training(found),
        regularization=statistics.regularization(found, options),
        selection=statistics.selection(found, options),
        findings=[finding.code for finding in checked.findings],
    )
    model = Model(
        model_id=new_model_id(),
        options=options,
        design=spec,
        equation=_equation(found, evidence, covariance),
        state=TrainingState.of(found.summary, origin.fingerprint, origin.rows_sent),
        summary=summary,
        warnings=[*origin.notices, *fit_warnings(found, evidence, covariance, metrics, options)],
        checks=checked,
        sample=plot_sample(found, evidence) if evidence else None,
        seconds=perf_counter() - origin.started,
    )
    return model if options.keep_sample else model.without_rows(blurred=True)


def _equation(
    found: Estimate, evidence: Evidence | None, covariance: Covariance | None
) -> Equation:
    solution, inference = found.solution, None
    if covariance is not None:
        robust = None
        if evidence and evidence.sandwich:
            robust = Robust(factor=covariance.factor, blind=covariance.blind)
        variance = solution.rss / found.factor.df_resid
        inference = Inference(df=covariance.df, error_variance=variance, robust=robust)
    unseen = np.zeros((found.factor.size, 0)) if solution.shrinkage else found.factor.dependencies
    return Equation(
        **vars(solution.line),
        hat=solution.hat,
        dependencies=unseen,
        inference=inference,
        influence=influence_scale(found),
        smearing=evidence.smearing if evidence else None,
    )
