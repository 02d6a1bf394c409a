"""A tensor's values and options mean what they do in /predict. All tables are synthetic."""

import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

Y = [10, 20, 30, 12, 22, 32]
MEANS = [11, 21, 31]


def fit(http, values, formula, **options):
    body = {"data": {"g": [*values, *values], "x": [0, 1] * 3, "y": Y}, "formula": formula}
    response = http.post("/fit", json=body | options)
    assert response.is_success, response.text
    return response.json()["model_id"]


@pytest.fixture(params=[True, False], ids=["binary", "JSON"])
def infer(request, server):
    def run(model_id, **arrays):
        inputs = [
            InferInput(
                name, list(array.shape), np_to_triton_dtype(array.dtype)
            ).set_data_from_numpy(array, binary_data=request.param)
            for name, array in arrays.items()
        ]
        return client.infer(model_id, inputs).as_numpy("predictions").tolist()

    with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield run


def ask(http, model_id, datatype, cells, **parameters):
    inputs = [{"name": "g", "datatype": datatype, "shape": [len(cells)], "data": cells}]
    body = json.dumps({"inputs": inputs, "parameters": parameters})
    response = http.post(f"/v2/models/{model_id}/infer", content=body)
    assert response.is_success, response.text
    return {output["name"]: output["data"] for output in response.json()["outputs"]}


@pytest.mark.parametrize(("dtype", "first"), [("int64", 2**53), ("uint64", 2**64 - 3)])
def test_long_ids_keep_every_digit(http, infer, dtype, first):
    ids = [first, first + 1, first + 2]
    model_id = fit(http, ids, "y ~ C(g)")
    assert infer(model_id, g=np.array(ids, dtype)) == pytest.approx(MEANS)


@pytest.mark.parametrize(
    "formula",
    ["y ~ C(g)", "y ~ cut(g, c(0, 0.1, 0.3, 1))", "y ~ I(g > 0.1) + I(g >= 0.7)", "y ~ C(g) + x"],
)
def test_fp32_meets_levels_and_cuts(http, infer, formula):
    model_id = fit(http, [0.1, 0.3, 0.7], formula)
    rows = {"g": [0.1, 0.3, 0.7]} | ({"x": [0, 1, 1]} if "x" in formula else {})
    expected = http.post("/predict", json={"model_id": model_id, "data": rows}).json()
    columns = {name: np.array(cells, np.float32) for name, cells in rows.items()}
    assert infer(model_id, **columns) == expected["predictions"]
    assert infer(model_id, rows=np.column_stack([*columns.values()])) == expected["predictions"]


def test_levels_that_were_fp32_in_training_still_match(http, infer):
    doses = np.array([0.1, 0.3, 0.7], np.float32)
    assert infer(fit(http, doses.tolist(), "y ~ C(g)"), g=doses) == pytest.approx(MEANS)


def test_levels_that_fp32_merges_are_refused(http, infer):
    ids = [2**24, 2**24 + 1, 5]
    with pytest.raises(InferenceServerException, match="cannot tell the levels"):
        infer(fit(http, ids, "y ~ C(g)"), g=np.array(ids[1:], np.float32))


@pytest.mark.parametrize(
    ("datatype", "values"), [("FP64", [1, 2, 3]), ("FP32", [1, 2, 3]), ("BYTES", [*"abc"])]
)
def test_nan_in_json_is_a_gap(http, datatype, values):
    outputs = ask(http, fit(http, values, "y ~ g"), datatype, [values[0], np.nan])
    assert outputs["predictions"] == [pytest.approx(11), None]


@pytest.mark.parametrize(
    ("trained", "cell", "options"),
    [
        ([*"abc"], "z", {"unseen": "average", "interval": "prediction", "level": 0.5}),
        ([*"abc"], "a", {"interval": "prediction", "interval_method": "classical"}),
        ([*"abc"], "a", {"scale": "original"}),
        ([1, 2, 3], "1,500", {"decimal": ","}),
        (["2024-01-01", "2024-02-01", "2024-03-01"], "02/01/2024", {"date_order": "dmy"}),
    ],
)
def test_the_options_of_predict(http, trained, cell, options):
    model_id = fit(http, trained, "log(y) ~ g")
    body = {"model_id": model_id, "data": [{"g": cell}], **options}
    expected = http.post("/predict", json=body).json()
    outputs = ask(http, model_id, "BYTES", [cell], **options)
    assert outputs == {n: expected[n] for n in ("predictions", "lower", "upper") if n in expected}


def test_explain_adds_an_output_for_each_term(http):
    model_id = fit(http, [1, 2, 3], "y ~ g")
    body = {"model_id": model_id, "X": [3], "explain": True}
    (expected,) = http.post("/predict", json=body).json()["contributions"]
    outputs = ask(http, model_id, "FP64", [3, None], explain=True)
    del outputs["predictions"]
    assert outputs == {f"contribution:{term}": [value, None] for term, value in expected.items()}


def test_metadata_lists_every_version(http):
    for _ in range(3):
        fit(http, [1, 2, 3], "y ~ g", name="thrice")
    assert http.delete("/models/thrice@2").is_success
    for path in ("thrice", "thrice/versions/1"):
        assert http.get(f"/v2/models/{path}").json()["versions"] == ["1", "3"]
    assert http.get("/v2/models/example").json()["versions"] == ["1"]
