"""Types and spellings are judged on all the rows, wherever the telling cell is."""

import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitline.errors import FitlineError
from fitline.streams import evidence
from fitline.tables.csv import cutting
from tests.streams.helpers import assert_same_model, in_memory, refusal, streamed, write_parts
from tests.support.fitting import message

N = 900
NOISE = np.random.default_rng(1).normal(size=(2, N))


def with_column(cells):
    n = len(cells)
    return pl.DataFrame(
        {"v": pl.Series(cells, dtype=pl.String), "x": NOISE[0, :n], "y": NOISE[1, :n]}
    )


def mostly(early, late):
    return [*(early * N)[: N - 60], *(late * N)[:60]]


def assert_same_outcome(folder, rows, **options):
    try:
        expected = in_memory(rows, **options)
    except FitlineError as error:
        code = error.code
    else:
        assert_same_model(streamed(folder, **options), expected)
        return None
    assert refusal(streamed, folder, **options).code == code
    return code


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("cells", "outcome"),
    [
        (mostly(["03/04/2025", "05/04/2025"], ["25/04/2025"]), None),
        (mostly(["03/04/2025", "05/04/2025"], ["04/25/2025"]), None),
        (mostly(["03/04/2025", "05/04/2025"], ["06/04/2025"]), "ambiguous_date"),
        (mostly(["13/04/2025", "05/04/2025"], ["04/25/2025"]), "mixed_notation"),
        (mostly(["1,234", "2,500"], ["3,5"]), None),
        (mostly(["1,234", "2,500"], ["1,234.5"]), None),
        (mostly(["1.5", "2.25"], ["3,5"]), "mixed_notation"),
        (mostly(["1", "2"], ["3,5"]), None),
        (mostly(["1", "2"], ["12kg"]), "not_a_number"),
        (mostly(["1", "2"], ["5%"]), "mixed_units"),
        (mostly(["$1", "$2"], ["€3"]), "mixed_units"),
        (mostly(["1", "2"], ["inf"]), "not_finite"),
        (mostly(["red", "blue"], ["7", "8"]), None),
        (mostly(["1,5 kg", "2 kg", "3 kg"], ["4", "-"]), None),
        (mostly(["1 kg", "2 kg", "3 kg", "4 kg"], ["5 lb"]), "mixed_units"),
        (mostly(["150", "2.5"], ["1.5K", "2M"]), None),
        (mostly(["none"], [str(number) for number in range(20)]), "not_a_number"),
        (mostly(["t"], ["f"]), None),
        ([f"PC {row}" if row > 700 else str(row) for row in range(N)], None),
        (mostly(["t", "f"], ["m"]), None),
        (mostly(["1", "2"], [".."]), None),
        (mostly(["-", "0"], ["+"]), None),
        (mostly(["2025-03-04T06:00Z", "2025-03-05"], ["2025-03-04T06:00"]), "mixed_units"),
        ([f"{row % 50} {'abcdefghij'[row % 10]}x" for row in range(N)], None),
        (mostly(["true", "false"], ["1", "0"]), None),
        (mostly(["true", "false"], ["1", "5"]), None),
        (mostly(["EU", "US"], ["NA"]), "ambiguous_missing"),
        (mostly(["red", "blue"], ["NA"]), None),
        (mostly([None], ["1.5", "2"]), "too_many_missing"),
        (mostly([None], [None]), None),
        ([f"id{row}" for row in range(N)], None),
        ([f"id{row % 300}" for row in range(N)], None),
    ],
)
def test_a_late_cell_counts_as_it_would_in_memory(tmp_path, kind, cells, outcome):
    rows = with_column(cells)
    write_parts(tmp_path, rows, kind)
    assert assert_same_outcome(tmp_path, rows, target="y") == outcome


@pytest.mark.parametrize("late", ["007", "x", "9007199254740993", "7.0"])
def test_one_late_label_can_make_a_category_text(tmp_path, late):
    rows = with_column(mostly(["7", "10"], [late]))
    write_parts(tmp_path, rows, "csv")
    assert assert_same_outcome(tmp_path, rows, formula="y ~ C(v)") is None


SPELLINGS = [None, "NA", "0", "1", "12", "007", "1.5", "1.234", "1,5", "1,234", "$3", "4%", "true"]
SPELLINGS += ["EU", "red", "03/04/2025", "25/04/2025", "2025-04-03", "12-11-10", "1:02:03"]
SPELLINGS += ["-", "N/A", "t", "f", "5 kg", "6.5kg", "7 lb", "1.5K", "$2M"]


