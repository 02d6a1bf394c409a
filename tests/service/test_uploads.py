"""Large uploads, which are held on disk while they arrive."""

from contextlib import ExitStack

import httpx
import numpy as np
import polars as pl
import pytest

from tests.support.http import LINE, answer_to, open_request, problem
from tests.support.jobs import ASYNC, ended, uploads
from tests.support.server import wait_until

ROWS = 200_000
FIRST_PART = 2**23


@pytest.fixture(scope="module")
def frame():
    a, b, noise = np.random.default_rng(0).normal(size=(3, ROWS))
    return pl.DataFrame({"a": a, "b": b, "y": 1 + 2 * a - 3 * b + noise})


@pytest.fixture(scope="module")
def text(frame):
    return frame.write_csv().encode()


@pytest.fixture
def upload():
    """Sends the start of a form whose options follow its file. Gives a call that sends the rest."""

    def begin(server, text, path="/fit", headers=(), **fields):
        parts = {"file": ("rows.csv", text)} | {k: (None, v) for k, v in fields.items()}
        request = httpx.Request("POST", server.url, files=parts, headers=headers)
        body = request.read()
        described = {k.title(): v for k, v in request.headers.items() if k != "host"}
        connection = stack.enter_context(open_request(server, path, described, body[:FIRST_PART]))

        def finish():
            connection.send(body[FIRST_PART:])
            return answer_to(connection)

        finish.hang_up = connection.close
        return finish

    with ExitStack() as stack:
        yield begin


def assert_is_least_squares(answer, frame):
    assert answer.status_code in (200, 201), answer.text
    design = np.column_stack([np.ones(len(frame)), frame["a"], frame["b"]])
    expected = np.linalg.lstsq(design, frame["y"].to_numpy())[0]
    estimates = [row["estimate"] for row in answer.json()["coefficients"]]
    np.testing.assert_allclose(estimates, expected, rtol=1e-11)


def test_a_slow_upload_holds_up_nobody(start_server, upload, text, frame):
    server = start_server(max_running_fits=1)
    first = upload(server, text, target="y")
    wait_until(lambda: uploads(server))
    second = upload(server, text, target="y")
    server.fit(**LINE)
    assert_is_least_squares(second(), frame)
    assert_is_least_squares(first(), frame)
    wait_until(lambda: not uploads(server))


def test_options_after_the_file_still_decide_how_it_is_read(server, upload, text, frame):
    finish = upload(server, b"p,q,r\n1,2,3\n" + text, target="y", header_row="3")
    wait_until(lambda: uploads(server))
    assert_is_least_squares(finish(), frame)


def test_a_fault_in_a_large_file_is_named_at_its_line(server, upload, text):
    lines = text.split(b"\n")
    lines[4999] = b"1,2"
    finish = upload(server, b"\n".join(lines), target="y")
    assert "Line 5,000 has 2 cells" in problem(finish(), 422, "ragged_row")


def test_jobs_and_scores_take_a_large_file(server, upload, text, frame):
    finish = upload(server, text, headers=ASYNC, target="y")
    wait_until(lambda: uploads(server))
    model_id = ended(server, finish().headers["location"])["model_id"]
    assert_is_least_squares(fitted := server.http.get(f"/models/{model_id}"), frame)

    finish = upload(server, text, "/metrics", model_id=model_id)
    wait_until(lambda: uploads(server))
    assert finish().json()["r2"] == pytest.approx(fitted.json()["metrics"]["r2"])


def test_hanging_up_frees_the_disk_and_the_place_in_the_queue(start_server, upload, text):
    server = start_server(max_running_fits=1, max_queued_fits=0)
    abandoned = upload(server, text, target="y")
    wait_until(lambda: uploads(server))
    abandoned.hang_up()
    wait_until(lambda: not uploads(server))
    upload(server, text, target="y")
    wait_until(lambda: uploads(server))
    assert all(entry["level"] == "info" for entry in server.log())
