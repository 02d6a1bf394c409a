import numpy as np
import pytest

from tests.support.fitting import codes, fit, linear_data, row_diagnostics


@pytest.mark.parametrize("test_size", [None, 0.25])
@pytest.mark.parametrize("option", ["cluster", "order_by"])
def test_training_rows_are_known_when_a_gap_in_another_column_dropped_some(option, test_size):
    data = linear_data(60, 1)
    data["k"] = [None if row % 10 == 0 else row // 3 for row in range(60)]
    model = fit(data, "y ~ x1", test_size=test_size, **{option: "k"})
    answer = row_diagnostics(model, data)
    assert "not_training_rows" not in codes(answer)
    distances = np.array(answer.cooks_distance, float)
    assert (np.isfinite(distances).sum(), np.isnan(distances[::10]).all()) == (model.state.n, True)
    worst = model.checks.influence[0]
    assert distances[worst.row] == pytest.approx(worst.cooks_distance)
    data["y"][5] += 1
    assert "not_training_rows" in codes(row_diagnostics(model, data))
