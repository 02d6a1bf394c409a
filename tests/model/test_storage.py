import json
import math
from contextlib import suppress
from dataclasses import fields, is_dataclass
from datetime import datetime
from pathlib import Path

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError, InvalidError
from fitline.model import Model, storage
from fitline.model.verdict import judge
from fitline.operations.append import append
from fitline.operations.diagnose import diagnose
from tests.model.record_stores import FITS, synthetic_rows
from tests.support.fitting import assert_contains, fit, predict, row_diagnostics, table

FORMAT_1 = Path(__file__).parent / "format_1"
RECORDED = json.loads((FORMAT_1 / "answers.json").read_text())
RICH = (FORMAT_1 / "rich.json").read_text()
ROWS = synthetic_rows()
MODELS = {name: fit(ROWS, **options) for name, options in FITS.items()}


def put(document, path, value):
    for step in path[:-1]:
        document = document[step]
    document[path[-1]] = value


def edited(model, path, value):
    """As a store of a later release, or a damaged one, might hold it."""
    document = msgpack.unpackb(storage.dump(model))
    put(document, path, value)
    return msgpack.packb(document)


def refusal(data):
    with pytest.raises(InvalidError) as caught:
        storage.load(data if isinstance(data, bytes) else json.dumps(data).encode())
    return caught.value


@pytest.mark.parametrize("name", RECORDED["models"])
def test_a_model_of_format_1_opens_whole_and_answers_as_it_did(name):
    stored, recorded = (FORMAT_1 / f"{name}.json").read_bytes(), RECORDED["models"][name]
    model, old = storage.load(storage.dump(storage.load(stored))), json.loads(stored)
    old["summary"]["created_at"] = datetime.fromisoformat(old["summary"]["created_at"])
    assert_contains(model.summary.model_dump(), old["summary"])
    assert_contains(model.checks.model_dump(), old["checks"])
    assert [notice.model_dump() for notice in model.warnings] == old["warnings"]
    assert_contains(model.options.model_dump(), old["options"])
    for field, values in (old["sample"] or {}).items():
        np.testing.assert_array_equal(
            np.array(getattr(model.sample, field), dtype=float), np.array(values, dtype=float)
        )
    answer = predict(model, RECORDED["rows"], interval="prediction", scale="original_mean")
    for field, values in recorded.items():
        found, expected = np.array([getattr(answer, field), values], dtype=float)
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert append(model, table(RECORDED["rows"])).summary.n_obs > model.summary.n_obs


@pytest.mark.parametrize(
    ("path", "words"),
    [
        (("summary", "coefficients", 1, "estimate"), "estimates were changed"),
        (("equation", "theta", 0), "intercept was changed"),
        (("equation", "inference", "error_variance"), "variance or the covariance was changed"),
        (("equation", "inference", "robust", "factor", 1, 0), "covariance was changed"),
        (("state", "r", 1, 2), "sums were changed"),
        (("equation", "hat", 0), "not a whole Fitline model"),
        (("design", "terms", 0, "variables", 0), "design.terms"),
    ],
)
def test_an_edited_model_of_format_1_is_refused(path, words):
    document = json.loads(RICH)
    put(document, path, 12.5)
    assert words in refusal(document).detail


@pytest.mark.parametrize("name", MODELS)
def test_a_stored_model_answers_the_same_to_the_bit(name):
    model = MODELS[name]
    again, imported = storage.load(storage.dump(model)), storage.load(storage.export(model, True))
    assert (again.result(), diagnose(again)) == (model.result(), diagnose(model))
    assert row_diagnostics(again, ROWS) == row_diagnostics(model, ROWS)
    expected = predict(model, ROWS, interval="prediction")
    assert predict(again, ROWS, interval="prediction") == expected
    assert predict(imported, ROWS, interval="prediction") == expected
    assert (imported.result(), imported.sample) == (model.result(), None)


