"""Synthetic shops, each with a line of its own."""

import numpy as np

from fitline.operations.groups.listing import list_groups


def shops(sizes, seed=0, first=0):
    """The rows are shuffled. The slope of price is about −2, and varies by 0.3 between shops."""
    random, count = np.random.default_rng(seed), len(sizes)
    shop = random.permutation(np.repeat(np.arange(count), sizes))
    n = len(shop)
    level, slope = 50 + 5 * random.normal(size=count), -2 + 0.3 * random.normal(size=count)
    price, heat = 10 + 2 * random.normal(size=n), random.normal(size=n)
    day = np.array(["mon", "tue", "wed"])[random.integers(0, 3, n)]
    y = level[shop] + slope[shop] * (price - 10) + heat + (day == "tue") + random.normal(size=n)
    names = np.array([f"s{number + first:03}" for number in range(count)])
    columns = {"shop": names[shop], "price": price, "heat": heat, "day": day, "y": y}
    return columns | {"w": random.uniform(0.5, 2, n)}


def where(data, chosen):
    return {name: values[chosen] for name, values in data.items()}


def joined(*tables):
    return {name: np.concatenate([one[name] for one in tables]) for name in tables[0]}


def listed(model, sort="key"):
    """By key."""
    groups = list_groups(model, sort, 0, 10_000).groups
    return {", ".join(group.key.values()): group for group in groups}


def figures(answer, field="estimate"):
    return np.array([getattr(row, field) for row in answer.coefficients], dtype=float)
