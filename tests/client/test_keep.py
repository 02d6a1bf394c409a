"""`keep` through the client, for frames that go as JSON and as Arrow. Rows are synthetic."""

import datetime as dt
import io
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

import fitline


@pytest.fixture(scope="module")
def model(client):
    with pytest.warns(fitline.FitlineWarning):
        return client.fit({"x": [0, 0, 9, 9], "y": [-1, 1, 17, 19]}, target="y")


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("copies", [1, 3000])
def test_cells_come_back_alike_however_they_travel(model, library, copies):
    columns = {
        "id": (["007", "NA"], ["007", "NA"]),
        "long": ([Decimal(2**60 + 1), Decimal(1)], [2**60 + 1, 1]),
        "day": ([dt.date(2025, 3, 4), None], ["2025-03-04", None]),
        "at": (
            [dt.datetime(2025, 3, 4), dt.datetime(2025, 3, 4, 5)],
            ["2025-03-04T00:00:00", "2025-03-04T05:00:00"],
        ),
        "x": ([1.5, 2.0], [1.5, 2.0]),
    }
    frame = library.DataFrame({name: sent * copies for name, (sent, _) in columns.items()})
    answer = model.predict(frame, keep="*")
    assert answer.kept == {name: back * copies for name, (_, back) in columns.items()}
    assert answer.predictions == pytest.approx([3, 4] * copies)


def test_a_file_comes_back_with_its_predictions(client, model):
    with pytest.warns(fitline.FitlineWarning, match="extrapolation"):
        document = model.predict_csv(b"id,x\n007,1.50\n008,900\n", keep="*", interval="confidence")
    back = pd.read_csv(io.BytesIO(document.content), dtype={"id": str, "x": str})
    assert list(back) == ["id", "x", "prediction", "lower", "upper"]
    assert (back["id"][0], back["x"][0], back["prediction"][0]) == ("007", "1.50", pytest.approx(3))
    indexed = pd.DataFrame({"x": [1]}, pd.Index(["a"], name="key"))
    assert client.predict_csv(model, indexed, keep="key").content.startswith(
        b"key,prediction\r\na,"
    )
