"""`auto` beside its peers. Prints Markdown, and exits with 1 on a missed target.

    python -m benchmarks.accuracy [reference untouched plain large] [--slow-peers FOLDS]

Real tables are scored five-fold, with their folds pooled. Times are processor seconds of one fit,
with every library held to one thread.
"""

import argparse
import sys
from itertools import islice
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.accuracy import contenders, synthetic
from benchmarks.accuracy.tables import DATA, FOLDS, Case, reference_cases, untouched_cases
from benchmarks.speed.measuring import Row, describe_machine, print_table

SECTIONS = ("reference", "untouched", "plain", "large")
SLOW_PEERS = {"EBM": contenders.ebm, "bam": contenders.bam}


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


def real_rows(cases, worst: float, slow_folds: int):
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
        for peer in SLOW_PEERS.values() if slow_folds else ():
            sums, seconds = squared_errors(peer, case, slow_folds)
            cells += [f"{np.sqrt(ours[:slow_folds].sum() / sums.sum()):.3f}", f"{seconds:.2f} s"]
        yield Row(cells, all(met))
    median = np.median(over_boosting)
    yield Row(["Median", "", judged(f"{median:.3f}", median <= 0.97)], median <= 0.97)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {', '.join(SECTIONS)}")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument(
        "--slow-peers",
        type=int,
        default=0,
        metavar="FOLDS",
        help="also run InterpretML's EBM and mgcv's bam, on this many of the folds",
    )
    arguments = parser.parse_args()
    chosen, folds, met = arguments.sections or SECTIONS, arguments.slow_peers, True
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"unknown sections: {', '.join(unknown)}")
    print(f"{describe_machine()}\n")
    header = ["Table", "Rows", "RMSE / boosting's", "RMSE / OLS's", "Time", "Time / boosting's"]
    for name in SLOW_PEERS if folds else ():
        header += [f"RMSE / {name}'s", f"{name}'s time"]
    with threadpool_limits(1):
        if "reference" in chosen:
            met &= print_table(header, real_rows(reference_cases(arguments.data), 1.10, folds))
        if "untouched" in chosen:
            met &= print_table(header, real_rows(untouched_cases(), np.inf, folds))
        if "plain" in chosen:
            met &= print_table(["Truth", "Table", "Plain or simpler"], synthetic.plain_rows())
    if "large" in chosen:
        header = ["1,000,000 × 20", "Processor time", "Wall time", "Peak memory", "RMSE / noise"]
        met &= print_table(header, synthetic.large_rows())
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
