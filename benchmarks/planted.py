"""Synthetic tables that are healthy, or have one planted fault."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit


@dataclass
class Draw:
    """Three independent features and normal errors, for a scenario to alter."""

    generator: np.random.Generator
    n: int
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.a = self.generator.uniform(1, 10, self.n)
        self.b, self.c, self.errors = self.generator.normal(size=(3, self.n))

    def table(self, errors=None, signal=None, **columns):
        columns = {"a": self.a, "b": self.b, "c": self.c, **columns}
        signal = 5 + columns["a"] + 2 * self.b if signal is None else signal
        return {**columns, "y": signal + (self.errors if errors is None else errors)}

    def drifting(self, correlation):
        return lfilter([1], [1, -correlation], self.errors)


def with_categories(d):
    group = d.generator.integers(0, 4, d.n)
    d.options["categorical"] = ["group"]
    return d.table(signal=d.a + group % 3, group=group.astype(float))


def firms(*, term=True, shared=None):
    """From 20 to 200 firms, shuffled. `shared` turns a firm's noise into its errors and its b."""

    def make(d):
        size = max(5, d.n // 200)
        firm = np.arange(d.n) // size
        if shared:
            d.errors, d.b = (shared(values.reshape(-1, size)).ravel() for values in (d.errors, d.b))
        d.options |= {"categorical": ["firm"]} if term else {"features": ["a", "b", "c"]}
        order = d.generator.permutation(d.n)
        return {name: values[order] for name, values in d.table(firm=firm * 1.0).items()}

    return make


def with_slopes_by_firm(d):
    table = firms()(d)
    slopes = d.generator.normal(size=d.n)[table["firm"].astype(int)]
    return table | {"y": table["y"] + 2 * slopes * table["b"]}


def with_a_leak(make):
    def table(d):
        columns = d.table()
        return columns | {"leak": make(columns["y"], d.generator.normal(size=d.n))}

    return table


def with_target(make):
    return lambda d: d.table(signal=0, errors=make(d).astype(float))


def with_right_weights(d):
    d.options["weights"] = "w"
    return d.table(errors=d.errors * d.a, w=d.a**-2)


def with_ten_features(d):
    extra = 0.4 * d.b + 0.9 * d.generator.normal(size=(7, d.n))  # the VIF of b is 2.4
    return d.table(**{f"x{j}": values for j, values in enumerate(extra)})


def sorted_by_the_target(d):
    table = d.table()
    return {name: values[np.argsort(table["y"])] for name, values in table.items()}


def sorted_curve(shape):
    def make(d):
        a = np.sort(d.a)
        return d.table(signal=shape(a) + d.b, a=a)

    return make


def with_a_typo(d):
    table = d.table()
    table["a"][d.generator.integers(d.n)] *= 100
    return table


def with_a_wild_target(d):
    table = d.table()
    table["y"][np.argmax(d.b)] += 3 * np.sqrt(d.n)
    return table


Scenario = Callable[[Draw], dict]

HEALTHY: dict[str, Scenario] = {
    "plain": lambda d: d.table(),
    "pure noise": lambda d: d.table(signal=0),
    "a skewed feature": lambda d: d.table(a=d.generator.gamma(2, size=d.n)),
    "ten related features": with_ten_features,
    "categories": with_categories,
    "right weights": with_right_weights,
    "sorted by a feature": lambda d: d.table(a=np.sort(d.a)),
    "sorted by the target": sorted_by_the_target,
    "firms, as a term": firms(),
    "firms, unused": firms(term=False),
    "whole numbers": lambda d: d.table() | {"y": np.round(25 + d.a + 2 * d.b + d.errors)},
    "a close fit": lambda d: d.table(errors=d.errors / 20),
}

FAULTY: dict[str, dict[str, Scenario]] = {
    "multicollinearity": {
        "a near copy": lambda d: d.table(c=d.b + 0.2 * d.c),
        "a near sum": lambda d: d.table(c=d.a / 2 + d.b + 0.2 * d.c),
    },
    "heteroscedasticity": {
        "spread ∝ feature": lambda d: d.table(errors=d.errors * d.a / 2),
        "two groups, 1 : 4": lambda d: d.table(
            errors=d.errors * np.where(d.c > 0, 4, 1), c=(d.c > 0) * 1.0
        ),
    },
    "nonlinearity": {
        "a parabola": lambda d: d.table(signal=0.2 * d.a**2 + d.b),
        "a logarithm": lambda d: d.table(signal=8 * np.log(d.a) + d.b),
        "an interaction": lambda d: d.table(signal=d.a + 0.5 * d.a * d.b),
        "a parabola, sorted": sorted_curve(lambda a: 0.3 * a**2),
        "a sine, sorted": sorted_curve(lambda a: 3 * np.sin(a)),
        "an exponential target": lambda d: d.table(
            errors=0, signal=np.exp(0.3 * d.a + 0.5 * d.b + 0.2 * d.errors)
        ),
    },
    "autocorrelation": {
        "AR(1), 0.6": lambda d: d.table(errors=d.drifting(0.6)),
        "AR(1), 0.8, with a trend": lambda d: d.table(
            errors=d.drifting(0.8), a=np.linspace(1, 10, d.n)
        ),
    },
    "non_normal_residuals": {
        "exponential errors": lambda d: d.table(errors=d.generator.exponential(size=d.n)),
        "t errors, 2 df": lambda d: d.table(errors=d.generator.standard_t(2, d.n)),
    },
    "clustered_errors": {
        "a level for each firm, unused": firms(term=False, shared=lambda e: e + e[:, :1]),
        "a slope for each firm, a term": with_slopes_by_firm,
    },
    "wrong_family": {
        "yes or no": with_target(lambda d: d.b + d.errors > 0),
        "a count": with_target(lambda d: d.generator.poisson(np.exp(0.7 * d.b))),
        "a share": with_target(lambda d: d.generator.binomial(20, expit(2 * d.b)) / 20),
    },
    "negative_predictions": {
        "a gamma target": with_target(lambda d: np.exp(d.b) * d.generator.gamma(5, size=d.n)),
    },
    "leakage": {
        "a noisy copy": with_a_leak(lambda y, noise: 1.2 * y + noise / 10),
        "above the median": with_a_leak(lambda y, _: (y > np.median(y)) * 1.0),
    },
    "influential_rows": {"a feature ×100": with_a_typo, "a wild target": with_a_wild_target},
}


def draw(scenario: Scenario, n: int, seed: int) -> tuple[dict, dict]:
    """A table, and the `/fit` options that go with it."""
    source = Draw(np.random.default_rng([seed, n]), n, {"target": "y"})
    return scenario(source), source.options
