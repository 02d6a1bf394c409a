"""Contributions are written from a matrix, and must read back as the answer's own."""

import json

import numpy as np
import pytest

from fitline.contract.options import PredictOptions
from fitline.operations.predict import predict
from fitline.requests.predictions import predict_as_json
from tests.support.fitting import fit, table

ODD = '100% "é", %b'


@pytest.mark.parametrize("n_rows", [1, 2, 9000])
@pytest.mark.parametrize("first", [1e-9, None])
def test_every_row_reads_back_exactly(n_rows, first):
    model = fit({ODD: [0, 1, 2, 3, 4], "b": [1, 0, 0, 1, 3], "y": [1, 4, 7.5, 9, 13]}, target="y")
    values = np.random.default_rng(0).normal(size=n_rows - 1).tolist()
    rows = table({ODD: [first, *values], "b": [1] * n_rows})
    options = PredictOptions(explain=True, keep=["b"])
    written = json.loads(predict_as_json(model, rows, options).content)
    assert written == predict(model, rows, options).model_dump(mode="json")
    assert (written["contributions"][0] is None) == (first is None)
    for parts, total in zip(written["contributions"][1:], written["predictions"][1:], strict=True):
        assert sum(parts.values()) == pytest.approx(total)
