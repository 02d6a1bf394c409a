"""The server holds a large model without its square matrices, and no answer shows it."""

import asyncio
import pickle

import numpy as np
import pytest

from fitline.model import storage
from fitline.operations.diagnose import diagnose
from fitline.registry.candidate import Candidate
from fitline.registry.database import Database
from fitline.registry.entry import LARGE_BYTES
from fitline.registry.registry import Registry
from fitline.registry.store import Store
from tests.registry.test_registry import candidate, opened
from tests.support.fitting import fit, predict, row_diagnostics, scored

LEVELS = 400


def synthetic():
    levels = np.arange(3 * LEVELS) % LEVELS
    x, noise = np.random.default_rng(0).normal(size=(2, len(levels)))
    rows = {"x": x, "twice": 2 * x, "g": levels, "y": x + levels / 100 + noise}
    return {name: values.tolist() for name, values in rows.items()}


ROWS = synthetic()
SOME = {name: values[:16] for name, values in ROWS.items()} | {"twice": [1.0] * 16}


def sent(value):
    return pickle.loads(pickle.dumps(value))


@pytest.fixture(scope="module")
def wide():
    return Candidate.of(fit(ROWS, "y ~ x + C(g)", covariance="hc1"), "wide")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + C(g)", {}),
        ("y ~ x + twice + C(g)", {"covariance": "hc1"}),
        ("y ~ x + C(g)", {"solver": "ridge", "alpha": 0.1}),
        ("y ~ s(x) + C(g)", {}),
    ],
    ids=["classical", "robust and aliased", "ridge", "smooth"],
)
def test_every_form_answers_the_same_to_the_bit(formula, options):
    model = fit(ROWS, formula, **options)
    entry = sent(Candidate.of(model, None)).entry.identified(model.identity)
    assert len(pickle.dumps(entry.model)) < LARGE_BYTES
    assert (len(entry.document) > LARGE_BYTES) == (formula != "y ~ x + C(g)" or bool(options))
    whole = sent(entry.for_any_task())
    for form in (entry.model, entry.for_any_task(), sent(entry.model), whole):
        assert form.result() == model.result()
        assert scored(form, SOME) == scored(model, SOME)
        for asked in ({"interval": "prediction"}, {"interval": "confidence"}, {"explain": True}):
            assert predict(form, SOME, **asked) == predict(model, SOME, **asked)
    assert (diagnose(whole), storage.dump(whole)) == (diagnose(model), storage.dump(model))
    assert row_diagnostics(whole, ROWS) == row_diagnostics(model, ROWS)


def test_a_load_is_shared_outlasts_its_callers_and_holds_up_nothing_else(wide, tmp_path):
    async def run():
        loads, go_on = [], asyncio.Event()

        async def in_worker(task):
            loads.append(task)
            await go_on.wait()
            return task()

        async with opened(tmp_path / "models.db") as writer:
            await writer.add(wide)
            await writer.add(candidate("small"))
        reader = Registry(Store(Database(str(tmp_path / "models.db"))), 2**30, in_worker)
        await reader.start([])
        leaving, staying = (asyncio.create_task(reader.get(one)) for one in ("wide", "wide@1"))
        assert (await reader.get("small")).name == "small"
        await reader.add(candidate())
        leaving.cancel()
        go_on.set()
        assert ((await staying).version, len(loads)) == (1, 1)
        assert reader.cache.get("wide").document == wide.record.document
        await reader.close()

    asyncio.run(asyncio.wait_for(run(), 120))


def test_every_route_on_a_replica_that_loads_it(start_server):
    first, http = start_server(), start_server().http
    made = first.fit(data=ROWS, formula="y ~ x + C(g)", name="wide")
    model = fit(ROWS, "y ~ x + C(g)")
    expected = pytest.approx(predict(model, ROWS, interval="confidence").upper, rel=1e-9)
    request = {"model_id": "wide", "data": ROWS, "interval": "confidence"}
    for server in (http, first.http):
        assert server.post("/predict", json=request).json()["upper"] == expected
    assert http.get("/models/wide").json() == made
    tensors = [
        {"name": name, "datatype": "FP64", "shape": [len(ROWS[name])], "data": ROWS[name]}
        for name in "xg"
    ]
    inferred = {"inputs": tensors, "parameters": {"interval": "confidence"}}
    assert (
        http.post("/v2/models/wide/infer", json=inferred).json()["outputs"][2]["data"] == expected
    )
    labelled = {"model_id": "wide", "data": ROWS}
    assert http.post("/metrics", json=labelled).json()["r2"] == pytest.approx(made["metrics"]["r2"])
    assert sum(http.post("/diagnostics", json=labelled).json()["leverage"]) == pytest.approx(401)
    assert http.get("/diagnostics?model_id=wide").json()["collinearity"]["correlation"]["matrix"]
    assert http.post("/models/wide/append", json={"data": ROWS}).json()["n_obs"] == 2400
    copy = http.post("/models/import", content=http.get("/models/wide@1/export").content).json()
    ranked = http.post("/compare", json={"model_ids": ["wide@1", copy["model_id"]]}).json()
    assert [one["delta_aic"] for one in ranked["models"]] == [0, 0]
