"""Synthetic shops, and one model of each kind."""

from functools import cache

import numpy as np

from fitline.contract.compare import CompareOptions
from fitline.operations.challenge import challenge
from fitline.operations.drift import drift as drifting
from tests.support.fitting import fit, table


def shops(n, seed, **changed):
    """`changed` maps a feature to what is done to it before the targets follow from it."""
    generator = np.random.default_rng(seed)
    rows = {
        "x": generator.normal(10, 2, n),
        "z": generator.gamma(3, 1, n),
        "g": generator.choice(["a", "b", "c"], n, p=[0.5, 0.3, 0.2]),
        "firm": generator.integers(40, size=n),
    }
    rows |= {name: change(rows[name]) for name, change in changed.items()}
    signal = 2 * rows["x"] + rows["z"] + 3 * (rows["g"] == "b")
    centred, of_firm = (signal - 24) / 5, 0.1 * np.sin(rows["firm"])
    return rows | {
        "w": rows["z"] + 0.5,
        "y": 10 + signal + generator.normal(size=n),
        "amount": np.exp(2 + 0.5 * centred + of_firm + 0.2 * generator.normal(size=n)),
        "visits": generator.poisson(np.exp(1 + 0.5 * np.clip(centred, -9, 9))),
        "sold": generator.random(n) < 1 / (1 + np.exp(-centred)),
    }


KINDS = {
    "plain": {"formula": "y ~ x + z + g"},
    "interactions": {"formula": "y ~ x*z*g"},
    "ratio": {"formula": 'y ~ x + I(z/x) + I(g == "b") + cut(z, c(0, 2, Inf))'},
    "smooths": {"formula": "y ~ s(x, z) + s(g)"},
    "many levels": {"formula": "y ~ x + z + g + C(firm)"},
    "no intercept": {"formula": "y ~ 0 + x + z"},
    "weights": {"formula": "y ~ x + z + g", "weights": "w"},
    "log": {"formula": "log(amount) ~ log(x) + z + g", "scale": "original_mean"},
    "offset": {"formula": "y ~ x + g + offset(z)"},
    "binomial": {"formula": "sold ~ x + z + g"},
    "poisson": {"formula": "visits ~ x + g + offset(log(z))", "family": "poisson"},
    "gamma": {"formula": "amount ~ x*z + g", "family": "gamma"},
    "shrunk family": {"formula": "sold ~ x + z + g", "solver": "ridge", "alpha": 0.1},
    "robust": {"formula": "y ~ x + z + g", "solver": "robust"},
    "lasso": {"formula": "y ~ x + z + g", "solver": "lasso", "alpha": 0.5},
    "pls": {"formula": "y ~ x + z + g", "solver": "pls"},
    "descent": {"formula": "y ~ x + z + g", "solver": "batch"},
    "selection": {"formula": "y ~ x + z + g + firm", "select": "bic", "test_size": 0.2},
    "auto": {"target": "amount", "features": ["x", "z", "g"], "auto": True},
    "by": {"formula": "y ~ x + z", "by": ["g"]},
    "weighted by": {"formula": "log(amount) ~ x + z", "by": ["g"], "weights": "w"},
    "absorbed": {"formula": "y ~ x + z + g | firm", "cluster": "firm"},
    "log absorbed": {"formula": "log(amount) ~ x + z | firm + g", "weights": "w"},
}
TRAINING = shops(1500, 0)


@cache
def model(kind):
    return fit(TRAINING, **KINDS[kind])


def drift(fitted, rows):
    return drifting(fitted, table(rows))


def compared(models, rows, **options):
    ids = [one.model_id for one in models]
    return challenge(models, table(rows), CompareOptions(model_ids=ids, **options))


def features_of(rows):
    return {name: rows[name] for name in ("x", "z", "g", "firm")}


def found(answer, drifted=True):
    return [(one.code, one.column) for one in answer.findings if one.drifted == drifted]


def finding(answer, code):
    return next(one for one in answer.findings if one.code == code)


def shifts(answer):
    return {one.name: one.shift for one in answer.features}


def named(answer):
    return [one.name for one in answer.features if one.drifted]
