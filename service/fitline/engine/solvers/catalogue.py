"""The solvers by name, behind one signature."""

from dataclasses import replace

from fitline.engine.solution import Problem, Settings, Solution, Solver
from fitline.engine.solvers import batch, minibatch, ols, sgd
from fitline.engine.solvers.elastic_net import ElasticNet
from fitline.engine.solvers.pcr import PrincipalComponents
from fitline.engine.solvers.pls import PartialLeastSquares
from fitline.engine.solvers.ridge import Ridge
from fitline.engine.solvers.shrinking import Shrinker
from fitline.engine.summary import Summary

_LEAST_SQUARES: dict[str, Solver] = {
    "ols": ols.solve,
    "batch": batch.solve,
    "sgd": sgd.solve,
    "minibatch": minibatch.solve,
}
SHRINKERS: dict[str, type[Shrinker]] = {
    "ridge": Ridge,
    "lasso": ElasticNet,
    "elastic_net": ElasticNet,
    "pcr": PrincipalComponents,
    "pls": PartialLeastSquares,
}


def solve(solver: str, problem: Problem, settings: Settings) -> Solution:
    if solver in _LEAST_SQUARES:
        return _LEAST_SQUARES[solver](problem, settings)
    assert settings.strength is not None, "tune the strength first"
    factor = problem.factor
    return shrinker(solver, factor.summary, factor.intercept, settings).solve(settings.strength)


def shrinker(solver: str, summary: Summary, intercept: bool, settings: Settings) -> Shrinker:
    if solver == "lasso":
        settings = replace(settings, l1_ratio=1.0)
    return SHRINKERS[solver](summary, intercept, settings)
