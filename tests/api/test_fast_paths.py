"""Each fast path gives exactly the ordinary answer or error, or declines."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from fitline.operations.predict import predict
from fitline.operations.predict_one import predict_one
from fitline.requests import decode
from fitline.requests.arrays import parse_with_arrays
from fitline.requests.decode import RequestBody
from fitline.requests.schemas import FitRequest, PredictRequest
from fitline.tables.table import Arrays
from tests.support.fitting import fit


def outcome(work):
    try:
        return work()
    except FitlineError as error:
        return error.status, error.code, error.detail


def mostly(usual, odd):
    return st.integers(0, 14).flatmap(lambda roll: odd if roll == 7 else usual)


def listed(parts):
    return "[" + ", ".join(parts) + "]"


NUMBERS = mostly(
    st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.integers(-9, 9).map(str),
    st.sampled_from(
        [
            *(
                "null",
                "true",
                '"1"',
                '"["',
                "NaN",
                "1e999",
                "1e-999",
                "-0",
                "01",
                "1.",
                "[1]",
                "[]",
            ),
            *("[1, 2]", "{}", "9007199254740993", "18446744073709551615", "1" + "0" * 30),
            *("0.1000000000000000055511151231257827", "2.4703282292062328e-324"),
        ]
    ),
)
FLAT = st.lists(NUMBERS, min_size=1, max_size=3).map(listed)
COLUMN = st.lists(mostly(NUMBERS.map("[{}]".format), NUMBERS), min_size=1, max_size=3).map(listed)
ROWS = st.lists(
    mostly(st.lists(NUMBERS, min_size=2, max_size=2).map(listed), FLAT | NUMBERS),
    min_size=1,
    max_size=3,
)
EXTRAS = st.sampled_from(
    [
        *('"solver": "sgd"', '"level": 0.9', '"seed": 1.0', '"seed": 18446744073709551616'),
        *('"feature_names": ["a[0]", "é"]', '"feature_names": ["\\u005b", "b"]', '"X": [1]'),
        *('"na_values": {"a": ["["], "a": []}', '"y": null', '"data": [{"a": 1}]', '"zz": [[1]]'),
        *('"level": 1e-320', '"\\u0058": [[5]]', '"level": [1e22, -0.0]', '"model_id": "m"'),
    ]
)


@st.composite
def bodies(draw):
    fields = ['"X": ' + draw(mostly(ROWS.map(listed) | FLAT, NUMBERS))]
    fields += draw(
        st.lists(mostly(FLAT | COLUMN, ROWS.map(listed)).map('"y": '.__add__), max_size=1)
    )
    fields += draw(st.lists(EXTRAS, max_size=2))
    start, end = draw(
        mostly(st.just(("", "")), st.sampled_from([("\ufeff", ""), ("[", "]"), ("", ",")]))
    )
    return f"{start}{{{', '.join(draw(st.permutations(fields)))}}}{end}".encode()


def decoded(text, schema, large):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decode, "_LARGE_JSON", large)
        parsed = decode.parse_request(RequestBody(text), schema)
    request, rows = parsed.options, parsed.rows()
    assert isinstance(rows, Arrays)
    y = None if rows.y is None else rows.y.tobytes()
    return request, rows.x.shape, rows.x.tobytes(), y, rows.flat, rows.feature_names


@settings(max_examples=1500)
@given(bodies(), st.sampled_from([FitRequest, FitRequest, PredictRequest]))
def test_simdjson_arrays(text, schema):
    ordinary = outcome(lambda: decoded(text, schema, large=10**9))
    assert outcome(lambda: decoded(text, schema, large=0)) == ordinary


def test_simdjson_arrays_take_clean_bodies_and_decline_what_simdjson_would_flatten():
    pytest.importorskip("simdjson")
    fields = parse_with_arrays(b'{"X": [[1, 2], [3, 4.5]], "y": [1, 2], "features": ["a[0]"]}')
    assert (fields["X"].tolist(), fields["features"]) == ([[1, 2], [3, 4.5]], ["a[0]"])
    assert parse_with_arrays(b'{"X": [1, 2], "y": [[1], [2]]}') is not None
    for x in (b"[[1, 2], [3], [4, 5, 6]]", b"[[1, 2], [[3], 4]]", b"[[1, 2], [[3, 4], []]]"):
        assert parse_with_arrays(b'{"X": %s}' % x) is None


GENERATOR = np.random.default_rng(0)
DATA = {
    "a": GENERATOR.uniform(0.5, 3, 300),
    "b": GENERATOR.uniform(-2, 3, 300),
    "k": np.arange(300) % 40,
    "g": [*GENERATOR.choice(["u", "V", "1.0", "true"], 296), "rare", "scarce", None, None],
    "w": GENERATOR.uniform(1, 2, 300),
}
DATA["y"] = np.exp(DATA["a"] + GENERATOR.normal(size=300))
MODELS = [
    fit(DATA, formula, **options)
    for formula, options in [
        ("y ~ a", {}),
        ("y ~ b + a", {"weights": "w"}),
        ("y ~ 0 + a + b", {"solver": "ridge"}),
        ("y ~ a + b", {"na_values": ["1"], "solver": "sgd", "max_epochs": 1}),
        ("log(y) ~ poly(a, 7) + b * g + I(1/b)", {"missing": "fill", "min_level_count": 2}),
        ("sqrt(y) ~ C(k) + log(a):b + I(a^b)", {"covariance": "hc3"}),
        ("y ~ a + I(2 * a) + g", {}),
        ("I(y/a) ~ g + exp(b)", {"covariance": "hc1"}),
    ]
]
ODD_CELLS = st.sampled_from(
    [
        None,
        True,
        "1",
        " u",
        "U",
        "NA",
        "",
        "(other)",
        "rare",
        0,
        1,
        1.0,
        1e-300,
        1e200,
        10**400,
        float("nan"),
        [],
        99,
    ]
)
CELLS = {
    "a": st.floats(0.6, 2.9) | st.integers(1, 2),
    "b": st.floats(-1.9, 2.9),
    "k": st.integers(0, 39),
    "g": st.sampled_from(["u", "V", "1.0", "true"]),
    "w": st.floats(1, 2),
}
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "interval": st.sampled_from(["confidence", "prediction"]),
        "level": st.just(0.5),
        "scale": st.sampled_from(["original", "original_mean"]),
        "keep": st.lists(st.sampled_from(["g", "k", "a", "K", "*", "absent"]), max_size=2),
    },
)


@settings(max_examples=1500)
@given(
    st.sampled_from(range(len(MODELS))),
    st.fixed_dictionaries({name: mostly(usual, ODD_CELLS) for name, usual in CELLS.items()}),
    st.sampled_from(["record", "mlflow", "row", "flat"]),
    OPTIONS,
)
def test_one_row(number, cells, shape, options):
    model = MODELS[number]
    row = [cells[name] for name in model.features]
    rows = {
        "record": {"data": [cells]},
        "mlflow": {"dataframe_records": [cells]},
        "row": {"X": [row]},
        "flat": {"X": row[:1]},
    }[shape]
    text = json.dumps({"model_id": "m", **rows, **options}).encode()
    parsed = decode.parse_request(RequestBody(text), PredictRequest)
    request = parsed.options
    ordinary = outcome(lambda: predict(model, parsed.rows(), request).model_dump_json())
    found = parsed.single_row(model)
    quick = found and outcome(lambda: predict_one(model, found, request))
    if quick:
        assert (quick if isinstance(quick, tuple) else quick.model_dump_json()) == ordinary


@pytest.mark.parametrize("number", [0, 1, 2, 4, 5, 7])
def test_an_ordinary_row_takes_the_fast_path(number):
    cells = {"a": 1.5, "b": 0.5, "k": 3, "g": "V"}
    assert predict_one(MODELS[number], cells, PredictRequest(model_id="m")) is not None
