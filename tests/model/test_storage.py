import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError, InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.diagnose import diagnose
from tests.support.fitting import predict, row_diagnostics, table

FORMAT_1 = Path(__file__).parent / "format_1"
RECORDED = json.loads((FORMAT_1 / "answers.json").read_text())
ROWS = RECORDED["rows"]


def contains(whole, part):
    """Later releases may add fields, but lose none."""
    if isinstance(part, dict):
        return all(key in whole and contains(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(contains, whole, part))
    return whole == part


@pytest.mark.parametrize("name", RECORDED["models"])
def test_a_stored_model_opens_whole_and_answers_as_it_did(name):
    stored, recorded = (FORMAT_1 / f"{name}.json").read_bytes(), RECORDED["models"][name]
    model = storage.load(stored)
    assert contains(json.loads(storage.dump(model)), json.loads(stored))
    answer = predict(model, ROWS, interval="prediction", scale="original_mean")
    for field, values in recorded.items():
        found, expected = np.array([getattr(answer, field), values], dtype=float)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert diagnose(model).findings == model.checks.findings
    assert append(model, table(ROWS)).summary.n_obs > model.summary.n_obs


def test_a_later_format_is_refused_by_name():
    document = json.loads((FORMAT_1 / "rich.json").read_bytes()) | {"format_version": 99}
    with pytest.raises(InvalidError, match="version 99"):
        storage.load(json.dumps(document).encode())


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (("summary", "coefficients", 1, "estimate"), "estimates were changed"),
        (("equation", "theta", 0), "intercept was changed"),
        (("equation", "hat", 0), "equation.hat"),
        (("design", "terms", 0, "variables", 0), "design.terms"),
    ],
)
def test_an_edited_model_is_refused(path, words):
    document = json.loads((FORMAT_1 / "rich.json").read_bytes())
    put(document, path, 12.5)
    with pytest.raises(InvalidError, match=words):
        storage.load(json.dumps(document).encode())


def put(document, path, value):
    for step in path[:-1]:
        document = document[step]
    document[path[-1]] = value


def paths_in(value, path=()):
    """Every field, and the first few entries of every list."""
    entries = enumerate(value[:3]) if isinstance(value, list) else []
    for step, part in value.items() if isinstance(value, dict) else entries:
        yield (*path, step)
        yield from paths_in(part, (*path, step))


RICH = (FORMAT_1 / "rich.json").read_text()
JUNK = [None, True, -1, 0, 2, 10**30, 1e308, -1e-320, "", "g", "text", "category", [], [0], {}]


@settings(max_examples=400)
@given(st.sampled_from(list(paths_in(json.loads(RICH)))), st.sampled_from(JUNK))
def test_a_damaged_model_is_refused_or_still_answers(path, junk):
    document = json.loads(RICH)
    put(document, path, junk)
    try:
        model = storage.load(json.dumps(document).encode())
        answer = predict(model, ROWS, interval="prediction", explain=True, scale="model")
        predict(model, ROWS, scale="original_mean")
        diagnose(model), row_diagnostics(model, ROWS), append(model, table(ROWS))
    except FitlineError as error:
        if error.status != 422:
            raise
    else:
        assert all(value is None or math.isfinite(value) for value in answer.upper)
