"""The manual's examples, and a fit on a cluster."""

import polars as pl

from fitline.streams import parquet
from tests.groups.shops import listed
from tests.groups.test_fits import FORMULA, UNEVEN, assert_same_groups
from tests.streams.helpers import streamed, write_parts
from tests.support.dask import Cluster
from tests.support.fitting import fit
from tests.test_manual import examples, run


def test_the_manual(server, tmp_path):
    printed = run(examples("docs/groups.md"), tmp_path, server.port)
    assert "{'store': 'kiosk'} too_few_rows" in printed
    assert (tmp_path / "groups.csv").read_text().splitlines()[1].startswith("007,5,")


def test_a_cluster_gives_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 230)
    (data := tmp_path / "data").mkdir()
    write_parts(data, pl.DataFrame(UNEVEN), "parquet")
    options = {"formula": FORMULA, "by": ["shop"], "cv": 2, "test_size": 0.1}
    with Cluster(tmp_path) as cluster:
        cluster.scale(1)
        remote, here = streamed(data, scheduler=cluster.address, **options), fit(UNEVEN, **options)
    assert_same_groups(remote, here)
    assert [g.findings for g in listed(remote).values()] == [
        g.findings for g in listed(here).values()
    ]
