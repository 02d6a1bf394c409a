"""A whole fit from arrays in memory: checks, solution, inference, diagnostics and findings."""

import numpy as np
from sklearn.linear_model import SGDRegressor

from benchmarks.speed import peers
from benchmarks.speed.measuring import as_frame, race, synthetic, timed_rows
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.table import Arrays


def rows():
    x, y = synthetic(1_000_000, 20)
    frame = as_frame(x, y)

    def ours(solver="ols"):
        summary = fit(Arrays(x, y), FitOptions(solver=solver)).summary
        assert summary.training is None or summary.training.converged
        return [row.estimate for row in summary.coefficients]

    runners = {
        "Fitline": ours,
        "scikit-learn": lambda: peers.scikit_learn(x, y),
        "glum": lambda: peers.glum(x, y),
        "polars-ols": lambda: peers.polars_least_squares(frame),
        "statsmodels": lambda: peers.statsmodels(x, y),
    }
    for run in runners.values():
        np.testing.assert_allclose(run(), ours(), rtol=1e-6)
    times = race({**runners, "XᵀX alone": lambda: x.T @ x}, rounds=9)
    targets = {"scikit-learn": 3, "glum": 2, "polars-ols": 1, "statsmodels": 10, "XᵀX alone": None}
    yield from timed_rows("Engine, 1,000,000 × 20", times, targets)

    by_column = np.asfortranarray(x)
    runners = {
        "Fitline": lambda: fit(Arrays(by_column, y), FitOptions()),
        "scikit-learn": lambda: peers.scikit_learn(by_column, y),
    }
    work = "The same held by column, as files and data frames give it"
    yield from timed_rows(work, race(runners, rounds=9), {"scikit-learn": 3})

    descents = {solver: lambda solver=solver: ours(solver) for solver in ("sgd", "minibatch")}
    times = race({**descents, "SGDRegressor": lambda: SGDRegressor(random_state=0).fit(x, y)}, 3)
    for solver in descents:
        own = times | {"Fitline": times[solver]}
        yield from timed_rows(
            f"`{solver}`, 1,000,000 × 20, until converged", own, {"SGDRegressor": 2}
        )
