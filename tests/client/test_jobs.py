import time

import numpy as np
import pytest

import fitline
from fitline.client import transport
from tests.client.relay import answer, pass_on, relay, reset
from tests.support.http import ENDLESS, LINE, SLOPE

X, Y = ENDLESS["X"], ENDLESS["y"]
FOREVER = {name: value for name, value in ENDLESS.items() if name not in ("X", "y")}

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


def test_a_submitted_job_gives_its_model_to_any_client(client):
    job = client.submit(LINE["X"], LINE["y"])
    model = job.wait()
    assert model.coefficients["x1"].estimate == pytest.approx(SLOPE)
    assert model.links.report == f"/models/{model.model_id}/report"
    assert client.job(job.job_id).wait().result == model.result
    assert job.job_id in [one.job_id for one in client.jobs("succeeded")]
    assert (job.cancel(), job.state) == (False, "succeeded")


def test_a_failed_job_raises_as_its_request_would(client):
    with pytest.raises(fitline.InvalidError) as caught:
        client.submit({"x": [1, 2]}, target="price").wait()
    assert caught.value.code == "unknown_column"


def test_a_wait_that_times_out_leaves_the_job_to_be_cancelled(client):
    job = client.submit(X, Y, **FOREVER)
    with pytest.raises(TimeoutError):
        job.wait(timeout=0.1)
    assert job.refresh().status.ended_at is None
    assert job.cancel()
    with pytest.raises(fitline.ConflictError, match="cancelled"):
        job.wait()


def test_a_long_fit_reports_progress_and_is_cancelled_if_interrupted(client):
    def interrupt(stage, done, total):
        if (stage, total) == ("epochs", FOREVER["max_epochs"]) and done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt, match="stored no model"):
        client.fit(X, Y, progress=interrupt, **FOREVER)
    assert next(client.jobs()).state == "cancelled"


def test_a_wait_outlasts_an_outage(server, monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.01)
    stages = []
    with (
        relay(server, pass_on, reset, answer(503)) as between,
        fitline.Client(between.url, retries=0) as flaky,
    ):
        model = flaky.submit(LINE["X"], LINE["y"]).wait(lambda stage, *_: stages.append(stage))
    assert (model.result.n_obs, stages[:2]) == (6, ["Waiting for the server"] * 2)


def test_append(client):
    x, y = np.array(LINE["X"]), np.array(LINE["y"])
    first = client.fit({"a": x[:3], "b": y[:3]}, target="b", name=f"grown-{time.time_ns()}")
    with pytest.warns(fitline.FitlineWarning, match="needs_earlier_rows"):
        second = first.append(x[3:5], y[3:5])
    last = {"a": 6, "b": 6}
    with pytest.raises(fitline.ConflictError):
        first.append(last)
    third = first.append(last, to_newest=True)
    assert [model.version for model in (first, second, third)] == [1, 2, 3]
    assert third.coefficients["a"].estimate == pytest.approx(SLOPE)
    assert "Findings: none, but not every check could run" in third.summary()
