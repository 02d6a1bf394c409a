"""Synthetic tables, each with one kind of structure for `auto` to find."""

from datetime import datetime, timedelta

import numpy as np

from tests.support.fitting import fit, predict


def planted(kind, n=400, seed=0):
    """The columns, and the mean of y in each row."""
    random = np.random.default_rng(seed)
    x, z = random.uniform(1, 9, (2, n)).round(2)
    g = random.choice(["a", "b", "c"], n)
    data, noise = {"x": x, "z": z, "g": g}, random.normal(size=n)
    match kind:
        case "line":
            mean = 2 * x - z + 3 * (g == "b")
        case "noise":
            mean = np.zeros(n)
        case "curve":
            mean = 4 * np.sin(x) + z
        case "jump":
            mean = x + z + 8 * ((x >= 5) & (g == "b"))
        case "pair":
            mean = (x - 5) * (z - 5)
        case "log":
            mean = np.exp(0.4 * x + 0.3 * z)
            noise = mean * (np.exp(0.2 * noise - 0.02) - 1)
        case "transform":
            data["x"] = np.exp(x)
            mean = 3 * x + z
        case "cap":
            data["x"] = np.where(np.arange(n) % 200 == 7, 40 * x + 50, x)
            mean = 2 * data["x"].clip(max=9) + z
        case "shrink":
            shops = random.integers(0, 80, n)
            data["g"] = np.char.add("shop ", shops.astype(str))
            mean = x + np.random.default_rng(9).normal(0, 0.6, 80)[shops]
        case "ridge":
            more = random.normal(size=(120, n))
            data = {f"x{number}": values for number, values in enumerate(more)}
            mean = 0.07 * more.sum(axis=0)
        case "calendar":
            days = [datetime(2021, 1, 1) + timedelta(int(d)) for d in random.integers(0, 1095, n)]
            data["day"] = [day.date().isoformat() for day in days]
            mean = x + [4 * (day.weekday() > 4) + 3 * (day.month == 12) for day in days]
    return data | {"y": mean + noise}, mean


def auto(data, formula=None, **options):
    return fit(data, formula, auto=True, **options)


def actions(model):
    return [step.action for step in model.summary.auto.steps[1:]]


def predictions(model, data, **options):
    return np.array(predict(model, data, **options).predictions, dtype=float)


def rmse(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
