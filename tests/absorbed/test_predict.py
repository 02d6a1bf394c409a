"""Predictions with absorbed effects, and the models that are stored for them."""

import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fitline.contract.options import PredictOptions
from fitline.engine.absorb import precision, schur
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.model.reduced import abridged
from fitline.operations.predict_one import predict_one
from tests.support.fitting import codes, fit, predict, row_diagnostics
from tests.support.panels import panel, rows_of, two_markets

DATA = panel()
NEW = {"firm": ["f003", "f017", "f039"], "year": [2006, 2001, 2004], "x": [0.5, 1.0, -1.0]}
NEW |= {"z": [0.0, 1.0, 0.3], "g": ["a", "b", "c"], "w": [1.0, 2.0, 0.7]}


@pytest.fixture(scope="module")
def model():
    return fit(DATA, "y ~ x + z + g | firm + year")


def ends(answer):
    return np.array([answer.lower, answer.predictions, answer.upper], dtype=float)


@pytest.mark.parametrize("factors", ["firm", "year + firm", "firm + year + g"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_classical_intervals_are_those_of_the_model_with_columns(factors, weights, interval):
    absorbed = fit(DATA, f"y ~ x + z | {factors}", weights=weights)
    plain = fit(DATA, f"y ~ x + z + {factors.replace('year', 'C(year)')}", weights=weights)
    options = {"interval": interval, "interval_method": "classical"}
    assert_allclose(ends(predict(absorbed, NEW, **options)), ends(predict(plain, NEW, **options)))


@pytest.mark.parametrize("method", ["classical", "calibrated"])
@pytest.mark.parametrize("exact", [True, False])
def test_intervals_cover_new_rows_of_a_short_panel(method, exact, monkeypatch):
    monkeypatch.setattr(precision, "MOST_PAIRS", 10**6 * exact)
    data = panel(firms=2000, years=4, share=1)
    held = (np.random.default_rng(0).random((2000, 4)).argsort() < 2).ravel()
    fitted = fit(rows_of(data, ~held), "y ~ x + z | firm + year")
    answer = predict(fitted, rows_of(data, held), interval="prediction", interval_method=method)
    lower, _, upper = ends(answer)
    assert np.mean((lower < data["y"][held]) & (data["y"][held] < upper)) == pytest.approx(
        0.95, abs=0.015
    )


def test_intervals_widen_between_levels_that_few_rows_connect(monkeypatch):
    generator = np.random.default_rng(0)
    worker = np.repeat(np.arange(300), 4)
    data = {"worker": worker, "plant": worker // 3 + (np.arange(1200) % 12 == 0)}
    data["plant"][-12:] = 99
    data |= dict(zip("xy", generator.normal(size=(2, 1200)), strict=True))
    rows = {"worker": [0] * 4, "plant": [0, 10, 50, 99], "x": [0.0] * 4}
    exact = ends(predict(fit(data, "y ~ x | worker + plant"), rows, interval="confidence"))
    monkeypatch.setattr(schur, "MOST_INVERTED", 0)
    drawn = ends(predict(fit(data, "y ~ x | worker + plant"), rows, interval="confidence"))
    widths = exact[2] - exact[0]
    assert widths[-1] > 10 * widths[0]
    assert_allclose(drawn[1], exact[1], rtol=1e-7)
    assert_allclose(drawn[2] - drawn[0], widths, rtol=0.45)


def test_contributions_add_up_with_one_for_each_factor(model):
    answer = predict(model, NEW, explain=True)
    assert list(answer.contributions[0]) == ["Intercept", "x", "z", "g", "firm", "year"]
    assert_allclose([sum(row.values()) for row in answer.contributions], answer.predictions)


def test_a_new_level_follows_unseen(model):
    rows = NEW | {"firm": ["F003 ", "new", None]}
    with pytest.raises(InvalidError, match=r'"new" of "firm", at .*1'):
        predict(model, rows)
    skipped = predict(model, rows, unseen="skip")
    assert skipped.predictions == [predict(model, NEW).predictions[0], None, None]
    assert {"unseen_levels", "missing_values"} <= set(codes(skipped))
    options = {"unseen": "average", "interval": "prediction", "interval_method": "classical"}
    ours = ends(predict(model, rows, **options))
    theirs = ends(predict(fit(DATA, "y ~ x + z + g + firm + C(year)"), rows, **options))
    assert_allclose(ours[1], theirs[1])
    assert_allclose(ours, theirs, rtol=0.01)


@pytest.mark.parametrize("factors", ["worker + plant", "year + plant + worker"])
@pytest.mark.parametrize("inverted", [1000, 0])
def test_levels_of_disconnected_sets_are_not_scored_silently(factors, inverted, monkeypatch):
    monkeypatch.setattr(schur, "MOST_INVERTED", inverted)
    model = fit(two_markets(), f"y ~ x | {factors}")
    rows = {"worker": [0, 0, 30], "plant": [2, 4, 4], "year": [1, 1, 1], "x": [0.0] * 3}
    with pytest.raises(InvalidError, match='"4" of "plant"') as caught:
        predict(model, rows)
    assert caught.value.code == "unidentified_levels"
    skipped = predict(model, rows, unseen="skip")
    assert [value is None for value in skipped.predictions] == [False, True, False]
    averaged = predict(model, rows, unseen="average", interval="confidence")
    assert codes(skipped) == codes(averaged) == ["unidentified_levels"]
    assert averaged.upper[1] - averaged.lower[1] > 1.5 * (averaged.upper[0] - averaged.lower[0])
    assert predict_one(model, {k: v[1] for k, v in rows.items()}, PredictOptions()) is None


def test_a_mix_that_only_three_factors_leave_open_is_refused(monkeypatch):
    monkeypatch.setattr(schur, "MOST_INVERTED", 0)
    born = np.unique(DATA["firm"], return_inverse=True)[1] % 7
    model = fit(DATA | {"age": DATA["year"] - born}, "y ~ x | firm + year + age")
    rows = {"firm": ["f003"] * 2, "year": [2004] * 2, "age": [2001, 2002], "x": [0.0] * 2}
    assert [one is None for one in predict(model, rows, unseen="skip").predictions] == [False, True]


def test_an_aliased_feature_that_leaves_its_level_brings_a_warning():
    size = np.unique(DATA["firm"], return_inverse=True)[1] * 0.1
    model = fit(data := DATA | {"size": size}, "y ~ x + size | firm + year")
    assert codes(predict(model, data)) == []
    assert codes(predict(model, NEW | {"size": [0.3, 1.7, 2.0]})) == ["extrapolation"]


@pytest.mark.parametrize("formula", ["y ~ x + z | firm + year", "log(y + 50) ~ x | firm + g^year"])
@pytest.mark.parametrize(
    "options",
    [{}, {"interval": "confidence"}, {"interval": "prediction", "interval_method": "calibrated"}],
)
def test_one_row_has_the_bits_of_a_batch(formula, options):
    model = fit(DATA, formula, cluster="firm")
    batch = predict(model, NEW, **options)
    for at in range(3):
        row = {name: values[at] for name, values in NEW.items()}
        one = predict_one(model, row, PredictOptions(**options))
        assert one == predict(model, [row], **options)
        assert one.predictions == [batch.predictions[at]]
    assert predict_one(model, row | {"firm": "new"}, PredictOptions()) is None


def test_row_diagnostics_are_those_of_the_model_with_columns(model):
    ours = row_diagnostics(model, DATA)
    theirs = row_diagnostics(fit(DATA, "y ~ x + z + g + firm + C(year)"), DATA)
    for name in ("fitted", "residual", "leverage", "studentized_residual", "cooks_distance"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    changed = row_diagnostics(model, DATA | {"x": DATA["x"][::-1]})
    assert "not_training_rows" in codes(changed)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": ["firm", "year"]}])
def test_a_stored_model_answers_the_same(options):
    model = fit(DATA, "y ~ x + g | firm + year", **options)
    answer = predict(model, NEW, interval="prediction", explain=True)
    for stored in (storage.dump(model), storage.export(model)):
        loaded = storage.load(stored)
        assert loaded.summary == model.summary
        for one in (loaded, pickle.loads(pickle.dumps(abridged(loaded)))):
            assert predict(one, NEW, interval="prediction", explain=True) == answer


def test_an_export_keeps_a_singletons_features_to_itself():
    data = {name: [*values.tolist(), values[0].item()] for name, values in DATA.items()}
    data["firm"][-1] = "alone"
    model = fit(data, "y ~ x + z | firm + year")
    exported = storage.export(model)
    effects = json.loads(exported)["equation"]["absorbed"]["effects"]
    assert set(effects) == {"sizes", "values", "weights"}
    loaded = storage.load(exported)
    assert predict(loaded, data).predictions == predict(model, data).predictions
    assert predict(loaded, NEW, interval="prediction").interval_method == "calibrated"


@pytest.mark.parametrize("part", ["levels", "values"])
def test_effects_that_do_not_match_their_levels_are_refused(model, part):
    document = storage._document(model, bytes)
    effects = document["equation"]["absorbed"]["effects"]
    if part == "levels":
        document["design"]["absorbed"][0]["levels"].pop()
    else:
        effects["values"] = effects["of_columns"]
    with pytest.raises(InvalidError, match="effects"):
        storage.from_document(document, is_export=False)
