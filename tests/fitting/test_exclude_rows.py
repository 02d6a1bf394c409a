"""`exclude_rows` gives the fit of a table that never had those rows."""

import io

import numpy as np
import polars as pl
import pytest

from fitline.cli.flags import command_lines, given_options
from fitline.client.options import to_fields
from fitline.contract.options import FitOptions
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.fit import fit as fit_rows
from fitline.requests.decode import Form, RequestBody, parse_request
from fitline.requests.schemas import FitRequest
from fitline.tables.table import Arrays
from tests.streams.helpers import assert_same_model, in_memory, sales, streamed, write_parts
from tests.support.fitting import (
    column,
    fit,
    linear_data,
    message,
    row_diagnostics,
    table,
    terms,
)

GONE = [41, 3, 0, 3, 199]


def without(data, rows=GONE):
    return {name: np.delete(values, rows) for name, values in data.items()}


def test_the_fit_is_that_of_the_other_rows():
    data = linear_data() | {"g": np.array(["lone", *"ab" * 99, "a"])}
    data["y"][41] = 1e9
    model, expected = fit(data, exclude_rows=GONE), fit(without(data))
    assert terms(model) == terms(expected)
    np.testing.assert_allclose(column(model, "t"), column(expected, "t"), rtol=1e-12)
    assert (model.summary.n_obs, model.summary.rows_dropped) == (196, 4)
    assert message(model, "rows_excluded") == "Left out 4 rows named in `exclude_rows`."


def test_arrays_take_it():
    x = np.arange(6.0)[:, None]
    model = fit_rows(Arrays(x, np.array([1, 3, 5, 70, 9, 11.0])), FitOptions(exclude_rows=[3]))
    np.testing.assert_allclose(column(model), [1, 2])


def test_other_rows_keep_their_numbers():
    data = linear_data()
    data["y"][[3, 100]] += 500
    assert fit(data, exclude_rows=[3]).checks.influence[0].row == 100


def test_excluded_rows_are_not_scored_and_are_no_gaps():
    data = linear_data()
    data["y"][:100] = 1e6
    model = fit(data, exclude_rows=list(range(100)), test_size=0.2, cv=4, missing="error")
    test, crossed = model.summary.test_metrics, model.summary.cv_metrics
    assert (test.n_obs, crossed.n_obs) == (20, 80)
    assert max(test.rmse, crossed.rmse) < 1.5


BAD_CELLS = b"n,x,y\na,1,3\nb,2,5\nc,see note,-\n,,\nd,4,9\ne,5,11\nTotal,12,28\n"


def test_the_cells_of_an_excluded_row_are_not_read(tmp_path):
    (tmp_path / "rows.csv").write_bytes(BAD_CELLS)
    cells = pl.read_csv(BAD_CELLS, infer_schema=False).drop_nulls()
    cells.write_parquet(parquet := io.BytesIO())
    options = {"formula": "y ~ x", "exclude_rows": [2, 6]}
    models = [
        in_memory(BAD_CELLS, **options),
        streamed(tmp_path, **options),
        in_memory(parquet.getvalue(), formula="y ~ x", exclude_rows=[2, 5]),
        fit(cells.to_dicts(), "y ~ x", exclude_rows=[2, 5]),
    ]
    for model in models:
        np.testing.assert_allclose(column(model), [1, 2])
    with pytest.raises(InvalidError, match="see note"):
        in_memory(BAD_CELLS, formula="y ~ x", exclude_rows=[6])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("more", [{"formula": "y ~ x"}, {"formula": "y ~ x + region", "cv": 3}])
def test_streamed_rows_count_across_files(tmp_path, kind, more):
    write_parts(tmp_path, frame := sales(), kind)
    options = {"exclude_rows": [0, 1, 2, 959, 960, 1500, 2399], **more}
    assert_same_model(streamed(tmp_path, **options), in_memory(frame, **options))
    with pytest.raises(InvalidError, match="names row 2400, but the last row is 2399"):
        streamed(tmp_path, exclude_rows=[2400], **more)


@pytest.mark.parametrize(
    ("rows", "words"), [([5, 200], "names row 200, but"), (list(range(200)), "every row")]
)
def test_refusals(rows, words):
    with pytest.raises(InvalidError, match=words):
        fit(linear_data(), exclude_rows=rows)


def test_an_append_keeps_all_of_the_new_rows():
    first, later = linear_data(), linear_data(seed=1)
    stored = storage.load(storage.dump(fit(first, exclude_rows=GONE)))
    model = append(stored, table(later))
    both = {name: np.concatenate([first[name], later[name]]) for name in first}
    np.testing.assert_allclose(column(model), column(fit(without(both))))
    assert "4 rows" in message(model, "rows_excluded")


@pytest.mark.parametrize("test_size", [None, 0.25])
def test_row_diagnostics_know_the_training_rows(test_size):
    model = fit(data := linear_data(), exclude_rows=GONE, test_size=test_size)
    distances = row_diagnostics(model, data).cooks_distance
    assert [distances[row] for row in GONE] == [None] * 5
    worst = model.checks.influence[0]
    assert distances[worst.row] == pytest.approx(worst.cooks_distance)


def test_auto_never_sees_them():
    data = linear_data()
    data["y"][GONE] = 1e6
    model = fit(data, auto=True, exclude_rows=GONE)
    assert model.summary.auto.chosen < 1.3
    assert model.summary.auto.options["exclude_rows"] == GONE


def form(*values):
    fields = [("exclude_rows", value) for value in values]
    return parse_request(RequestBody(b"", Form(fields, True, 1)), FitRequest).options.exclude_rows


def test_forms_flags_and_the_client_spell_it():
    assert form("3,17") == form("[3, 17]") == form("3", "17") == [3, 17]
    for wrong in ("[true, false]", "1.5", "-1", "3-5"):
        with pytest.raises(InvalidError, match="exclude_rows"):
            form(wrong)
    assert given_options({"exclude_rows": ["3,17", "4"]}) == {"exclude_rows": [3, 17, 4]}
    assert command_lines(["fit"], {"exclude_rows": [3, 17]}, 80) == ["fit --exclude-rows 3,17"]
    for rows in (range(3, 5), np.array([3, 4]), [np.int64(3), 4]):
        assert FitOptions(**to_fields({"exclude_rows": rows})).exclude_rows == [3, 4]
