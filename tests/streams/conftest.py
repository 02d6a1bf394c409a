import pytest

from fitline.streams import parquet
from fitline.tables.csv import cutting


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that a few thousand rows fill many batches and partitions."""
    monkeypatch.setattr(cutting, "CHUNK_BYTES", 8000)
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 500)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 900)
