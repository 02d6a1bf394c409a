"""`solver: robust` and `exclude_rows` through the client, against a server."""

import numpy as np
import pytest

from tests.support.fitting import linear_data


@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("n", [200, 4000])  # as JSON, and as a file
def test_the_rows_set_aside_can_be_excluded(client, n):
    data = linear_data(n)
    data["y"][::10] += 50
    model = client.fit(data, target="y", solver="robust")
    rows = model.result.robust_fit.rows_set_aside
    assert rows == list(range(0, n, 10))
    slope = model.result.coefficients[1]
    (effect,) = model.effects("x1").slopes
    assert (effect.estimate, effect.std_error) == pytest.approx((slope.estimate, slope.std_error))
    plain = client.fit(data, target="y", exclude_rows=np.array(rows)).result
    assert plain.n_obs == n - len(rows)
    assert plain.coefficients[1].estimate == pytest.approx(slope.estimate, abs=slope.std_error)
