import numpy as np
import pytest

from fitline import Client
from fitline.operations.diagnose import diagnose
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


def test_a_wide_model_shows_its_most_correlated_terms():
    data = linear_data(400, 100)
    data["x99"] = data["x99"] + data["x70"]
    model = fit(data)
    short, whole = diagnose(model), diagnose(model, max_correlated=500)
    names, matrix = short.collinearity.correlation.terms, short.collinearity.correlation.matrix
    assert (len(names), {"x70", "x99"} <= set(names)) == (40, True)
    assert matrix == pytest.approx(np.corrcoef([data[name] for name in names]))
    assert ("correlation_cut" in codes(short), "correlation_cut" in codes(whole)) == (True, False)
    assert len(whole.collinearity.correlation.matrix) == 100
    assert len(short.model_dump_json()) < 70_000


def test_the_route_and_the_client_can_ask_for_more(server):
    data = {name: values.tolist() for name, values in linear_data(200, 50).items()}
    model_id = server.fit(data=data, target="y")["model_id"]
    for query, size in (("", 40), ("&max_correlated=0", 0), ("&max_correlated=500", 50)):
        answer = server.http.get(f"/diagnostics?model_id={model_id}{query}").json()
        assert len(answer["collinearity"]["correlation"]["matrix"]) == size
    too_many = server.http.get(f"/diagnostics?model_id={model_id}&max_correlated=501")
    assert too_many.status_code == 422
    with Client(str(server.http.base_url)) as client:
        assert len(client.model(model_id).correlation().terms) == 50
