"""`auto` under a family, by held-out deviance, beside the plain GLM and boosting."""

import numpy as np
from sklearn.metrics import log_loss, mean_poisson_deviance

from benchmarks.accuracy import contenders
from benchmarks.accuracy.tables import BY_FAMILY, YES_OR_NO, Case
from benchmarks.speed.measuring import Row

SECTIONS = {
    "binomial": (YES_OR_NO, "Log loss", log_loss),
    "poisson": (BY_FAMILY["poisson"], "Mean deviance", mean_poisson_deviance),
}
_OVER_GLM, _OVER_BOOSTING = 1.02, 1.10


def header(family: str) -> list[str]:
    return ["Table", "Rows", SECTIONS[family][1], "/ GLM's", "/ boosting's", "Time", "/ boosting's"]


def pooled(contender, case: Case, family: str) -> tuple[float, float]:
    """The error over all the folds, and the mean time of a fit."""
    folds = [
        (test[case.target], *contender(train, test, case.target, family))
        for train, test in case.folds()
    ]
    actual, predicted, times = zip(*folds, strict=True)
    return SECTIONS[family][2](np.concatenate(actual), np.concatenate(predicted)), np.mean(times)


def rows(cases, family: str, judged):
    ratios = []
    for case in cases:
        (ours, time), (plain, _), (boosted, boosting_time) = (
            pooled(one, case, family)
            for one in (contenders.auto, contenders.glm, contenders.family_boosting)
        )
        ratios.append((ours / plain, ours / boosted))
        met = [*np.less_equal(ratios[-1], (_OVER_GLM, _OVER_BOOSTING))]
        met.append(time <= max(2, 3 * boosting_time))
        cells = map(judged, [*(f"{one:.3f}" for one in ratios[-1]), f"{time:.2f} s"], met)
        start = [case.name, f"{len(case.frame):,}", f"{ours:.4g}"]
        yield Row([*start, *cells, f"{time / boosting_time:.1f}"], all(met))
    yield Row(["Median", "", "", *(f"{one:.3f}" for one in np.median(ratios, axis=0))])
