"""Tiny, degenerate and extreme tables under every option: an answer or a refusal, never a crash."""

import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from fitline.model import storage
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.operations.score import training_metrics
from tests.support.fitting import DESCENT, SHRINKING, fit, predict, row_diagnostics, scored

FORMULAS = [
    *("y ~ a", "y ~ 1", "y ~ a + b", "y ~ 0 + a + b", "y ~ a * g", "y ~ 0 + g + a", "y ~ g"),
    *("log1p(y) ~ poly(a, 2) + b", "y ~ C(b) + a", "y ~ a:b + g:b", "sqrt(y) ~ ."),
]


def a_column(generator, n):
    noise = generator.normal(size=n)
    shapes = [noise, np.exp(3 * noise), np.arange(n), noise > 0, np.ones(n), np.zeros(n)]
    shapes += [np.arange(n) == 0, np.round(np.abs(noise) * 30), np.arange(n) ** 2, 1.7e9 + noise]
    unit = generator.choice([1, 1e-99, 1e-30, 1e30, 1e90], p=[0.8, *[0.05] * 4])
    return shapes[generator.integers(len(shapes))] * unit


def a_request(seed):
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    n = pick(1, 2, 3, 4, 5, 8, 20, 40, 150)
    data = {name: a_column(generator, n).tolist() for name in "aby"}
    data["g"] = [f"level {k}" for k in generator.integers(0, pick(1, 2, 3, 40), n)]
    data["w"] = np.abs(a_column(generator, n)).tolist()
    for name in pick("", "", "", "a", "gy"):
        data[name][generator.integers(n)] = None
    solver = pick("ols", "ols", "ols", "ols", *DESCENT, *SHRINKING)
    options = {"formula": pick(*FORMULAS), "solver": solver, "weights": pick(None, None, "w")}
    options |= {"cv": pick(None, None, 2, 3), "test_size": pick(None, None, None, 0.3)}
    options |= {"missing": pick(None, "fill"), "min_level_count": pick(None, None, 2)}
    if solver != "ols":
        options["standardize"] = pick(None, None, False)
    if solver in DESCENT:
        options |= {"max_epochs": 30, "learning_rate": pick(None, None, 0.01, 1e300, 1e-300)}
    if solver in ("ridge", "lasso", "elastic_net"):
        options["alpha"] = pick(None, 0.1, 1e-300, 1e100)
    if solver in ("pcr", "pls"):
        options["n_components"] = pick(None, 1, 9)
    if solver not in SHRINKING:
        options["select"] = pick(None, None, None, "vif", "aic")
        options["covariance"] = pick(None, None, "hc3", "hac", "cluster")
        options["cluster"] = "g" if options["covariance"] == "cluster" else None
    new = data | {"a": a_column(generator, n).tolist(), "b": a_column(generator, n).tolist()}
    return data, options, new


def answers_to(seed):
    data, options, new = a_request(seed)
    model = fit(data, **options)
    try:
        model = storage.load(storage.dump(model))
    except FitlineError as error:
        raise AssertionError("a model must reopen") from error
    yield from (model.result(), training_metrics(model), diagnose(model))
    yield compare([model, model.model_copy(update={"model_id": "twin"})])
    for rows in (data, new):
        yield predict(model, rows, interval="prediction", unseen="skip", explain=True)
        yield predict(model, rows, interval="confidence", unseen="skip", scale="original_mean")
        yield scored(model, rows, unseen="skip", scale="original")
        yield row_diagnostics(model, rows, unseen="skip")


@settings(max_examples=500)
@given(st.integers(0, 2**32))
def test_an_answer_or_a_refusal(seed):
    try:
        for answer in answers_to(seed):
            json.dumps(answer.model_dump(), default=str, allow_nan=False)
    except FitlineError as error:
        if error.status != 422:
            raise
