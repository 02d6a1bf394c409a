"""The estimators, by the name that `solver` gives."""

from fitline.contract.options import FitOptions
from fitline.design.spec import DesignSpec
from fitline.engine.solution import Progress
from fitline.fitting.estimators import descent, shrinkage
from fitline.fitting.estimators.estimator import Estimator
from fitline.fitting.estimators.families import under_family
from fitline.fitting.estimators.least_squares import OrdinaryLeastSquares
from fitline.fitting.estimators.penalised import PenalisedLeastSquares, PenalisedRidge
from fitline.fitting.estimators.robust import RobustRegression
from fitline.fitting.pairings import features_of, refuse_pairings

__all__ = ["ESTIMATORS", "Estimator", "estimator_for", "for_design"]

# `contract.options.SOLVERS` lists the same names, with the options that each takes.
ESTIMATORS: dict[str, type[Estimator]] = {
    "ols": OrdinaryLeastSquares,
    "batch": descent.BatchDescent,
    "sgd": descent.StochasticDescent,
    "minibatch": descent.MiniBatchDescent,
    "ridge": shrinkage.RidgeRegression,
    "lasso": shrinkage.LassoRegression,
    "elastic_net": shrinkage.ElasticNetRegression,
    "pcr": shrinkage.PrincipalComponentRegression,
    "pls": shrinkage.PartialLeastSquaresRegression,
    "robust": RobustRegression,
}


def estimator_for(options: FitOptions, progress: Progress | None = None) -> Estimator:
    refuse_pairings(features_of(options))
    return ESTIMATORS[options.solver](options, progress)


def for_design(estimator: Estimator, spec: DesignSpec) -> Estimator:
    """The one that stands in for it if the design has `s()` terms, or a family."""
    refuse_pairings(features_of(estimator.options, spec))
    if spec.penalties:
        kind = PenalisedRidge if estimator.options.solver == "ridge" else PenalisedLeastSquares
        estimator = kind(estimator.options, estimator.progress, spec=spec)
    return estimator if spec.family == "gaussian" else under_family(estimator, spec)
