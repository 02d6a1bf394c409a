"""The Open Inference Protocol, through NVIDIA's client on its defaults."""

import json

import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ROWS = np.array([[55, 10], [90, 35], [70, 1]], np.float64)
INFER = "/v2/models/example/infer"


@pytest.fixture
def triton(server):
    with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


@pytest.fixture(scope="module")
def expected(http):
    request = {"model_id": "example", "X": ROWS.tolist(), "interval": "prediction"}
    return http.post("/predict", json=request).json()


def tensor(name, values, **how):
    made = InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    made.set_data_from_numpy(values, **how)
    return made


def test_health_and_metadata(triton):
    assert triton.is_server_live()
    assert triton.is_server_ready()
    assert triton.is_model_ready("example")
    assert triton.is_model_ready("example", "1")
    assert not triton.is_model_ready("example", "2")
    assert triton.get_server_metadata()["name"] == "fitline"
    inputs = triton.get_model_metadata("example")["inputs"]
    assert [(i["name"], i["datatype"]) for i in inputs] == [("area", "FP64"), ("age", "FP64")]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint8"])
def test_one_tensor_of_any_name_and_type(triton, expected, dtype, binary):
    result = triton.infer("example", [tensor("input-0", ROWS.astype(dtype), binary_data=binary)])
    assert result.as_numpy("predictions").tolist() == expected["predictions"]


def test_a_tensor_for_each_feature_with_chosen_outputs(triton, expected):
    inputs = [tensor("age", ROWS[:, 1:]), tensor("area", ROWS[:, 0].astype(np.int32))]
    outputs = [InferRequestedOutput("upper"), InferRequestedOutput("lower", binary_data=False)]
    result = triton.infer("example", inputs, "1", outputs, request_id="r1")
    assert result.as_numpy("upper").tolist() == pytest.approx(expected["upper"], rel=1e-14)
    assert result.as_numpy("lower").tolist() == pytest.approx(expected["lower"], rel=1e-14)
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("r1", "1")


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_a_large_tensor_with_a_gap(triton, expected, compression):
    rows = np.tile(ROWS, (5000, 1))
    rows[1, 0] = np.nan
    result = triton.infer("example", [tensor("X", rows)], request_compression_algorithm=compression)
    wanted = np.tile(expected["predictions"], 5000)
    wanted[1] = np.nan
    np.testing.assert_array_equal(result.as_numpy("predictions"), wanted)
    assert result.get_response()["parameters"]["warnings"]


@pytest.mark.parametrize("binary", [True, False])
def test_text_features(server, triton, binary):
    rows = {"x": [0, 1, 2, 0, 1, 3], "town": ["Århus"] * 3 + ["Bern"] * 3, "y": [5, 7, 9, 1, 3, 7]}
    model_id = server.fit(data=rows, target="y")["model_id"]
    assert triton.get_model_metadata(model_id)["inputs"][1]["datatype"] == "BYTES"
    towns = tensor("town", np.array(["Bern", "Århus"], object), binary_data=binary)
    result = triton.infer(model_id, [towns, tensor("x", np.array([2.0, 1.0]))])
    assert result.as_numpy("predictions") == pytest.approx([5, 7])


def test_the_client_reads_our_errors(triton):
    with pytest.raises(InferenceServerException, match="no model"):
        triton.infer("absent", [tensor("X", ROWS)])
    with pytest.raises(InferenceServerException, match=r"\[rows, 2\]"):
        triton.infer("example", [tensor("X", ROWS.T.copy())])


@pytest.mark.parametrize(
    ("fields", "binary", "named"),
    [
        ({"data": [1, 2, 3]}, b"", "3 values"),
        ({"data": [[1], [2]]}, b"", "row 0"),
        ({"data": [1, "2"]}, b"", "Element 1"),
        ({"data": [1, 2], "datatype": "BYTES"}, b"", "element 0"),
        ({"data": [1, 2], "shape": [2**39, 2]}, b"", "2 values"),
        ({"data": [1, 2], "datatype": "FP8"}, b"", "datatype"),
        ({}, b"", "either"),
        ({"parameters": {"binary_data_size": 16}}, bytes(15), "15"),
        ({"parameters": {"binary_data_size": 15}}, bytes(15), "15 bytes"),
        ({"parameters": {"binary_data_size": 16}}, np.array([1, np.inf]).tobytes(), "infinite"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\x09\0\0\0a", "element 0"),
    ],
)
def test_a_bad_tensor_gets_the_protocols_error_shape(http, fields, binary, named):
    sent = {"name": "X", "shape": [1, 2], "datatype": "FP64", **fields}
    header = json.dumps({"inputs": [sent]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(header))}
    response = http.post(INFER, content=header + binary, headers=headers)
    assert response.status_code in (400, 422)
    assert list(response.json()) == ["error"]
    assert named in response.json()["error"]
