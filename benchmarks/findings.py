"""How often findings are raised on healthy and on faulty synthetic data, and how remedies fare.

Usage: python -m benchmarks.findings [--trials 200]
"""

import argparse
import sys
from collections import Counter

import numpy as np

from benchmarks.planted import FAULTY, HEALTHY, draw
from fitline.contract.options import FitOptions
from fitline.operations.fit import fit
from fitline.tables.array_table import ArrayTable
from fitline.tables.table import Arrays

SIZES = (100, 1000, 100_000)
# Five rows of each firm say little of its slope.
NEED_MORE_ROWS = ("a slope for each firm, a term",)


def findings_of(columns, options):
    table = ArrayTable(Arrays(np.array(list(columns.values())).T), list(columns), None)
    return {one.code: one for one in fit(table, FitOptions(**options)).checks.findings}


def outcome(code, scenario, n, seed):
    """Which of `found`, `offered`, `cleared`, `clean` and `time series` came true."""
    columns, options = draw(scenario, n, seed)
    before = findings_of(columns, options)
    if code is None or code not in before:
        return {"found"} if code is None and before else set()
    events = {"found"}
    if code == "nonlinearity" and "autocorrelation" in before:
        events.add("time series")
    if remedy := before[code].remedy:
        merged = {key: value for key, value in (options | remedy).items() if value is not None}
        after = findings_of(columns, merged)
        events.add("offered")
        events |= {"cleared"} if code not in after or after[code].treated else set()
        events |= {"clean"} if after.keys() <= before.keys() else set()
    return events


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="a tenth of it at 100,000 rows")
    trials = {n: max(1, parser.parse_args().trials // (10 if n > 10_000 else 1)) for n in SIZES}
    groups = {None: HEALTHY, **FAULTY}
    print("| Data | Scenario |", " | ".join(f"{n:,} rows" for n in SIZES), "| Remedy |")
    print("|---|---|---|---|---|---|")
    missed, alarms = False, []
    for code, scenarios in groups.items():
        for name, scenario in scenarios.items():
            counts = {
                n: Counter(e for seed in range(trials[n]) for e in outcome(code, scenario, n, seed))
                for n in SIZES
            }
            rates = [counts[n]["found"] / trials[n] for n in SIZES]
            missed |= (
                max(rates) > 0.1 if code is None else min(rates[name in NEED_MORE_ROWS :]) < 0.9
            )
            alarms += [rates] * (code is None)
            cells = " | ".join(f"{rate:.1%}" for rate in rates)
            print(f"| {code or 'healthy'} | {name} | {cells} | {remedies(counts)} |", flush=True)
    overall = np.mean(alarms, axis=0)
    print("| healthy | all together |", " | ".join(f"{rate:.1%}" for rate in overall), "| |")
    return int(missed or overall.max() >= 0.05)


def remedies(counts):
    total = sum(counts.values(), Counter())
    offered, notes = total["offered"], []
    if offered:
        notes.append(f"cleared {total['cleared']} of {offered}")
        notes.append(f"{offered - total['clean']} with a new finding")
    if total["time series"]:
        notes.append(f"{total['time series']} also called autocorrelated")
    return "; ".join(notes)


if __name__ == "__main__":
    sys.exit(main())
