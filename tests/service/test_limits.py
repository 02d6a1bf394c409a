"""Each limit refuses, on its default, in a service whose processes have little memory."""

import gzip
import io
import sys
import zipfile
import zlib

import psutil
import pytest

from tests.support.http import LINE, answer_to, open_request, problem
from tests.support.server import FITLINE, Server

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

MIB = 2**20
# Less than any of the bodies below would take if it were read whole.
CAPPED = ("prlimit", f"--data={900 * MIB}", FITLINE)
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
FILE_PART = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("capped"), CAPPED, max_stall_seconds=3) as server:
        yield server


@pytest.fixture(autouse=True)
def still_well(capped):
    yield
    capped.fit(**LINE)
    assert psutil.Process(capped.process.pid).memory_info().rss < 250 * MIB


def deflated(mebibytes, block=b"0," * (MIB // 2)):
    """A gzip stream's opening and that many blocks, without compressing each anew."""
    stream = zlib.compressobj(wbits=31)
    first, later = (stream.compress(block) + stream.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + later * (mebibytes - 1)


def upload(server, content, **fields):
    return server.http.post("/fit", files={"file": ("rows", content)}, data=fields)


@pytest.mark.parametrize("path", ["/fit", "/predict", "/metrics", "/diagnostics"])
@pytest.mark.parametrize(("headers", "size"), [({}, 512 * MIB + 1), (FORM, 1100 * MIB)])
def test_a_declared_size_is_refused_before_the_body_comes(capped, path, headers, size):
    with open_request(capped, path, {**headers, "Content-Length": size}) as connection:
        problem(answer_to(connection), 413, "body_too_large")


def test_an_undeclared_file_is_counted_as_it_streams(capped):
    chunks = [FILE_PART, *[b"1,2\n" * (MIB // 4)] * 1025]
    response = capped.http.post("/fit", content=iter(chunks), headers=FORM)
    assert "1,073,741,824" in problem(response, 413, "body_too_large")


def test_a_compressed_body_is_counted_as_it_inflates(capped):
    headers = {"Content-Encoding": "gzip"}
    problem(
        capped.http.post("/predict", content=deflated(2000), headers=headers), 413, "body_too_large"
    )


def test_a_compressed_file_is_counted_as_it_inflates(capped):
    problem(upload(capped, deflated(2000), target="y"), 413, "file_too_large")


def test_the_size_limits_are_settings_and_exact(start_server):
    server = start_server(max_file_size=100_000, max_json_size=100_000)
    rows = b"x,y\n" + b"1.25,1.2505\n2.25,3.2505\n3.25,2.2505\n" * 2777 + b"4.25,4.2505\n" * 2
    assert len(rows) == 100_000
    assert upload(server, rows, target="y").status_code == 201
    problem(upload(server, rows + b"\n", target="y"), 413, "body_too_large")
    problem(upload(server, gzip.compress(rows + b"\n"), target="y"), 413, "file_too_large")
    workbook = io.BytesIO()
    with zipfile.ZipFile(workbook, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", b" " * 200_000)
    problem(upload(server, workbook.getvalue(), target="y"), 413, "file_too_large")
    text = b'{"X": [1, 2, 3], "y": [1, 3, 2]}'
    assert server.http.post("/fit", content=iter([text.ljust(100_000)])).status_code == 201
    problem(server.http.post("/fit", content=iter([text.ljust(100_001)])), 413, "body_too_large")


@pytest.mark.parametrize("path", ["/fit", "/predict", "/compare", "/models/import"])
def test_deep_json(capped, path):
    problem(capped.http.post(path, content=b'{"X": ' + b"[" * 30_000), 422, "too_deep")


def test_a_form_with_too_many_or_too_large_fields(capped):
    problem(upload(capped, b"x", features=["x"] * 10_001), 413, "form_too_large")
    problem(upload(capped, b"x", formula="x" * 5 * MIB), 413, "form_too_large")


def test_rows_sent_to_a_route_that_takes_none(capped):
    answer = capped.http.put("/models/example/aliases/live", content=b" " * MIB)
    problem(answer, 413, "body_too_large")


def test_a_stalled_body_gives_up_its_place(capped):
    with open_request(capped, "/fit", {"Content-Length": 100}, b"{") as connection:
        problem(answer_to(connection), 408, "body_stalled")


@pytest.mark.parametrize(
    "request_",
    [
        {"X": [list(range(20_000))] * 3, "y": [1, 2, 3], "solver": "ridge", "alpha": 1},
        {
            "X": [list(range(40))] * 3,
            "y": [1, 2, 3],
            "formula": "y ~ " + "*".join(f"x{i + 1}" for i in range(40)),
        },
        {"X": list(range(99_000)), "y": [1, 2] * 49_500, "formula": "y ~ C(x1)"},
    ],
    ids=["columns", "formula", "levels"],
)
def test_too_many_terms(capped, request_):
    response = capped.http.post("/fit", json=request_)
    assert "5,000" in problem(response, 422, "too_many_terms")


def test_too_many_design_cells(capped):
    # Eight megabytes of rows that would expand to 300,000 × 4,095.
    header = ",".join("abcdefghijkly")
    rows = "".join(",".join(str(i >> bit & 1) for bit in range(13)) + "\n" for i in range(10_000))
    content = f"{header}\n{rows * 30}".encode()
    response = upload(capped, content, formula="y ~ " + "*".join("abcdefghijkl"))
    assert "1,000,000,000" in problem(response, 413, "design_too_large")


def test_too_much_to_explain(capped):
    request = {"model_id": "example", "data": {"area": [1] * 1_700_000, "age": [1] * 1_700_000}}
    response = capped.http.post("/predict", json={**request, "explain": True})
    problem(response, 413, "too_much_to_explain")


def test_work_within_the_limits_but_beyond_the_memory_fails_alone(capped):
    body = b'{"target": "y", "data": {"y": [' + b"0," * 60_000_000 + b"0]}}"
    response = capped.http.post("/fit", content=body)
    assert response.json()["code"] in ("out_of_memory", "worker_lost")
