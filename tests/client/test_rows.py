"""Every kind of input gives the model that its numbers imply, as JSON and as Arrow."""

import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitline
from fitline.client import payloads

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")

X, Y, Z = [1, 2, 3, 4, 5, 6], [1, 3, 2, 5, 4, 6], [1, 0, 0, 1, 0, 1]
INTERCEPT, SLOPE = 0.4, 31 / 35
GAPPED = [*X, None]
DAYS = [date(1970, 1, 1) + timedelta(days=x) for x in X]
MOMENTS = pd.Series(pd.to_datetime([*DAYS, None]))
ZONED = MOMENTS.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")

# Each means x = 1…6 and then a gap.
COLUMNS = {
    "list": GAPPED,
    "list with nan": [*X, float("nan")],
    "numpy scalars": [*np.array(X, np.int8), np.float32("nan")],
    "decimals": [*map(Decimal, X), Decimal("NaN")],
    "text": [*map(str, X), "NA"],
    "numbers among text": [1, 2.0, "3", 4, 5, 6, "?"],
    "dates": [*DAYS, None],
    "datetimes": [*(datetime(1970, 1, 1 + x, tzinfo=UTC) for x in X), pd.NaT],
    "timedeltas": [*(timedelta(days=x) for x in X), pd.NA],
    "datetime64 scalars": list(np.array(GAPPED, "datetime64[D]").astype("datetime64[ns]")),
    "float16": np.array(GAPPED, np.float16),
    "longdouble": np.array(GAPPED, np.longdouble),
    "big-endian masked": np.ma.masked_equal(np.array([*X, -9], ">i4"), -9),
    "datetime64[D]": np.array(GAPPED, "datetime64[D]"),
    "timedelta64[D]": np.array(GAPPED, "timedelta64[D]"),
    **{
        f"pandas {t}": pd.Series(GAPPED, dtype=t) for t in ("float32", "UInt8", "Float64", "object")
    },
    "pandas sparse": pd.Series(GAPPED, dtype=float).astype("Sparse[float]"),
    "pandas str": pd.Series([*map(str, X), None], dtype="str"),
    "pandas string": pd.Series([*map(str, X), None], dtype="string"),
    "pandas datetime": MOMENTS,
    "pandas ns": MOMENTS.astype("datetime64[ns]"),
    "pandas zoned": ZONED,
    "pandas zoned objects": ZONED.astype(object),
    "pandas period": MOMENTS.dt.to_period("D"),
    "pandas timedelta": MOMENTS - pd.Timestamp(0),
    "polars int": pl.Series("^a$", GAPPED),
    "polars nan": pl.Series([*map(float, X), float("nan")], dtype=pl.Float32),
    "polars decimal": pl.Series(GAPPED).cast(pl.Decimal(9, 2)),
    "polars date": pl.Series([*DAYS, None]),
    "polars zoned": pl.Series([*DAYS, None])
    .cast(pl.Datetime("ns"))
    .dt.convert_time_zone("Asia/Tokyo"),
    "polars duration": pl.Series([*(timedelta(days=x) for x in X), None]),
}


@pytest.fixture(params=[10**9, 0], ids=["json", "arrow"])
def either(request, monkeypatch, client):
    monkeypatch.setattr(payloads, "MOST_JSON_CELLS", request.param)
    return client


def estimates(model):
    return {term: row.estimate for term, row in model.coefficients.items()}


@pytest.mark.parametrize("kind", COLUMNS)
def test_columns(either, kind):
    model = either.fit({"x": COLUMNS[kind], "y": [*Y, 9]}, target="y")
    assert estimates(model) == pytest.approx({"Intercept": INTERCEPT, "x": SLOPE})
    assert model.result.rows_dropped == 1
    expected = [*(INTERCEPT + SLOPE * x for x in X), None]
    assert model.predict({"x": COLUMNS[kind]}).predictions == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "y", "term"),
    [
        (X, Y, "x1"),
        (range(1, 7), tuple(Y), "x1"),
        ([[x] for x in X], [[y] for y in Y], "x1"),
        (np.array(X), np.array(Y)[:, None], "x1"),
        (np.array([X, X], float).T[:, :1], pl.Series("t", Y), "x1"),
        (pd.Series(X, name="a"), pd.Series(Y), "a"),
        (pd.DataFrame(np.array(X)), Y, "0"),
        (pd.DataFrame({("a", "mean"): X}), pd.DataFrame({"b": Y}), "a_mean"),
        (pd.DataFrame({"y": X}, index=[9, 3, 5, 1, 0, 2]), Y, "y"),
        (pl.DataFrame({"^a$": X}), Y, "^a$"),
        (pl.LazyFrame({"a": X}), Y, "a"),
        ([{"a": x} for x in X], Y, "a"),
        (np.array([(x,) for x in X], [("a", "f8")]), Y, "a"),
    ],
)
def test_containers(either, data, y, term):
    model = either.fit(data, y)
    assert estimates(model) == pytest.approx({"Intercept": INTERCEPT, term: SLOPE})
    for handle in (model, either.model(model.model_id)):
        assert handle.score(data, y).r2 == pytest.approx(SLOPE**2)


def test_files(client, tmp_path):
    text = "x;y\n" + "".join(f"{x};{y},0\n" for x, y in zip(X, Y, strict=True))
    path = tmp_path / "line.csv"
    path.write_text(text)
    for file in (path, str(path), text.encode(), io.StringIO(text), io.BytesIO(text.encode())):
        assert estimates(client.fit(file, target="y"))["x"] == pytest.approx(SLOPE)
    with pytest.raises(FileNotFoundError):
        client.fit(tmp_path / "absent.csv", target="y")


