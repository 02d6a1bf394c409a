"""Prediction intervals under a family, judged on synthetic rows that the model never saw."""

import numpy as np
import pytest
from scipy import special, stats

from fitline.errors import InvalidError
from fitline.model.storage import dump, load
from tests.support.fitting import codes, fit, predict


def rows_of(kind, n, seed):
    random = np.random.default_rng(seed)
    x, exposure = random.uniform(-1, 1, n), random.uniform(0.5, 4, n)
    mean, trials = np.exp(1.5 + x), random.integers(5, 60, n)
    y = {
        "counts": lambda: random.poisson(mean),
        "rare counts": lambda: random.poisson(mean / 30),
        "overdispersed": lambda: random.poisson(20 * mean * random.gamma(1.5, 1 / 1.5, n)),
        "excess zeros": lambda: random.poisson(5 * mean) * (random.random(n) < 0.7),
        "exposure": lambda: random.poisson(10 * mean * exposure),
        "rates": lambda: random.poisson(10 * mean * exposure) / exposure,
        "amounts": lambda: random.gamma(2, mean / 2),
        "uneven amounts": lambda: mean * np.exp(random.normal(size=n) * (0.5 + 0.4 * x)),
        "shares": lambda: random.binomial(trials, special.expit(x - 1)) / trials,
    }[kind]()
    return {"x": x, "exposure": exposure, "trials": trials, "y": y}


KINDS = {
    "counts": ("y ~ x", {"family": "poisson"}),
    "rare counts": ("y ~ x", {"family": "poisson"}),
    "overdispersed": ("y ~ s(x)", {"family": "poisson"}),
    "excess zeros": ("y ~ x", {"family": "poisson", "solver": "ridge"}),
    "exposure": ("y ~ x + offset(log(exposure))", {"family": "poisson"}),
    "rates": ("y ~ x", {"family": "poisson", "weights": "exposure"}),
    "amounts": ("y ~ x", {"family": "gamma"}),
    "uneven amounts": ("y ~ x", {"family": "gamma"}),
    "shares": ("y ~ x", {"family": "binomial", "weights": "trials"}),
}
# Few distinct outcomes leave no interval of exactly the level, so theirs cover more.
COARSE = ("counts", "rare counts", "excess zeros")


def ends(model, rows, **options):
    answer = predict(model, rows, interval="prediction", **options)
    return np.array(answer.lower), np.array(answer.upper)


@pytest.mark.parametrize("kind", KINDS)
def test_intervals_cover_new_rows_throughout_and_stay_in_range(kind):
    formula, options = KINDS[kind]
    model, new = fit(rows_of(kind, 3000, 0), formula, **options), rows_of(kind, 6000, 1)
    lower, upper = ends(model, new, level=0.9)
    covered = ((lower <= new["y"]) & (new["y"] <= upper))[np.argsort(new["x"])]
    assert 0.88 < covered.mean() < (0.995 if kind in COARSE else 0.935)
    assert min(third.mean() for third in np.array_split(covered, 3)) > 0.86
    assert lower.min() >= 0
    assert kind != "shares" or upper.max() <= 1
    if np.issubdtype(new["y"].dtype, np.integer):
        assert (np.array([lower, upper]) % 1 == 0).all()
    assert np.array_equal(ends(load(dump(model)), new, level=0.9), (lower, upper))


@pytest.mark.parametrize("method", ["classical", "calibrated"])
def test_with_many_rows_the_ends_are_the_distributions_own(method):
    x = np.array([-0.8, 0.0, 0.8])
    mean, tails = np.exp(1.5 + x), [[0.05], [0.95]]
    counts = fit(rows_of("counts", 6000, 2), "y ~ x", family="poisson")
    found = ends(counts, {"x": x}, level=0.9, interval_method=method)
    assert np.abs(found - stats.poisson.ppf(tails, mean)).max() <= 1
    amounts = fit(rows_of("amounts", 6000, 2), "y ~ x", family="gamma")
    found = np.array(ends(amounts, {"x": x}, level=0.9, interval_method=method))
    assert found == pytest.approx(stats.gamma.ppf(tails, 2, scale=mean / 2), rel=0.15)


@pytest.mark.parametrize("kind", ["counts", "overdispersed", "amounts"])
def test_a_small_table_gets_classical_intervals_that_cover(kind):
    covered, family = [], KINDS[kind][1]["family"]
    for seed in range(40):
        model, new = (
            fit(rows_of(kind, 25, seed), "y ~ x", family=family),
            rows_of(kind, 200, 99 + seed),
        )
        lower, upper = ends(model, new)
        covered.append(np.mean((lower <= new["y"]) & (new["y"] <= upper)))
    assert "too_few_rows_to_calibrate" in codes(predict(model, new, interval="prediction"))
    assert 0.93 < np.mean(covered) < 0.995


def test_under_a_cluster_they_cover_new_clusters():
    def sites(n, seed):
        random = np.random.default_rng(seed)
        site = np.repeat(np.arange(n), 30)
        traits = {f"x{j}": random.normal(size=n)[site] for j in range(8)}
        level = np.exp(traits["x0"] / 2 + random.normal(size=n)[site] / 2)
        return {**traits, "site": site, "y": level * random.gamma(50, 1 / 50, len(site))}

    def coverage(seed, **options):
        model = fit(sites(25, seed), "y ~ . - site", family="gamma", **options)
        lower, upper = ends(model, new := sites(100, 50 + seed), level=0.9)
        return np.mean((lower <= new["y"]) & (new["y"] <= upper))

    assert np.mean([coverage(seed) for seed in range(5)]) < 0.85
    assert np.mean([coverage(seed, cluster="site") for seed in range(5)]) > 0.88


def test_far_from_the_training_rows_they_widen_without_exploding():
    model = fit(rows_of("amounts", 500, 0), "y ~ x", family="gamma")
    answer = predict(model, {"x": [0, 5]}, interval="prediction")
    near, far = np.divide(answer.upper, answer.predictions)
    assert 2 * near < far < 20 * near


def test_a_yes_or_no_has_none_and_the_link_scale_is_refused():
    rows = rows_of("counts", 300, 0)
    flags = fit(rows | {"y": rows["y"] > 4}, "y ~ x")
    answer = predict(flags, {"x": [0.0]}, interval="prediction")
    assert (answer.lower, codes(answer)) == ([None], ["no_intervals"])
    assert flags.result().verdict.intervals == "not_given"
    with pytest.raises(InvalidError, match="`scale: model`"):
        predict(fit(rows, "y ~ x", family="poisson"), rows, interval="prediction", scale="link")
