"""Each contender fits the training rows, and gives its predictions and the fit's CPU seconds."""

import subprocess
import tempfile
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks.accuracy.tables import as_table
from fitline.contract.options import FitOptions, PredictOptions
from fitline.errors import InvalidError
from fitline.operations.fit import fit
from fitline.operations.predict import predict


def auto(train, test, target, family=None):
    options = FitOptions(target=target, auto=True, family=family)
    return _fitline(train, test, options, PredictOptions())


def ols(train, test, target):
    return _fitline(train, test, FitOptions(target=target), PredictOptions(unseen="average"))


def glm(train, test, target, family):
    """With the ridge that the refusal offers, where the rows are separated."""
    options, asked = {"target": target, "family": family}, PredictOptions(unseen="average")
    try:
        return _fitline(train, test, FitOptions(**options), asked)
    except InvalidError as error:
        return _fitline(train, test, FitOptions(**options | error.extra["remedy"]), asked)


def _fitline(train, test, options, asked):
    """The time includes parsing the cells of a CSV file, which the peers are spared."""
    table = as_table(train)
    model, seconds = _timed(lambda: fit(table, options))
    return np.array(predict(model, as_table(test), asked).predictions, dtype=float), seconds


def boosting(train, test, target):
    return _estimator(HistGradientBoostingRegressor(random_state=0), train, test, target)


def family_boosting(train, test, target, family):
    if family != "binomial":
        estimator = HistGradientBoostingRegressor(loss=family, random_state=0)
        return _estimator(estimator, train, test, target)
    estimator = HistGradientBoostingClassifier(random_state=0)
    seconds = _estimator(estimator, train, test, target)[1]
    return estimator.predict_proba(test.drop(columns=target))[:, 1], seconds


def ebm(train, test, target):
    from interpret.glassbox import ExplainableBoostingRegressor

    return _estimator(ExplainableBoostingRegressor(n_jobs=1), train, test, target)


def _estimator(estimator, train, test, target):
    _, seconds = _timed(lambda: estimator.fit(train.drop(columns=target), train[target]))
    return estimator.predict(test.drop(columns=target)), seconds


def bam(train, test, target):
    rows = pd.concat([train, test])
    rows = pd.concat([rows.pop(target), rows], axis=1)
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := Path(folder, "rows.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("bam.R"), path, str(len(train))]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, *predictions = map(float, printed.split())
    return np.array(predictions), seconds


def _timed(work):
    started = process_time()
    return work(), process_time() - started
