"""`auto` beside its peers. Prints Markdown, and exits with 1 on a missed target.

    python -m benchmarks.accuracy [reference untouched binomial poisson plain large] [--only TABLE]
    python -m benchmarks.accuracy peers [--folds N] [--only TABLE]

`peers` is slow, and needs R with mgcv. It sets InterpretML's EBM and mgcv's bam beside `auto`.
Real tables are scored five-fold, with their folds pooled. Times are processor seconds of one fit,
with every library held to one thread.
"""

import argparse
import sys
from itertools import islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import contenders, families, synthetic
from benchmarks.accuracy.tables import DATA, FOLDS, Case, reference_cases, untouched_cases
from benchmarks.speed.measuring import Row, describe_machine, print_table

SECTIONS = ("reference", "untouched", *families.SECTIONS, "plain", "large")


def squared_errors(contender, case: Case, folds: int = FOLDS) -> tuple[np.ndarray, float]:
    """Their sum in each fold, and the mean time of a fit."""
    sums, times = [], []
    for train, test in islice(case.folds(), folds):
        predictions, seconds = contender(train, test, case.target)
        sums.append(np.square(predictions - test[case.target].to_numpy()).sum())
        times.append(seconds)
    return np.array(sums), float(np.mean(times))


def judged(text: str, met: bool) -> str:
    return text if met else f"{text} **missed**"


def real_rows(cases, worst: float):
    over_boosting = []
    for case in cases:
        (ours, time), (boosted, boosting_time), (plain, _) = (
            squared_errors(one, case)
            for one in (contenders.auto, contenders.boosting, contenders.ols)
        )
        ratio, over_ols = np.sqrt(ours.sum() / [boosted.sum(), plain.sum()])
        over_boosting.append(ratio)
        met = [ratio <= worst, over_ols <= 1.02, time <= max(2, 3 * boosting_time)]
        cells = map(judged, [f"{ratio:.3f}", f"{over_ols:.3f}", f"{time:.2f} s"], met)
        cells = [case.name, f"{len(case.frame):,}", *cells, f"{time / boosting_time:.1f}"]
        yield Row(cells, all(met))
    median = np.median(over_boosting)
    yield Row(["Median", "", judged(f"{median:.3f}", median <= 0.97)], median <= 0.97)


def peer_rows(cases, folds: int):
    for case in cases:
        ours, time = squared_errors(contenders.auto, case, folds)
        cells = [case.name, f"{time:.2f} s"]
        for peer in (contenders.ebm, contenders.bam):
            sums, seconds = squared_errors(peer, case, folds)
            cells += [f"{seconds:.2f} s", f"{np.sqrt(ours.sum() / sums.sum()):.3f}"]
        yield Row(cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--only", action="append", metavar="TABLE", help="repeat it for each")
    parser.add_argument("--folds", type=int, default=FOLDS, help="how many of them `peers` runs")
    arguments = parser.parse_args()
    chosen, met = arguments.sections or SECTIONS, True
    if unknown := set(chosen) - {*SECTIONS, "peers"}:
        parser.error(f"unknown sections: {', '.join(unknown)}")

    def only(cases):
        return (case for case in cases if case.name in (arguments.only or [case.name]))

    print(f"{describe_machine()}\n")
    header = ["Table", "Rows", "RMSE / boosting's", "RMSE / OLS's", "Time", "Time / boosting's"]
    with threadpool_limits(1):
        if "reference" in chosen:
            met &= print_table(header, real_rows(only(reference_cases(arguments.data)), 1.10))
        if "untouched" in chosen:
            met &= print_table(header, real_rows(only(untouched_cases()), np.inf))
        for family in (name for name in families.SECTIONS if name in chosen):
            cases = only(untouched_cases(families.SECTIONS[family][0]))
            met &= print_table(families.header(family), families.rows(cases, family, judged))
        if "peers" in chosen:
            header = ["Table", "Time", "EBM's time", "RMSE / EBM's", "bam's time", "RMSE / bam's"]
            print_table(header, peer_rows(only(reference_cases(arguments.data)), arguments.folds))
        if "plain" in chosen:
            met &= print_table(["Truth", "Table", "Plain or simpler"], synthetic.plain_rows())
    if "large" in chosen:
        header = ["1,000,000 × 20", "Processor time", "Wall time", "Peak memory", "RMSE / noise"]
        met &= print_table(header, synthetic.large_rows())
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
