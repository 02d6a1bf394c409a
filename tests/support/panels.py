"""Synthetic panels."""

import numpy as np


def panel(firms=40, years=6, seed=0, share=0.8):
    """y = 2x − z + a firm's effect + a year's + noise, with x related to both. Each firm has its
    first two years, and `share` of the others."""
    generator = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)
    kept = (generator.random(len(firm)) < share) | (year < 2)
    firm, year = firm[kept], year[kept]
    of_firm, of_year = 3 * generator.normal(size=firms), generator.normal(size=years)
    noise = generator.normal(size=(3, len(firm)))
    x, z = noise[0] + of_firm[firm] / 2 + of_year[year], noise[1]
    mean = 10 + 2 * x - z + of_firm[firm] + of_year[year]
    return {
        "firm": np.char.mod("f%03d", firm),
        "year": 2001 + year,
        "x": x,
        "z": z,
        "g": generator.choice(["a", "b", "c"], len(firm)),
        "w": generator.uniform(0.5, 3, len(firm)),
        "mean": mean,
        "y": mean + noise[2],
    }


def rows_of(data, chosen):
    return {name: np.asarray(values)[chosen] for name, values in data.items()}


def two_markets(seed=0):
    """Workers below 20 are only at plants 0 to 2, and the others only at plants 3 to 5."""
    generator = np.random.default_rng(seed)
    worker = np.repeat(np.arange(40), 5)
    plant = generator.integers(0, 3, len(worker)) + 3 * (worker >= 20)
    x, noise = generator.normal(size=(2, len(worker)))
    year = np.tile(np.arange(5), 40)
    y = x + generator.normal(size=40)[worker] + plant + year + noise
    return {"worker": worker, "plant": plant, "year": year, "x": x, "y": y}
