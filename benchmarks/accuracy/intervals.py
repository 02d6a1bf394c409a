"""How often 95% prediction intervals hold on rows that the model never saw, and at what width.

    python -m benchmarks.accuracy.intervals [ols ridge auto] [--untouched | --family poisson]

Prints Markdown. Each table is scored five-fold, and its folds are pooled.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, train_test_split

from benchmarks.accuracy.tables import BY_FAMILY, Case, as_table, reference_cases, untouched_cases
from fitline.contract.options import FitOptions, PredictOptions
from fitline.operations.fit import fit
from fitline.operations.predict import predict

LEVEL = 0.95
FITS = {"ols": {}, "ridge": {"solver": "ridge"}, "auto": {"auto": True}}


def fitline(options, method, target, train, test):
    """Predictions, lower ends and upper ends."""
    model = fit(as_table(train), FitOptions(target=target, **options))
    asked = PredictOptions(
        interval="prediction", level=LEVEL, interval_method=method, unseen="average"
    )
    answer = predict(model, as_table(test), asked)
    return np.array([answer.predictions, answer.lower, answer.upper], dtype=float)


def mapie(adaptive, target, train, test):
    """Around least squares: one cross-validated width, or widths from a model of the residuals."""
    x, new = (
        pd.get_dummies(rows.drop(columns=target), drop_first=True).to_numpy(float)
        for rows in (train, test)
    )
    y = train[target].to_numpy(float)
    if adaptive:
        x_fit, x_rest, y_fit, y_rest = train_test_split(x, y, test_size=0.5, random_state=0)
        peer = SplitConformalRegressor(
            LinearRegression(), LEVEL, conformity_score="residual_normalized", prefit=False
        )
        np.random.seed(0)
        peer.fit(x_fit, y_fit).conformalize(x_rest, y_rest)
    else:
        folds = KFold(10, shuffle=True, random_state=0)
        peer = CrossConformalRegressor(LinearRegression(), LEVEL, method="base", cv=folds)
        peer.fit_conformalize(x, y)
    middle, ends = peer.predict_interval(new)
    return np.vstack([middle, ends[:, :, 0].T])


def measure(case: Case, method) -> tuple[float, float, float]:
    """Coverage, that in the worst fifth by prediction, and the mean interval score."""
    folds = list(case.folds())
    middle, lower, upper = np.hstack([method(case.target, *fold) for fold in folds])
    y = np.concatenate([test[case.target] for _, test in folds])
    covered = (lower <= y) & (y <= upper)
    worst = min(fifth.mean() for fifth in np.array_split(covered[np.argsort(middle)], 5))
    missed = np.maximum(lower - y, 0) + np.maximum(y - upper, 0)
    return covered.mean(), worst, (upper - lower + 2 / (1 - LEVEL) * missed).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fits", nargs="*", help=f"default: {', '.join(FITS)}")
    parser.add_argument("--untouched", action="store_true", help="the tables kept from tuning")
    parser.add_argument("--family", choices=BY_FAMILY, help="its own tables, fitted under it")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    methods = {"classical": partial(fitline, {}, "classical")}
    methods |= {name: partial(fitline, FITS[name], None) for name in arguments.fits or FITS}
    methods |= {"MAPIE": partial(mapie, False), "MAPIE, adaptive": partial(mapie, True)}
    cases = untouched_cases() if arguments.untouched else reference_cases()
    if family := arguments.family:
        cases = untouched_cases(BY_FAMILY[family])
        methods = {"classical": methods["classical"]} | {
            f"{family}, {method}": partial(fitline, {"family": family}, method)
            for method in ("classical", "calibrated")
        }

    print("Coverage in %, that of the worst fifth, and the interval score over the classical one\n")
    print(f"| Table | Rows | {' | '.join(methods)} |\n|{'---|' * (len(methods) + 2)}")
    results = []
    for case in cases:
        figures = np.array([measure(case, method) for method in methods.values()])
        results.append(figures * [100, 100, 1 / figures[0, 2]])
        cells = (f"{whole:.1f}, {worst:.1f}, {score:.2f}" for whole, worst, score in results[-1])
        print(f"| {case.name} | {len(case.frame):,} | {' | '.join(cells)} |", flush=True)

    print("\n| Method | Coverage | Worst fifth: median, lowest | Score: geometric mean |")
    print("|---|---|---|---|")
    for name, (whole, worst, score) in zip(methods, np.transpose(results, (1, 2, 0)), strict=True):
        print(
            f"| {name} | {whole.min():.1f} to {whole.max():.1f}% "
            f"| {np.median(worst):.1f}%, {worst.min():.1f}% | {np.exp(np.log(score).mean()):.3f} |"
        )


if __name__ == "__main__":
    main()
