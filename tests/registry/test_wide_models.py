"""The widest model that can be fitted, through both stores and an export."""

import asyncio
import pickle

import numpy as np
import pytest

from fitline.limits import MAX_COEFFICIENTS
from fitline.model import storage
from fitline.registry import store as store_module
from fitline.registry.candidate import Candidate
from fitline.registry.database import Database
from fitline.registry.registry import Registry
from fitline.registry.store import Store
from tests.support.fitting import fit, predict


@pytest.fixture
def stores(postgres, tmp_path):
    return [str(tmp_path / "models.db"), postgres.new_database()]


def with_levels(n_levels, **options):
    """Synthetic. Robust errors make a model as large as it gets."""
    levels = np.arange(3 * n_levels) % n_levels
    x, noise = np.random.default_rng(0).normal(size=(2, len(levels)))
    rows = {"x": x, "g": levels, "y": x + levels / 100 + noise}
    return fit(rows, "y ~ x + C(g)", covariance="hc1", **options)


def assert_round_trip(candidate, location):
    async def with_registry(use):
        registry = Registry(Store(Database(location)), 2**33)
        await registry.start([])
        try:
            return await use(registry)
        finally:
            await registry.close()

    model = asyncio.run(with_registry(lambda registry: registry.add(candidate)))
    again = asyncio.run(with_registry(lambda registry: registry.get(model.model_id)))
    assert again is not model
    again = pickle.loads(pickle.dumps(again))  # as a worker gets it
    assert storage.dump(again) == candidate.record.document
    return again


def test_the_widest_model_comes_back_whole(stores):
    model = with_levels(MAX_COEFFICIENTS)
    candidate, rows = Candidate.of(model, None), {"x": [0.5, -1.0], "g": [0, 4999]}
    assert len(model.design.column_names) == MAX_COEFFICIENTS
    assert len(candidate.record.document) < 9 * MAX_COEFFICIENTS**2
    expected = predict(model, rows, interval="prediction")
    copies = (assert_round_trip(candidate, location) for location in stores)
    for again in (*copies, storage.load(storage.export(model))):
        assert again.result() == model.result()
        assert predict(again, rows, interval="prediction") == expected


def test_a_document_is_read_in_pieces(stores, monkeypatch):
    monkeypatch.setattr(store_module, "PIECE_BYTES", 1000)
    candidate = Candidate.of(with_levels(40), None)
    assert len(candidate.record.document) > 10_000
    for location in stores:
        assert_round_trip(candidate, location)
