"""Whether the bands and tests of `s()` hold, and what a large fit costs. All rows are synthetic.

python benchmarks/smooths.py [repeats]
"""

import resource
import sys
import time

import numpy as np

from fitline.contract.options import FitOptions, PredictOptions
from fitline.engine.linalg import Vector
from fitline.operations.fit import fit
from fitline.operations.predict import predict
from fitline.tables.array_table import ArrayTable
from fitline.tables.json_table import table_from_json
from fitline.tables.table import Arrays

# Only x and p matter, so each test of another term is a test of a true null.
FORMULA = "y ~ p + s(x) + s(z) + s(g) + s(x, z)"


def small(n: int, seed: int) -> tuple[dict[str, list[object]], Vector]:
    generator = np.random.default_rng(seed)
    x, z = generator.uniform(size=(2, n))
    p, noise = generator.normal(size=(2, n))
    truth = 2 * np.sin(7 * x) + (p + x)
    columns = {"x": x, "z": z, "p": p + x, "y": truth + noise}
    levels = [f"g{level}" for level in generator.integers(10, size=n)]
    return {name: values.tolist() for name, values in columns.items()} | {"g": levels}, truth


def inference(n: int, repeats: int) -> None:
    options, outcomes = FitOptions(formula=FORMULA), []
    for seed in range(repeats):
        columns, truth = small(n, seed)
        table = table_from_json(columns, options)
        model = fit(table, options)
        band = predict(model, table, PredictOptions(interval="confidence"))
        slope = model.summary.coefficients[1]
        rejected = [smooth.p_value < 0.05 for smooth in model.summary.smooths[1:]]
        covered = np.mean((band.lower <= truth) & (truth <= band.upper))
        outcomes.append(
            [covered, slope.ci_low <= 1 <= slope.ci_high, *rejected, bool(model.faults)]
        )
    print(f"| {n:,} | " + " | ".join(f"{share:.1%}" for share in np.mean(outcomes, axis=0)) + " |")


def speed(n: int, k: int) -> None:
    generator = np.random.default_rng(0)
    x = generator.normal(size=(20, n))
    y = sum(np.sin(column) for column in x) + generator.normal(size=n)
    table = ArrayTable(Arrays(x.T, y), [f"x{j}" for j in range(20)], "y")
    formula = "y ~ " + " + ".join(f"s(x{j}, k={k})" for j in range(20))
    started = time.process_time()
    fit(table, FitOptions(formula=formula))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"| {n:,} | {k} | {time.process_time() - started:.2f} s | {peak:.0f} MB |")


if __name__ == "__main__":
    print("| Rows | Knots | Processor time | Peak memory |")
    for rows, knots in [(50_000, 20), (1_000_000, 10), (1_000_000, 20)]:
        speed(rows, knots)
    print("| Rows | Band | Slope | False s(z) | False s(g) | False s(x, z) | Any finding |")
    for rows in (100, 1000):
        inference(rows, int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
