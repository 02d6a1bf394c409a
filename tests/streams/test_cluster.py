"""Fits on a real Dask cluster. The tests share it, and the last ones take it apart."""

import socket
import subprocess

import polars as pl
import psutil
import pytest

from fitline.contract.options import FitOptions
from fitline.fitting import pipeline
from fitline.operations import fit_source
from fitline.streams import cluster as on_dask
from fitline.streams import parquet
from fitline.streams.files import find_in_folder
from tests.streams.helpers import assert_same_model, refusal, sales, streamed, write_parts
from tests.support.dask import Cluster
from tests.support.fitting import column
from tests.support.server import FITLINE, environment, wait_until


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Only the partitions are made small: workers would not see a change to the batches."""
    monkeypatch.setattr(parquet, "PARTITION_ROWS", 230)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("dask")) as running:
        running.scale(2)
        yield running


@pytest.fixture
def data(tmp_path):
    (tmp_path / "data").mkdir()
    write_parts(tmp_path / "data", sales(), "parquet")
    sales(300).write_csv(tmp_path / "data" / "rest.csv")
    return tmp_path / "data"


def once_in_pass_2(action, after=1):
    pending = [action]

    def progress(stage, done, _total):
        if pending and stage.endswith("pass 2") and done >= after:
            pending.pop()()

    return progress


def test_the_cluster_listens_on_loopback_alone(cluster):
    processes = [psutil.Process(one.pid) for one in (cluster.scheduler, *cluster.workers)]
    sockets = [one for process in processes for one in process.net_connections()]
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "log(y) ~ poly(x, 6) + gappy", "weights": "w", "covariance": "hac"},
        {"formula": "y ~ x + C(shop)", "covariance": "cluster", "cluster": "firm", "cv": 3},
        {"target": "y", "solver": "lasso", "test_size": 0.2},
        {"formula": "y ~ x:region", "order_by": "z", "covariance": "hac", "cv": 3},
        {"formula": "y ~ gappy + region", "missing": "fill"},
        {"formula": "y ~ x + offset(z)", "family": "gamma", "covariance": "hc1"},
    ],
    ids=str,
)
def test_the_answer_is_the_local_one(cluster, data, options):
    found = streamed(data, scheduler=cluster.address, **options)
    assert_same_model(found, streamed(data, **options), rtol=1e-10)


def test_what_travels_does_not_grow_with_the_rows(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "MOST_STREAMED_RESIDUALS", 1000)
    moved = []
    for n in (24_000, 240_000):
        sales(n).write_parquet(tmp_path / "rows.parquet", row_group_size=n // 2)
        with on_dask.connect(cluster.address) as runner:
            files = find_in_folder(["rows.parquet"], tmp_path)
            fit_source.fit_with(runner, files, FitOptions(formula="y ~ x + z"))
        moved.append(sum(map(sum, runner.traffic)))
    assert moved[1] < 1.2 * moved[0]


def test_a_fault_in_the_rows_comes_back_as_it_is(cluster, data):
    sales(300).with_columns(x=pl.lit("12kg")).write_csv(data / "rest.csv")
    error = refusal(streamed, data, scheduler=cluster.address, formula="y ~ x")
    assert (error.status, error.code) == (422, "not_a_number")
    assert 'line 2 of "rest.csv"' in error.detail


def test_workers_that_cannot_see_the_files(cluster, data):
    hide = once_in_pass_2(lambda: data.rename(data.with_name("gone")), after=0)
    error = refusal(streamed, data, scheduler=cluster.address, progress=hide, formula="y ~ x")
    assert (error.status, error.code) == (503, "workers_cannot_read")
    assert str(data) not in error.detail


def test_a_cancelled_fit_leaves_no_task(cluster, data):
    def cancel():
        wait_until(cluster.count_tasks)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        streamed(data, scheduler=cluster.address, progress=once_in_pass_2(cancel), target="y")
    wait_until(lambda: cluster.count_tasks() == 0)


def test_the_service_fits_on_its_cluster(cluster, data, start_server):
    def count_done():
        return cluster.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = count_done()
    server = start_server(data_dir=data, dask_scheduler=cluster.address)
    answer = server.fit(source="*", formula="y ~ x + region")
    expected = column(streamed(data, formula="y ~ x + region"))
    assert [row["estimate"] for row in answer["coefficients"]] == pytest.approx(expected, rel=1e-10)
    assert count_done() > before


def test_a_worker_killed_in_the_middle_changes_nothing(cluster, data):
    def kill_a_worker_that_holds_results():
        cluster.scale(2)
        wait_until(lambda: all(cluster.client.has_what().values()))
        cluster.scale(1)

    killing = once_in_pass_2(kill_a_worker_that_holds_results)
    found = streamed(data, scheduler=cluster.address, progress=killing, target="y")
    assert len(cluster.workers) == 1
    assert_same_model(found, streamed(data, target="y"), rtol=1e-10)


def test_a_cluster_without_workers(cluster, data, monkeypatch):
    cluster.scale(0)
    monkeypatch.setattr(on_dask, "NO_WORKER_SECONDS", 0.1)
    error = refusal(streamed, data, scheduler=cluster.address, target="y")
    assert (error.status, error.code) == (503, "no_cluster_workers")


def test_a_killed_fit_leaves_no_task(cluster, data):
    cluster.scale(0)
    wait_until(lambda: cluster.count_tasks() == 0)
    command = [FITLINE, "fit", "rest.csv", "--target", "y", "--scheduler", cluster.address]
    with subprocess.Popen(command, cwd=data, env=environment(data.parent)) as fit:
        try:
            wait_until(cluster.count_tasks, 120)
        finally:
            fit.kill()
    wait_until(lambda: cluster.count_tasks() == 0)


def test_a_scheduler_lost_in_the_middle(cluster, data, monkeypatch):
    monkeypatch.setattr(on_dask, "CONNECT_SECONDS", 1)
    cluster.client.close()

    def kill(stage, *_):
        if stage.endswith("pass 1"):
            cluster.scheduler.kill()

    error = refusal(streamed, data, scheduler=cluster.address, progress=kill, target="y")
    assert (error.status, error.code) == (503, "scheduler_unreachable")


def test_a_malformed_address(data):
    assert "not an address" in refusal(streamed, data, scheduler="tcp://", target="y").detail


def test_a_scheduler_that_is_not_there(data, monkeypatch):
    monkeypatch.setattr(on_dask, "CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        error = refusal(streamed, data, scheduler=address, target="y")
    assert (error.status, error.code) == (503, "scheduler_unreachable")
    assert address not in error.detail
