"""A frame's time zone reaches the service, as an offset in a file would."""

from datetime import timedelta, timezone

import pandas as pd
import pytest

import fitline
from fitline.client import payloads

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@pytest.mark.parametrize("most_json_cells", [10**9, 0], ids=["json", "arrow"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", timezone(timedelta(hours=9))], ids=str)
def test_a_zoned_model_refuses_times_with_no_zone(client, monkeypatch, most_json_cells, zone):
    monkeypatch.setattr(payloads, "MOST_JSON_CELLS", most_json_cells)
    times = pd.date_range("2025-03-04 01:00", periods=6, freq="h", tz=zone)
    rows = pd.DataFrame({"at": times, "y": [1, 2, 3, 4, 5, 6]})
    model = client.fit(rows, formula="y ~ at")
    assert list(model.predict({"at": ["2025-03-03T18:00Z"]}).predictions) == pytest.approx([3])
    with pytest.raises(fitline.FitlineError, match="no offset from UTC"):
        model.predict(pd.DataFrame({"at": times.tz_localize(None)}))
