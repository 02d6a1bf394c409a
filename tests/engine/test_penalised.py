"""The penalised solver against dense algebra on the rows, and knots against their definition."""

from functools import reduce
from operator import add

import numpy as np
import pytest
from scipy import linalg, optimize

from fitline.engine import penalties, splines
from fitline.engine.blocks import Block
from fitline.engine.solvers.penalised import solve
from fitline.engine.summary import Summariser

N = 300
RANDOM = np.random.default_rng(0)
X, Z, PLAIN, NOISE = RANDOM.normal(size=(4, N))
G, WEIGHTS = RANDOM.integers(8, size=N), RANDOM.uniform(0.5, 2, N)
Y = np.sin(2 * X) + Z**2 + np.sin(X) * Z + PLAIN + G % 3 + 0.3 * NOISE / np.sqrt(WEIGHTS)


def curve(values, k):
    knots, shares = splines.place_knots(splines.Histogram.of(values), k)
    return splines.hats(knots, values), penalties.curve(knots, shares)


@pytest.fixture(scope="module")
def problem():
    """The rows of PLAIN + s(X) + s(Z) + s(G) + s(X, Z), their summary and their penalties."""
    (left, first), (right, second) = curve(X, 5), curve(Z, 4)
    surface = (right[:, None] * left).reshape(-1, N)
    terms = [(basis, [margin]) for basis, margin in (curve(X, 12), curve(Z, 9))]
    terms += [(np.eye(8)[:, G], [penalties.levels(8)]), (surface, [first, second])]
    columns, found = [PLAIN], []
    for basis, margins in terms:
        found.append(penalties.penalty(range(len(columns), len(columns) + len(basis)), margins))
        columns += list(basis)
    summariser = Summariser()
    summariser.add(Block(np.arange(N), columns, Y, WEIGHTS))
    return np.array(columns).T, summariser.summary(), found


def dense(design, found):
    basis = linalg.block_diag(1.0, *(one.basis for one in found))
    z = np.column_stack([np.ones(N), design @ basis]) * np.sqrt(WEIGHTS)[:, None]
    return (
        z,
        Y * np.sqrt(WEIGHTS),
        linalg.block_diag(np.zeros((0, 2)), *(p.diagonals for p in found)),
    )


def test_the_fit_and_its_leverage_are_those_of_a_direct_solve(problem):
    design, summary, found = problem
    solution = solve(summary, found)
    z, y, diagonals = dense(design, found)
    hat = z @ np.linalg.solve(z.T @ z + np.diag(solution.smoothing.strengths @ diagonals), z.T)
    line, roots = solution.line, np.sqrt(WEIGHTS)
    assert line.intercept + design @ line.theta[1:] == pytest.approx(hat @ y / roots, abs=1e-9)
    rows = np.column_stack([np.ones(N), design - line.shift[:-1]]) * roots[:, None]
    assert np.square(rows @ solution.hat).sum(axis=1) == pytest.approx(hat.diagonal(), rel=1e-8)
    assert solution.rss == pytest.approx(np.sum((y - hat @ y) ** 2), rel=1e-9)
    assert solution.smoothing.effective_df == pytest.approx(np.trace(hat), rel=1e-9)
    assert solution.smoothing.flexibility.sum() + 2 == pytest.approx(np.trace(2 * hat - hat @ hat))


def test_no_strengths_give_the_rows_a_higher_restricted_likelihood(problem):
    design, summary, found = problem
    z, y, diagonals = dense(design, found)
    free = ~diagonals.any(axis=0)
    contrasts = linalg.null_space(z[:, free].T)
    random, target = contrasts.T @ z[:, ~free], contrasts.T @ y

    def deviance(logs):
        variance = np.eye(len(target)) + random / (np.exp(logs) @ diagonals[:, ~free]) @ random.T
        squares = target @ np.linalg.solve(variance, target)
        return len(target) * np.log(squares) + np.linalg.slogdet(variance)[1]

    best = optimize.minimize(deviance, np.zeros(len(diagonals)), method="L-BFGS-B")
    assert deviance(np.log(solve(summary, found).smoothing.strengths)) <= best.fun + 1e-4


def test_hats_interpolate_and_go_on_straight():
    knots, heights = np.array([0.0, 1.0, 3.0]), np.array([5.0, 7.0, 1.0])
    values = np.array([-2.0, 0.0, 0.5, 1.0, 2.0, 3.0, 5.0])
    assert heights @ splines.hats(knots, values) == pytest.approx([1, 5, 6, 7, 4, 1, -5])


@pytest.mark.parametrize("origin", [0.0, 1.7e9])
def test_knots_do_not_depend_on_how_the_rows_are_cut(origin):
    values = origin + np.random.default_rng(1).lognormal(size=40_000) - 1
    whole = splines.place_knots(splines.Histogram.of(values), 20)
    parts = map(splines.Histogram.of, np.split(values, [3, 9000, 9001, 30_000]))
    assert np.array_equal(whole, splines.place_knots(reduce(add, parts), 20))
    knots, shares = whole
    assert (knots[0], knots[-1], len(knots)) == (values.min(), values.max(), 20)
    assert shares == pytest.approx(splines.hats(knots, values).mean(axis=1), abs=1e-3)


def test_few_values_are_the_knots_but_for_a_sliver_at_an_end():
    def knots(*values):
        return splines.place_knots(splines.Histogram.of(np.array(values * 3)), 20)[0].tolist()

    assert knots(4.0, 1.0, 2.0) == [1, 2, 4]
    assert knots(1.0, 2.0, 3.0, 3.0001) == [1, 2, 3.0001]