@pytest.mark.parametrize(
    ("column", "level"),
    [
        (pd.Categorical([1, 1, 2, 2, 3, 3, None], categories=[3, 2, 1, 7]), "3"),
        (pd.Categorical([*"aabbcc", None], ordered=True), "c"),
        (pd.cut([*X, np.nan], [0, 2, 4, 6]), "(4, 6]"),
        (pl.Series([*"112233", None], dtype=pl.Categorical), "3"),
        (pl.Series([*"aabbcc", None], dtype=pl.Enum([*"cba"])), "c"),
        (np.array([*"aabbcc", ""]), "c"),
    ],
)
@pytest.mark.parametrize("naming", [{"target": "y"}, {"formula": "y ~ g"}])
def test_a_category_gets_group_means(either, column, level, naming):
    model = either.fit({"g": column, "y": [*Y, 9]}, **naming)
    assert estimates(model)[f"g[{level}]"] == pytest.approx(5 - 2)
    assert model.predict({"g": column}).predictions == pytest.approx([2, 2, 3.5, 3.5, 5, 5, None])


def test_json_and_arrow_agree_to_the_bit(client, monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(random.integers(-(10**18), 10**18, 200)),
            "small": random.normal(size=200).astype(np.float32),
            "flag": pd.array(
                random.choice([True, False, None], 200, p=[0.5, 0.45, 0.05]), "boolean"
            ),
            "shop": pd.Categorical(random.integers(3, size=200)),
            "colour": random.choice(["réd", "NA", "1,5"], 200),
            "vector": list(random.normal(size=(200, 3))),
            "nothing": None,
            7: random.normal(size=200),
        }
    )
    answers = []
    for cells in (10**9, 0):
        monkeypatch.setattr(payloads, "MOST_JSON_CELLS", cells)
        model = client.fit(
            frame, target=7, features=frame.columns[:5], na_values=[], level=np.float64(0.9)
        )
        answers.append(model.result.model_dump(exclude={"model_id", "created_at", "links"}))
        answers.append(model.predict(frame, interval="prediction").upper)
    assert answers[:2] == answers[2:]
    assert {"colour[NA]", "shop[2]", "flag", "when"} <= set(model.coefficients)


def test_an_index_counts_only_when_it_is_named(either):
    frame = pd.DataFrame({"max": Z, "y": Y}, index=pd.Index(X, name="x"))
    assert either.fit(frame, target="y").features == ["max"]
    assert either.fit(frame, formula="y ~ . + max").features == ["max"]
    for naming in ({"formula": "y ~ x"}, {"target": "y", "features": "x"}):
        model = either.fit(frame, **naming)
        assert model.predict(frame).predictions[0] == pytest.approx(INTERCEPT + SLOPE)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"formula": "y ~ x2 + x1"},
        {"features": ["x2", "x1"]},
        {"feature_names": ["a", "b"], "formula": "I(`the price`) ~ b + a"},
    ],
)
def test_an_array_keeps_its_order_for_every_caller(either, options):
    array = np.array([X, Z], float).T
    y = array @ [2, 10]
    model = either.fit(array, y, **options)
    for handle in (model, either.model(model.model_id)):
        assert handle.predict(array).predictions == pytest.approx(y)
        assert handle.score(array, y).rmse == pytest.approx(0, abs=1e-9)
    assert either.predict(model.model_id, array).predictions == pytest.approx(y)


def test_an_array_may_keep_columns_that_selection_dropped(either):
    array = np.array([X, [1, 2, 3, 4, 5, 6.1]]).T
    model = either.fit(array, Y, select="vif")
    assert len(model.features) == 1
    assert model.predict(array).predictions[0] == pytest.approx(INTERCEPT + SLOPE, abs=0.05)
    with pytest.raises(fitline.InvalidError, match="3 values"):
        model.predict([[1, 2, 3]])


@pytest.mark.parametrize(
    ("data", "y", "code"),
    [
        (pd.DataFrame({"x": X}), pd.Series(Y)[::-1], "index_mismatch"),
        ({"x": pd.Series(X), "z": pd.Series(Z)[::-1]}, Y, "index_mismatch"),
        (pd.DataFrame({1: X, "1": Z}), Y, "ambiguous_column"),
        (pd.DataFrame({"x": X, "t": Y}), pd.Series(Y, name="t"), "ambiguous_column"),
        (X, Y[:5], "length_mismatch"),
        ([[1, 2], [3]], [1, 2], "ragged_rows"),
        ({"x": X, "z": 1}, Y, "invalid_data"),
        ([{"x": 1}, [2]], [1, 2], "invalid_data"),
        (np.ones((6, 2, 2)), Y, "invalid_data"),
        (None, Y, "invalid_request"),
        (X, np.ones((6, 2)), "invalid_data"),
        (X, "y", "invalid_data"),
        ({"x": [*X[:5], float("inf")]}, Y, "not_finite"),
        ({"x": [*X[:5], 10**400]}, Y, "not_finite"),
        ({"x": [*X[:5], "12kg"]}, Y, "not_a_number"),
        ({"x": [[x] for x in X]}, Y, "nested_cell"),
        ({"x": np.array(X) * 1j}, Y, "nested_cell"),
        (pd.DataFrame({"x": []}), [], "no_rows"),
        (b"x,y\n1,2\n", Y, "invalid_request"),
    ],
)
def test_refusals(either, data, y, code):
    with pytest.raises(fitline.InvalidError) as caught:
        either.fit(data, y)
    assert caught.value.code == code


@pytest.mark.parametrize("options", [{"features": []}, {"weights": ""}, {"weights": np.ones(6)}])
def test_an_option_is_never_lost_on_the_way(either, options):
    with pytest.raises(fitline.InvalidError, match=next(iter(options))):
        either.fit({"x": X, "y": Y}, target="y", **options)