@settings(max_examples=40)
@given(
    runs=st.lists(
        st.tuples(st.sampled_from(SPELLINGS), st.integers(1, 40)), min_size=2, max_size=4
    ),
    options=st.sampled_from([{}, {"categorical": ["v"]}, {"na_values": ["12"]}, {"decimal": ","}]),
)
def test_any_runs_of_spellings_end_as_in_memory(tmp_path_factory, runs, options):
    folder = tmp_path_factory.mktemp("runs")
    rows = with_column([cell for cell, length in runs for _ in range(length)] * 2)
    rows = rows.with_columns((pl.col("x", "y") * 1000).cast(pl.Int32))
    rows.write_csv(folder / "rows.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cutting, "CHUNK_BYTES", 300)
        assert_same_outcome(folder, rows, target="y", missing="drop", **options)


def test_stored_types_may_differ_from_file_to_file(tmp_path):
    days = [datetime.date(2025, 1, 1) + datetime.timedelta(row % 90) for row in range(N)]
    rows = pl.DataFrame({"day": days, "n": np.arange(N) % 7, "on": NOISE[0] > 0, "y": NOISE[1]})
    rows[:300].write_parquet(tmp_path / "1.parquet")
    rows[300:600].cast({"n": pl.Float32, "day": pl.Datetime}).write_parquet(tmp_path / "2.parquet")
    rows[600:].rename({"n": " N"}).write_csv(tmp_path / "3.csv", separator=";")
    assert_same_model(streamed(tmp_path, target="y"), in_memory(rows, target="y"))


def test_every_stored_type_reads_as_in_memory(tmp_path):
    whole = pl.Series(np.random.default_rng(2).integers(0, 9, (6, N)))
    a, b, c, d, e, f = (pl.Series(values) for values in whole)
    columns = {
        "a.b": (a / 4).cast(pl.Decimal(9, 2)),
        "^a$": (b.cast(pl.String) + "x").cast(pl.Categorical),
        "bytes": (c.cast(pl.String) + "x").cast(pl.Binary),
        "moment": (d * 10**11).cast(pl.Datetime("us", "Europe/Paris")),
        "span": (e * 10**9).cast(pl.Duration("us")),
        "small": (f / 10).cast(pl.Float32),
        "nothing": pl.Series([None] * N),
    }
    pl.DataFrame(columns | {"y": NOISE[1]}).write_parquet(path := tmp_path / "all.parquet")
    assert_same_model(streamed(tmp_path, target="y"), in_memory(path, target="y"))
    pl.DataFrame({"bytes": [b"\xff"] * 9, "y": range(9)}).write_parquet(path)
    assert refusal(streamed, tmp_path, target="y").code == "unreadable_file"


def test_more_distinct_text_than_is_kept_is_still_told_from_a_category(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence, "SAMPLED_VALUES", 128)
    rows = with_column([f"id{row}" for row in range(N)])
    rows = rows.with_columns(shop=pl.format("s{}", pl.row_index() % 200))
    write_parts(tmp_path, rows, "parquet")
    model = streamed(tmp_path, target="y")
    assert model.summary.features == ["x", "shop"]
    assert "nearly unique" in message(model, "columns_left_out")


@pytest.mark.parametrize(
    ("kind", "place"),
    [("csv", 'line 482 of "part-11.csv"'), ("parquet", 'row 480 of "part-11.parquet"')],
)
@pytest.mark.parametrize(
    ("cell", "formula"),
    [("12kg", "y ~ v"), ("-1", "y ~ log(v)"), (None, "y ~ v"), ("1e200", "y ~ v")],
)
def test_an_error_names_the_file_and_the_place_in_it(tmp_path, kind, place, cell, formula):
    write_parts(tmp_path, with_column(mostly(["1", "2"], [cell])), kind)
    error = refusal(streamed, tmp_path, formula=formula, missing="error")
    assert f'{place}, column "v"' in error.detail
    assert str(tmp_path) not in error.detail


def test_a_column_that_one_file_lacks_matters_only_if_used(tmp_path):
    rows = with_column(mostly(["1", "2"], ["3"]))
    rows[:400].drop("v").write_parquet(tmp_path / "a.parquet")
    rows[400:].write_parquet(tmp_path / "b.parquet")
    assert '"a.parquet" has no column "v"' in refusal(streamed, tmp_path, target="y").detail
    assert_same_model(streamed(tmp_path, formula="y ~ x"), in_memory(rows, formula="y ~ x"))