def leaves(value, path=()):
    """Every field, and the first few entries of every list."""
    entries = enumerate(value[:3]) if isinstance(value, list) else []
    for step, part in value.items() if isinstance(value, dict) else entries:
        yield (*path, step), part
        yield from leaves(part, (*path, step))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_stores_no_prose_and_none_of_the_contracts_classes(name):
    model = MODELS[name]
    stored = leaves(msgpack.unpackb(storage.dump(model)))
    # A remedy's new terms are parts of a formula.
    texts = [v for path, v in stored if isinstance(v, str) and "new" not in path]
    assert [text for text in texts if " " in text and "~" not in text] == []

    def modules(value):
        yield type(value).__module__
        parts = [getattr(value, f.name) for f in fields(value)] if is_dataclass(value) else []
        for part in value if isinstance(value, tuple | list) else parts:
            yield from modules(part)

    found = set(modules([getattr(model, field) for field in Model.model_fields]))
    assert "fitline.fitting.state" in found
    assert not [module for module in found if module.startswith("fitline.contract")]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"covariance": "hc3"},
        {"covariance": "cluster", "cluster": "g"},
        {"solver": "ridge", "alpha": 0.1},
        {"solver": "pcr", "n_components": 590},
        {"fit_intercept": False, "covariance": "hac"},
    ],
    ids=str,
)
def test_a_wide_model_takes_under_nine_bytes_for_each_pair_of_coefficients(options):
    generator = np.random.default_rng(0)
    levels = np.append(np.arange(600), generator.integers(0, 400, 700))  # 200 hold one row
    x, y = generator.normal(size=(2, len(levels)))
    model = fit({"x": x, "g": levels, "y": y}, "y ~ x + C(g)", **options)
    assert len(storage.dump(model)) < 9 * 601**2


def test_any_edit_of_an_export_is_refused():
    text = storage.export(MODELS["robust"], sums=True)
    paths = [(path, v) for path, v in leaves(json.loads(text)) if type(v) in (int, float, str)]
    assert (("equation", "inference", "error_variance")) in dict(paths)
    assert (("equation", "inference", "robust", "factor", "values")) in dict(paths)
    for path, value in paths[1:]:  # The first is the format's version.
        document = json.loads(text)
        put(document, path, f"A{value}" if isinstance(value, str) else value * 1.000001 + 1e-9)
        assert "`digest`" in refusal(document).detail
    document = json.loads(text)
    del document["digest"]
    assert "`digest`" in refusal(document).detail


