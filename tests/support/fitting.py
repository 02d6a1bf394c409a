"""Short ways to call the operations on tables written as Python dicts."""

from dataclasses import asdict

import numpy as np
import pytest

from fitline.contract.options import FitOptions, PredictOptions, ReadOptions, ScoreOptions
from fitline.operations import diagnose, score
from fitline.operations import fit as fitting
from fitline.operations import predict as predicting
from fitline.tables.files import read_file
from fitline.tables.json_table import table_from_json

DESCENT = ["batch", "sgd", "minibatch"]
SHRINKING = ["ridge", "lasso", "elastic_net", "pcr", "pls"]


def table(data):
    """From a dict of columns, a list of records, or a file's path or bytes."""
    if isinstance(data, dict):
        data = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in data.items()}
    if isinstance(data, dict | list):
        return table_from_json(data, ReadOptions())
    return read_file(data, ReadOptions())


def fit(data, formula=None, **options):
    if formula is None:
        options.setdefault("target", "y")
    return fitting.fit(table(data), FitOptions(formula=formula, **options))


def predict(model, data, **options):
    return predicting.predict(model, table(data), PredictOptions(**options))


def scored(model, data, **options):
    return score.score(model, table(data), ScoreOptions(**options))


def row_diagnostics(model, data, **options):
    return diagnose.diagnose_rows(model, table(data), ScoreOptions(**options))


def column(model, field="estimate"):
    """One column of the coefficient table, with NaN for null."""
    return np.array([getattr(row, field) for row in model.summary.coefficients], dtype=float)


def terms(model):
    return [row.term for row in model.summary.coefficients]


def codes(answer):
    return [notice.code for notice in answer.warnings]


def message(answer, code):
    return next(notice.message for notice in answer.warnings if notice.code == code)


def finding(model, code):
    return next(one for one in model.checks.findings if one.code == code)


def merge_patch(request, patch):
    return {key: value for key, value in (request | patch).items() if value is not None}


def linear_data(n=200, p=3, seed=0, noise=1.0):
    """Synthetic: y = 1 + x1 + 2·x2 + … + normal noise."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(p, n))
    y = 1 + np.arange(1, p + 1) @ x + noise * generator.normal(size=n)
    return {**{f"x{j + 1}": x[j] for j in range(p)}, "y": y}


def everything(model):
    """What a model answers and keeps of its rows, as nested lists and dicts."""
    summary = model.summary.model_dump(exclude={"created_at"})
    warnings = [notice.model_dump() for notice in model.warnings]
    state = [asdict(model.design), model.sample and asdict(model.sample)]
    return [summary, warnings, model.checks.model_dump(), state, model.state.hashes]


def assert_contains(found, expected, place=()):
    """A later release may add fields, but loses and changes none."""
    if isinstance(expected, dict):
        for name, part in expected.items():
            assert_contains(found[name], part, (*place, name))
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for at, part in enumerate(expected):
            assert_contains(found[at], part, (*place, at))
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), place
    else:
        assert found == expected, place
