"""Callers that are silent, trickle or never read are cut off. Those on slow links are not."""

import json
import select
import socket
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import psutil
import pytest

from tests.support.http import LINE, answer_to, open_request, problem
from tests.support.server import Server, wait_until

STALL_SECONDS = 3
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"
SCRIPT = b"GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("strict"), max_stall_seconds=STALL_SECONDS) as server:
        yield server
        assert {entry["level"] for entry in server.log()} == {"info"}


def connect(server):
    caller = socket.socket()
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**14)
    caller.settimeout(30)
    caller.connect(("127.0.0.1", server.port))
    return caller


def is_held(server, caller):
    sockets = psutil.Process(server.process.pid).net_connections()
    return any(one.raddr and one.raddr.port == caller.getsockname()[1] for one in sockets)


def prediction(n_rows):
    """A request whose answer has about 18 bytes for each row."""
    body = json.dumps({"model_id": "example", "X": [[55, 10]] * n_rows}).encode()
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body)
    return head + body


def trickle(caller, piece):
    """Sends the piece ten times a second, until the service answers or closes."""
    deadline = time.monotonic() + 30
    with suppress(ConnectionError):
        while not select.select([caller], [], [], 0.1)[0]:
            assert time.monotonic() < deadline, "the service still waits"
            caller.sendall(piece)


@pytest.mark.parametrize("earlier", [b"", HEALTH], ids=["first", "later"])
@pytest.mark.parametrize("piece", [b"", b"a"], ids=["silent", "trickled"])
def test_headers_have_a_deadline(strict, earlier, piece):
    with connect(strict) as caller:
        if earlier:
            caller.sendall(earlier)
            with HTTPResponse(caller) as answer:
                answer.begin()
                answer.read()
        if earlier or piece:
            caller.sendall(b"GET /health HTTP/1.1\r\nX-Padding: ")
        trickle(caller, piece)
        assert not is_held(strict, caller)


def test_the_rest_of_a_refused_body_has_a_deadline(strict):
    with open_request(strict, "/fit", {"Content-Length": 2**40}) as connection:
        problem(answer_to(connection), 413, "body_too_large")
        trickle(connection.sock, b" ")
        assert not is_held(strict, connection.sock)


@pytest.mark.parametrize(
    ("path", "size", "start", "piece"),
    [
        ("/predict", 1000, b"", b""),
        ("/predict", 1000, b"", b" "),
        ("/fit", 10**7, b" " * 10**6, b" "),
    ],
    ids=["never begun", "trickled", "trickled after a quick start"],
)
def test_a_body_has_a_least_rate(strict, path, size, start, piece):
    with open_request(strict, path, {"Content-Length": size}, start) as connection:
        trickle(connection.sock, piece)
        assert "500 bytes a second" in problem(answer_to(connection), 408, "body_stalled")


def test_trickled_uploads_take_no_place_in_the_queue(server):
    with ExitStack() as stack:
        for _ in range(80):
            stack.enter_context(open_request(server, "/fit", {"Content-Length": 10**6}, b"{"))
        # Connections are accepted in order, so by this one's answer the uploads have begun.
        with open_request(server, "/predict", {"Content-Length": 0}) as last:
            answer_to(last)
        server.fit(**LINE)


def test_a_slow_link_uploads_for_longer_than_any_deadline(strict):
    pieces = [b" " * 200] * (20 * STALL_SECONDS) + [json.dumps(LINE).encode()]
    with open_request(strict, "/fit", {"Content-Length": sum(map(len, pieces))}) as connection:
        for piece in pieces:
            time.sleep(0.1)
            connection.send(piece)
        assert answer_to(connection).status_code == 201


def test_a_slow_link_downloads_for_longer_than_any_deadline(strict):
    with connect(strict) as caller, HTTPResponse(caller) as answer:
        caller.sendall(prediction(400_000))
        answer.begin()
        text = b""
        for _ in range(20 * STALL_SECONDS):
            time.sleep(0.1)
            text += answer.read(2**14)
        assert len(json.loads(text + answer.read())["predictions"]) == 400_000


def test_an_idle_connection_is_kept_between_requests(strict):
    with connect(strict) as caller:
        for pause in (0, STALL_SECONDS + 2):
            time.sleep(pause)
            caller.sendall(HEALTH)
            with HTTPResponse(caller) as answer:
                answer.begin()
                assert json.loads(answer.read())["status"] == "ok"


@pytest.mark.parametrize("asked", [prediction(400_000), SCRIPT * 8], ids=["one", "in a row"])
def test_a_caller_that_never_reads_is_cut_off(strict, asked):
    with connect(strict) as caller:
        caller.sendall(asked)
        caller.recv(1)
        wait_until(lambda: not is_held(strict, caller))


def test_callers_that_never_read_or_send_do_not_block_sigterm(start_server):
    server = start_server(max_stall_seconds=STALL_SECONDS)
    with connect(server) as caller, open_request(server, "/predict", {"Content-Length": 9}):
        caller.sendall(prediction(400_000))
        caller.recv(1)
        server.process.terminate()
        server.process.wait(30)
