import json
import socket
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

import fitline
from fitline.client import transport
from tests.client.relay import answer, cut_answer, lose_answer, pass_on, relay, reset, stay_silent

LINE = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
ROW = {"area": 55, "age": 10}


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.01)


@pytest.fixture
def through(server):
    """A client whose connections take these steps, and the requests that it made."""
    with ExitStack() as stack:

        def connect(*steps, **options):
            between = stack.enter_context(relay(server, *steps))
            return stack.enter_context(fitline.Client(between.url, **options)), between.requests

        yield connect


@pytest.mark.parametrize("fault", [reset, lose_answer, cut_answer, answer(502), answer(429)])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_retried_fit_makes_one_model(through, client, tmp_path, fault, as_file):
    path, name = tmp_path / "line.csv", f"once-{time.time_ns()}"
    path.write_text("x,y\n1,1\n2,3\n3,2\n4,5\n5,4\n6,6\n")
    flaky, requests = through(fault, fault)
    model = flaky.fit(path if as_file else LINE, target="y", name=name)
    assert sum("Idempotency-Key" in request["headers"] for request in requests) == 3
    assert model.coefficients["x"].estimate == pytest.approx(31 / 35)
    assert [stored.model_id for stored in client.models(name)] == [model.model_id]


def test_only_a_shared_key_makes_two_calls_one(client):
    keys = [None, None, "nightly é", "nightly é"]
    ids = [client.fit(LINE, target="y", idempotency_key=key).model_id for key in keys]
    assert len(set(ids)) == 3
    assert ids[2] == ids[3]


def test_predictions_and_reads_are_retried(through, client):
    flaky, requests = through(reset, pass_on, cut_answer)
    assert flaky.predict("example", ROW) == client.predict("example", ROW)
    assert flaky.model("example").features == ["area", "age"]
    assert len(requests) == 4


def test_retries_are_bounded(through):
    flaky, requests = through(*[reset] * 9, retries=2)
    with pytest.raises(fitline.NetworkError) as caught:
        flaky.predict("example", ROW)
    assert (caught.value.code, len(requests)) == ("connection_lost", 3)


def test_changes_that_a_repeat_would_misreport_are_sent_once(through, client):
    client.fit(LINE, target="y", name="sent-once")
    flaky, requests = through(pass_on, lose_answer, answer(503), lose_answer, lose_answer)
    model = flaky.model("sent-once")
    with pytest.raises(fitline.NetworkError, match="may or may not"):
        flaky.set_alias("sent-once", "live", 1)
    with pytest.raises(fitline.UnavailableError):
        flaky.delete_alias("sent-once", "live")
    with pytest.raises(fitline.NetworkError):
        flaky.delete_alias("sent-once", "live")
    with pytest.raises(fitline.NetworkError):
        model.delete()
    assert len(requests) == 5
    assert list(client.models("sent-once")) == []


def test_neither_a_refusal_nor_a_timeout_is_retried(through):
    flaky, requests = through(pass_on, answer(500), stay_silent, timeout=1)
    with pytest.raises(fitline.NotFoundError):
        flaky.model("nothing")
    with pytest.raises(fitline.ServerError):
        flaky.model("example")
    with pytest.raises(fitline.NetworkError) as caught:
        flaky.fit(LINE, target="y")
    assert (caught.value.code, len(requests)) == ("timed_out", 3)


def test_retry_after_is_waited_out(through):
    flaky, requests = through(answer(503, "Retry-After: 1\r\n"))
    flaky.model("example")
    assert requests[1]["time"] - requests[0]["time"] >= 1


@pytest.mark.parametrize("when", ["3600", "inf", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_retry_after_ends_the_call(through, when):
    flaky, requests = through(answer(503, f"Retry-After: {when}\r\n"))
    with pytest.raises(fitline.UnavailableError):
        flaky.model("example")
    assert len(requests) == 1


@pytest.mark.parametrize("when", ["soon", "-5", "nan", formatdate(0, usegmt=True)])
def test_a_useless_retry_after_is_passed_over(through, when):
    flaky, _ = through(answer(503, f"Retry-After: {when}\r\n"))
    assert flaky.model("example").model_id == "example"


def test_an_unreachable_server_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        lost = fitline.Client(f"http://ann:secret@{address}")
        with lost, pytest.raises(fitline.NetworkError) as caught:
            lost.model("example")
    assert caught.value.code == "unreachable"
    assert f"http://{address}" in str(caught.value)
    assert "secret" not in f"{caught.value}{lost!r}"


@pytest.mark.parametrize(
    "step", [answer(200, body=b"<html>"), answer(404, body=b"{}"), answer(301, "Location: /a\r\n")]
)
def test_another_program_is_not_taken_for_fitline(through, step):
    flaky, requests = through(step)
    with pytest.raises(fitline.ServerError, match="Check the URL"):
        flaky.model("example")
    assert len(requests) == 1


def test_fields_of_a_newer_server_are_kept(through, http):
    newer = http.get("/models/example").json() | {"novelty": [1]}
    newer["metrics"]["novelty"] = newer["coefficients"][0]["novelty"] = 2
    flaky, _ = through(answer(200, body=json.dumps(newer).encode()))
    model = flaky.model("example")
    assert (model.metrics.r2, model.result.novelty) == (newer["metrics"]["r2"], [1])


def test_a_large_table_goes_as_arrow(through):
    flaky, requests = through()
    for n in (10, 10_000):
        flaky.predict("example", {"area": [55.0] * n, "age": [10] * n})
    assert [b"ARROW1" in request["body"] for request in requests] == [False, True]


@pytest.mark.parametrize(
    "url", ["localhost:8000", "", "ftp://a", "http://", "http://a:x", "http://a:99999"]
)
def test_a_wrong_url_is_refused(url):
    with pytest.raises(fitline.InvalidError, match="http://localhost:8000"):
        fitline.Client(url)


def test_keys_and_early_refusals(start_server, monkeypatch):
    locked = start_server(api_keys="full", predict_keys="narrow", max_file_size="1MB")
    monkeypatch.setenv("FITLINE_API_KEY", "narrow\n")
    large = b"x,y\n" + b"1,2\n" * 5_000_000  # Refused while it is still being sent.
    with fitline.Client(locked.url) as narrow:
        assert len(narrow.predict("example", [[55, 10]]).predictions) == 1
        with pytest.raises(fitline.ForbiddenError):
            narrow.fit(LINE, target="y")
    with fitline.Client(locked.url, api_key="x") as wrong, pytest.raises(fitline.UnauthorizedError):
        wrong.fit(large, target="y")
    with fitline.Client(locked.url, api_key="full") as full, pytest.raises(fitline.TooLargeError):
        full.fit(large, target="y")
    with pytest.raises(fitline.InvalidError) as caught:
        fitline.Client(locked.url, api_key="se\ncret")
    assert "cret" not in str(caught.value)
