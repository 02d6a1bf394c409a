"""Large arrays are parsed in pieces, which must not show."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.requests import arrays
from fitline.requests.schemas import FitRequest
from tests.api.test_fast_paths import bodies, decoded, outcome

pytest.importorskip("simdjson")


@settings(max_examples=500)
@given(bodies(), st.integers(1, 12))
def test_any_cuts_give_the_ordinary_answer_or_error(text, size):
    ordinary = outcome(lambda: decoded(text, FitRequest, large=10**9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "_PIECE_BYTES", size)
        assert outcome(lambda: decoded(text, FitRequest, large=0)) == ordinary


@pytest.mark.parametrize("indent", [None, 1])
def test_many_pieces_beside_escaped_names(indent):
    x = np.random.default_rng(0).normal(size=(20_000, 2))
    body = {"feature_names": ["X", 'é "y": ['], "y": x[:, 0].tolist(), "X": x.tolist(), "cv": 2}
    fields = arrays.parse_with_arrays(json.dumps(body, indent=indent).encode())
    assert fields | {name: fields[name].tolist() for name in "Xy"} == body


@pytest.mark.parametrize(
    "text",
    [
        b'{"X": [[1], [2],]}',
        b'{"X": [1, 2,]}',
        b'{"X": [1,, 2]}',
        b'{"X": [[1] [2]]}',
        b'{"X": [[1], [2]], [3]}',
        b'{"X": [[1], 2]}',
        b'{"X": [1, [2]]}',
        b'{"X": [[1], [2, 3]]}',
        b'{"X": [[1], []]}',
        b'{"data": {"X": [1, 2], "y": [3, 4]}}',
        b'{"clip": {"X": [1, 2]}, "X": [3, 4]}',
        b'{"clip": {"y": [1, 2]}, "X": [3, 4]}',
    ],
)
@pytest.mark.parametrize("size", [1, 100])
def test_what_is_not_plainly_arrays_is_declined(text, size, monkeypatch):
    monkeypatch.setattr(arrays, "_PIECE_BYTES", size)
    assert arrays.parse_with_arrays(text) is None
