"""Synthetic rows with a target for each family."""

import numpy as np

FAMILIES = ["binomial", "poisson", "gamma"]


def family_data(n=300, seed=0):
    """Each target is named for its family, and has the same linear predictor."""
    generator = np.random.default_rng(seed)
    a, b = generator.normal(size=(2, n))
    g, t = generator.choice(["p", "q", "r"], n), generator.uniform(0.5, 2, n)
    mean = t * np.exp(0.6 * a - 0.4 * b + 0.5 * (g == "q"))
    return {
        "a": a,
        "b": b,
        "g": g,
        "t": t,
        "w": generator.integers(1, 4, n),
        "binomial": generator.binomial(1, mean / (1 + mean)),
        "poisson": generator.poisson(mean),
        "gamma": generator.gamma(3, mean / 3),
    }
