import gzip

import pytest

from fitline.streams import parquet
from fitline.tables.csv import cutting
from tests.streams.helpers import in_memory, streamed


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """So that a few thousand rows fill many batches and partitions."""
    monkeypatch.setattr(cutting, "CHUNK_BYTES", 8000)
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 500)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 900)


@pytest.fixture(params=["uploaded", "streamed", "streamed from gzip"])
def fit_file(request, tmp_path):
    """Fits a file's bytes in each way that they can reach a fit."""

    def fit(content, **options):
        content = content.encode() if isinstance(content, str) else content
        if request.param == "uploaded":
            return in_memory(content, **options)
        is_packed = request.param != "streamed"
        (tmp_path / "rows").write_bytes(gzip.compress(content) if is_packed else content)
        return streamed(tmp_path, **options)

    return fit
