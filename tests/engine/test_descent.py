"""Given a rate, each solver makes exactly the textbook's updates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.errors import InvalidError
from tests.support.fitting import DESCENT, codes, column, fit, linear_data

N = 150


def textbook(x, y, w, rate, epochs, size, seed):
    generator, theta, costs = np.random.default_rng(seed), np.zeros(x.shape[1]), []
    for _ in range(epochs):
        order = generator.permutation(len(y))
        for start in range(0, len(y), size):
            rows = order[start : start + size]
            errors = (x[rows] @ theta - y[rows]) * w[rows] / w.mean()
            theta = theta - rate * np.mean(errors[:, None] * x[rows], axis=0)
        costs.append(w @ (x @ theta - y) ** 2 / (2 * len(y)))
    return theta, costs


@pytest.mark.parametrize(("solver", "size"), [("batch", N), ("sgd", 1), ("minibatch", 16)])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_plain_update(solver, size, standardize, weighted):
    data = linear_data(N, 2)
    data["x1"] = 2 * data["x1"] + 1
    data["w"] = w = np.linspace(1, 5, N) if weighted else np.ones(N)
    x = np.column_stack([data["x1"], data["x2"]])
    centre = np.average(x, axis=0, weights=w) * standardize
    scale = np.sqrt(np.average((x - centre) ** 2, axis=0, weights=w)) if standardize else 1
    design = np.column_stack([np.ones(N), (x - centre) / scale])
    theta, costs = textbook(design, data["y"], w, 0.01, 4, size, seed=3)
    options = {"learning_rate": 0.01, "max_epochs": 4, "tolerance": 0.0, "seed": 3, "weights": "w"}
    options |= {"batch_size": size} if solver == "minibatch" else {}
    model = fit(data, solver=solver, standardize=standardize, **options)
    slopes = theta[1:] / scale
    assert_allclose(column(model), [theta[0] - slopes @ centre, *slopes], rtol=1e-11)
    training = model.summary.training
    assert_allclose([point.cost for point in training.cost_history[1:]], costs, rtol=1e-11)
    assert (training.method, training.epochs) == ("plain", 4)
    assert training.updates == 4 * -(-N // size)
    least = np.linalg.lstsq(design * np.sqrt(w)[:, None], data["y"] * np.sqrt(w))[1][0]
    assert training.excess_loss == pytest.approx(costs[-1] * 2 * N / least - 1, rel=1e-8)


@pytest.mark.parametrize("solver", DESCENT)
def test_an_exact_fit_converges(solver):
    model = fit(linear_data(noise=0), solver=solver)
    assert model.summary.training.converged
    assert_allclose(column(model), [1, 1, 2, 3], rtol=1e-6)
    assert codes(model) == ["exact_fit"]


@pytest.mark.parametrize("solver", DESCENT)
def test_a_wild_row_does_not_stall_descent(solver):
    data = linear_data(3000)
    data["x1"][5] = 1e6
    assert fit(data, solver=solver).summary.training.converged


@pytest.mark.parametrize("solver", DESCENT)
def test_a_loose_tolerance_gives_no_inference(solver):
    data = linear_data()
    data["x2"] += 3 * data["x1"]
    model = fit(data, solver=solver, tolerance=0.5, cv=3)
    assert model.summary.training.converged
    assert "loose_tolerance" in codes(model)
    assert np.isnan(column(model, "std_error")).all()
    assert model.summary.cv_metrics is None


def test_a_slowly_diverging_batch_descent_is_caught():
    """Standardised, one feature has curvature 1, so any rate over 2 diverges."""
    options = {"solver": "batch", "max_epochs": 30}
    with pytest.raises(InvalidError, match="overshot"):
        fit(linear_data(p=1), learning_rate=2.01, **options)
    assert fit(linear_data(p=1), learning_rate=1.5, **options).summary.training.converged
