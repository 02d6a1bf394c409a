"""The profile: streamed, appended to, exported and absent."""

import gzip
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from tests.drift.helpers import (
    KINDS,
    TRAINING,
    drift,
    features_of,
    finding,
    model,
    named,
    shifts,
    shops,
)
from tests.streams.helpers import streamed
from tests.support.fitting import codes, fit, predict, table

MOVED = shops(1000, 1, x=lambda x: x + 2)


@pytest.mark.parametrize("kind", ["weights", "log", "weighted by", "selection"])
def test_it_is_the_same_streamed_and_in_memory(kind, tmp_path):
    rows = shops(7000, 2)
    frame = pl.DataFrame(rows).with_columns(pl.col("z").replace(rows["z"][::50], None))
    for at, part in enumerate(frame.iter_slices(1900)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    held = fit(frame.to_dict(as_series=False), **KINDS[kind]).profile
    for name, value in asdict(streamed(tmp_path, **KINDS[kind]).profile).items():
        own = getattr(held, name)
        assert value == (own if isinstance(own, tuple | None) else pytest.approx(own)), name


@pytest.mark.parametrize("first", [60, 1200])
@pytest.mark.parametrize("kind", ["plain", "weights", "log", "by", "weighted by", "offset"])
def test_after_an_append_it_is_of_all_the_rows(kind, first):
    old, new = (
        shops(first, 3),
        shops(1200, 4, x=lambda x: x + 3, g=lambda g: np.where(g == "c", "0", g)),
    )
    grown = append(fit(old, **KINDS[kind]), table(new))
    both = {name: np.concatenate([old[name], new[name]]) for name in old}
    answer = drift(storage.load(storage.dump(grown)), features_of(both))
    assert answer.drifted is False
    assert max(one.psi for one in answer.features) < 0.005
    assert answer.predictions.shift == pytest.approx(0, abs=0.005 * answer.predictions.mean)
    assert {one.name: one.training_mean for one in answer.features}["x"] == pytest.approx(
        both["x"].mean()
    )
    assert "x" in named(drift(grown, features_of(shops(1000, 5))))


def test_a_sample_gives_a_large_fits_mean_prediction_closely():
    rows = shops(40_000, 6)
    fitted = fit(rows, "log(amount) ~ x + z + g")
    exact = np.mean(predict(fitted, rows, scale="original").predictions)
    assert drift(fitted, MOVED).predictions.training_mean == pytest.approx(exact, rel=0.002)


def test_it_is_small_and_holds_no_rows_value():
    fitted = fit(TRAINING, "log(amount) ~ x + z + g", keep_sample=False)
    without = fitted.model_copy(update={"profile": None})
    assert len(storage.dump(fitted)) - len(storage.dump(without)) < 1500
    imported = storage.load(storage.export(fitted))
    assert drift(imported, MOVED) == drift(fitted, MOVED)
    cells = np.concatenate([TRAINING[name] for name in ("x", "z", "amount")])
    for edges, name in zip(imported.profile.edges, imported.profile.names, strict=True):
        cuts = (edges[::2] + edges[1::2]) / 2
        assert not np.isclose(cuts[:, None], cells, rtol=1e-12, atol=0).any()
        assert np.sort(TRAINING[name])[2] < cuts.min() < cuts.max() < np.sort(TRAINING[name])[-3]
    assert storage.load(storage.export(fitted, sums=False)).profile is None
    assert fit(shops(19, 0), "y ~ x").profile is None


@pytest.mark.parametrize(
    "change", [{"names": ("x",)}, {"below": np.full((3, 18), 2.0)}, {"means": np.ones(4)}]
)
def test_a_damaged_profile_is_refused(change):
    fitted = model("plain")
    damaged = fitted.model_copy(update={"profile": replace(fitted.profile, **change)})
    with pytest.raises(InvalidError, match="`profile` is damaged"):
        storage.load(storage.dump(damaged))


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_profile_the_summary_still_shows_a_move(kind):
    fitted = model(kind).model_copy(update={"profile": None})
    reduced = storage.load(storage.export(model(kind), sums=False))
    for one in (fitted, reduced):
        fresh = drift(one, shops(1000, 7))
        assert not fresh.drifted
        assert "no_profile" in codes(fresh)
        scaled = features_of(shops(300, 8, x=lambda x: 100 * x))
        assert kind == "auto" or named(drift(one, scaled)) == ["x"]
    assert drift(reduced, shops(1000, 7)).drifted is None
    if not fitted.design.weights and kind != "smooths":
        assert named(drift(fitted, features_of(MOVED))) == ["x"]


def test_without_a_profile_linear_shifts_are_as_exact_and_units_are_named():
    bare = model("plain").model_copy(update={"profile": None})
    assert shifts(drift(bare, MOVED)) == pytest.approx(shifts(drift(model("plain"), MOVED)))
    scaled = features_of(shops(300, 8, x=lambda x: 5 * x))
    assert finding(drift(bare, scaled), "unit_changed").evidence["factor"] == 5
    logged = drift(model("log").model_copy(update={"profile": None}), features_of(MOVED))
    assert (logged.predictions.scale, codes(logged)[-1]) == ("model", "shifts_on_model_scale")


def test_the_models_of_earlier_releases_are_judged_by_their_summaries():
    folder = Path(__file__).parents[1] / "model"
    recorded = json.loads(gzip.decompress((folder / "format_2" / "kinds.json.gz").read_bytes()))
    del recorded["kinds"]["profile"]
    exports = [(one["export"], recorded["rows"]) for one in recorded["kinds"].values()]
    for text, rows in exports:
        old = storage.load(text.encode())
        same = drift(old, rows)
        assert not same.drifted
        assert "no_profile" in codes(same)
        assert "x" in named(drift(old, rows | {"x": [5 * x for x in rows["x"]]}))
    rows = json.loads((folder / "format_1" / "answers.json").read_text())["rows"]
    for name in ("rich", "descent", "components", "wide"):
        old = storage.load((folder / "format_1" / f"{name}.json").read_bytes())
        answer = drift(old, [one | {"a": 100 * float(one["a"])} for one in rows] * 20)
        assert "a" in named(answer)
        assert "no_profile" in codes(answer)