def test_an_export_may_be_rewritten_by_any_json_tool():
    def as_javascript_writes(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    text = storage.export(MODELS["selected"])
    document = json.loads(text, parse_float=as_javascript_writes)
    rewritten = json.dumps(document, indent=2, sort_keys=True).encode()
    assert storage.load(rewritten).result() == storage.load(text).result()


@pytest.mark.parametrize(
    ("path", "value", "words"),
    [
        (("format_version",), 99, "format version 99"),
        (("equation", "link"), "logit", "equation.link"),
        (("design", "variables", 0, "kind"), "spline", "spline"),
        (("design", "variables", 0, "expression", "operation"), "erf", "operation"),
    ],
)
def test_what_would_change_predictions_is_refused_as_newer(path, value, words):
    error = refusal(edited(MODELS["plain"], path, value))
    assert error.code == "unknown_format_version"
    assert "newer Fitline" in error.detail
    assert words in error.detail


@pytest.mark.parametrize(
    "path", [("request", "later_option"), ("request", "solver"), ("sections", "lineage")]
)
def test_a_later_option_or_section_is_kept_and_does_not_stop_predictions(path):
    model = storage.load(edited(MODELS["plain"], path, "later"))
    model = storage.load(storage.export(model, True))
    assert json.loads(storage.export(model))[path[0]][path[1]] == "later"
    assert predict(model, ROWS) == predict(MODELS["plain"], ROWS)
    with pytest.raises(InvalidError, match=f"newer Fitline.*{path[1]}"):
        append(model, table(ROWS))


def test_a_later_finding_is_named_and_never_passes_as_sound():
    healthy = fit(ROWS, "log(y) ~ x")
    assert judge(healthy).grade == "sound"
    model = storage.load(
        edited(healthy, ("faults",), [{"code": "from_the_future", "evidence": {}}])
    )
    assert [finding.code for finding in diagnose(model).findings] == ["from_the_future"]
    assert {judgement.grade for judgement in judge(model).judgements} == {"care"}


@pytest.mark.parametrize("number", [2**70, math.nan])
def test_an_import_that_could_not_be_stored_or_exported_is_refused(number):
    document = json.loads(RICH)
    document["options"]["lags"] = number
    assert refusal(document).code == "invalid_model"


@pytest.mark.parametrize("depth", [300, 1000])
def test_an_import_nested_too_deep_to_export_is_refused(depth):
    document = json.loads(storage.export(MODELS["plain"]))
    del document["digest"]
    for _ in range(depth):
        document["sections"] = {"later": document["sections"]}
    with suppress(RecursionError):
        document["digest"] = storage._digest(document)
    with pytest.raises(InvalidError, match="not a whole Fitline model"):
        storage.from_document(document)


@pytest.mark.parametrize(
    ("name", "path", "value", "words"),
    [
        ("plain", ("design", "inputs", 0, "high"), -1.0, "range"),
        ("plain", ("diagnostics", "vif", "values"), np.array([1e308, 1, 1] * 2).tobytes(), "VIF"),
        ("plain", ("diagnostics", "vif", "values"), np.zeros(6).tobytes(), "VIF"),
        ("robust", ("request", "missing"), "fill", "fill"),
        ("stopped", ("sections", "descent", "least_cost"), -1e308, "cost"),
        ("pls", ("sections", "shrinkage", "strength"), 1e308, "n_components"),
    ],
    ids=["range", "huge vif", "zero vif", "fill", "cost", "components"],
)
def test_numbers_that_would_break_a_plot_or_an_append_are_refused(name, path, value, words):
    assert words in refusal(edited(MODELS[name], path, value)).detail


def test_a_model_without_its_shrinkage_predicts_but_takes_no_rows():
    model = storage.load(edited(MODELS["lasso"], ("sections",), {}))
    assert predict(model, ROWS) == predict(MODELS["lasso"], ROWS)
    with pytest.raises(InvalidError, match="lacks its `shrinkage`"):
        append(model, table(ROWS))


def test_an_array_cannot_claim_more_memory_than_was_sent():
    path = ("state", "r", "shape")
    assert "size" in refusal(edited(MODELS["plain"], path, [10**6, 10**6])).detail


JUNK = [None, True, -1, 0, 2, 10**18, 1e308, -1e-320, "", "g", "text", "category", [], [0], {}]
WHOLE = {name: msgpack.unpackb(storage.dump(model)) for name, model in MODELS.items()}
WHOLE["format 1"] = json.loads(RICH)
PLACES = [(name, path) for name, document in WHOLE.items() for path, _ in leaves(document)]


@settings(max_examples=1500)
@given(st.sampled_from(PLACES), st.sampled_from(JUNK))
def test_a_damaged_model_is_refused_or_still_answers(place, junk):
    name, path = place
    document = msgpack.unpackb(msgpack.packb(WHOLE[name]))
    put(document, path, junk)
    rows = RECORDED["rows"] if name == "format 1" else ROWS
    try:
        model = storage.load(msgpack.packb(document))
        answer = predict(model, rows, interval="prediction", explain=True, scale="model")
        diagnose(model), judge(model), storage.export(model), row_diagnostics(model, rows)
        append(model, table(rows)), predict(model, rows, scale="original_mean")
    except FitlineError as error:
        if error.status != 422:
            raise
    else:
        assert all(value is None or math.isfinite(value) for value in answer.upper)
