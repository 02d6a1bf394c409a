"""Types that Spark and pandas write, and polars lacks, mean the same uploaded and streamed."""

import datetime as dt
import io
import subprocess
import sys
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.streams.helpers import assert_same_model, estimates, in_memory, refusal, streamed
from tests.tables.samples import column, from_file, listed

X, Y = [1, 2, 3, 4], [2, 4, 6, 8.5]
MOMENTS = [dt.datetime(2020, 1, day, 20) for day in (1, 2, 4, 9)]


def days(moment):
    return (moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **options)
    return out.getvalue()


def arrow(table, start=pa.ipc.new_file):
    with start(out := io.BytesIO(), table.schema) as writer:
        writer.write_table(table)
    return out.getvalue()


WRITERS = [parquet, arrow, lambda table: arrow(table, pa.ipc.new_stream)]


def assert_streams_alike(folder, content, **options):
    (folder / "rows").write_bytes(content)
    assert_same_model(streamed(folder, **options), in_memory(content, **options))


def test_int96_times_keep_their_year(tmp_path):
    moments = [dt.datetime(1500, 1, 1), *MOMENTS[:2], dt.datetime(9999, 12, 31)]
    table = pa.table({"x": moments, "y": Y, "g": ["a", "b", "a", "b"]})
    content = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert listed(column(from_file(content))) == pytest.approx(list(map(days, moments)), abs=1e-9)
    assert_streams_alike(tmp_path, content, target="y")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+01:00", "Asia/Kolkata"])
def test_a_time_keeps_its_instant_and_its_offset(zone, write):
    times = pa.array([*MOMENTS, None], pa.timestamp("ns", zone))
    found = column(from_file(write(pa.table({"x": times}))))
    assert listed(found)[:4] == pytest.approx(list(map(days, MOMENTS)), abs=1e-9)
    assert listed(found)[4] is None
    assert found.offsets[0] == pytest.approx(times[0].as_py().utcoffset() / dt.timedelta(days=1))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ t"])
def test_an_odd_offset_fits_used_or_not(tmp_path, formula):
    times = pa.array(MOMENTS, pa.timestamp("us", "+05:30"))
    nested = pa.ListArray.from_arrays(range(5), times)
    content = parquet(pa.table({"x": X, "t": times, "list": nested, "y": Y}))
    assert_streams_alike(tmp_path, content, formula=formula)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "frequency",
    [
        *("Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "B", "D", "h", "min", "s", "ms", "us", "ns"),
        *(f"W-{day}" for day in ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")),
    ],
)
def test_a_period_is_the_date_on_which_it_starts(frequency):
    periods = pd.PeriodIndex(["1965-05-17 06:00", "2024-02-29", None], freq=frequency)
    table = pa.Table.from_pandas(pd.DataFrame({"x": periods}))
    for write in WRITERS:
        found = column(from_file(write(table)))
        assert (found.kind, listed(found)) == ("date", [*map(days, periods[:2].start_time), None])


def test_periods_stream_and_need_no_pandas(tmp_path):
    frame = pd.DataFrame({"x": pd.period_range("2020-01", periods=4, freq="M"), "y": Y})
    assert_streams_alike(tmp_path, frame.to_parquet(), target="y")
    script = (
        "import sys, pathlib; from tests.tables.samples import *;"
        "print(listed(column(from_file(pathlib.Path(sys.argv[1]))))[0], 'pandas' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "rows"], text=True)
    assert printed.split() == [str(days(dt.datetime(2020, 1, 1))), "False"]


def test_wide_decimals_identifiers_and_intervals(tmp_path):
    table = pa.Table.from_pandas(pd.DataFrame({"y": Y, "band": pd.interval_range(0, 4)}))
    wide = pa.array([Decimal(f"0.{x}") for x in X], pa.decimal256(76, 38))
    keys = pa.array([uuid.UUID(int=x % 2 * 171).bytes for x in X], pa.uuid())
    content = parquet(table.append_column("x", wide).append_column("key", keys))
    assert listed(column(from_file(content))) == [0.1, 0.2, 0.3, 0.4]
    assert len(estimates(in_memory(content, formula="y ~ x + C(key)"))) == 3
    assert_streams_alike(tmp_path, content, formula="y ~ x + C(key)")
    assert refusal(in_memory, content, formula="y ~ band").code == "nested_cell"
    assert refusal(streamed, tmp_path, formula="y ~ band").code == "nested_cell"


def test_repeated_text_counts_in_full_beside_int96():
    table = pa.table({"t": MOMENTS * 250, "x": ["a" * 1000] * 1000})
    content = parquet(table, use_deprecated_int96_timestamps=True)
    assert refusal(lambda: column(from_file(content, max_bytes=100_000))).status == 413


def test_parquet_takes_no_column_names(tmp_path):
    (tmp_path / "rows").write_bytes(content := parquet(pa.table({"x": X, "y": Y})))
    for fit, rows in ((in_memory, content), (streamed, tmp_path)):
        assert refusal(fit, rows, target="b", column_names=["a", "b"]).code == "unexpected_header"
