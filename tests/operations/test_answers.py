"""Scoring, row diagnostics, selection and comparison."""

import subprocess
import sys

import numpy as np
import pytest

from fitline.contract.options import PredictOptions
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.operations.predict import predict as predict_rows
from fitline.tables.table import Arrays
from tests.support.fitting import codes, fit, linear_data, predict, row_diagnostics, scored

DATA = linear_data()


def part(data, rows):
    return {name: values[rows] for name, values in data.items()}


def test_scores_of_new_rows():
    model = fit({"x": [0, 1, 2], "y": [0, 2, 4]})
    score = scored(model, {"x": [0, 1, 2, None], "y": [3, 2, 1, 5]})
    assert (score.n_obs, score.rows_dropped) == (3, 1)
    assert [score.rss, score.tss, score.mse, score.mae, score.r2] == pytest.approx(
        [18, 2, 6, 2, -8]
    )
    assert codes(scored(model, {"x": [1], "y": [3]})) == ["undefined_metrics"]


def test_a_weighted_model_scores_its_own_rows_as_it_was_fitted():
    data = DATA | {"w": np.linspace(0, 2, 200)}
    model = fit(data, weights="w")
    names = ("n_obs", "rss", "tss", "mae", "r2")
    score, trained = scored(model, data), model.summary.metrics
    assert [getattr(score, n) for n in names] == pytest.approx([getattr(trained, n) for n in names])
    assert "weights_assumed" in codes(scored(model, DATA))
    assert "weights_assumed" in codes(predict(model, DATA, interval="prediction"))


def test_correlations_and_the_condition_number():
    x = np.array([DATA["x1"], DATA["x2"] + DATA["x1"], DATA["x3"]])
    found = diagnose(fit(DATA | {"x2": x[1], "flat": [1] * 200})).collinearity
    matrix = np.array(found.correlation.matrix, dtype=float)
    assert matrix[:3, :3] == pytest.approx(np.corrcoef(x))
    assert np.isnan(matrix[3]).all()
    assert found.condition_number == pytest.approx(np.sqrt(np.linalg.cond(np.corrcoef(x))))


def test_influence_is_given_only_for_the_training_rows():
    model = fit(DATA)
    shuffled = row_diagnostics(model, part(DATA, slice(None, None, -1)))
    assert shuffled.cooks_distance[::-1] == pytest.approx(
        row_diagnostics(model, DATA).cooks_distance
    )
    swapped = DATA | {"x1": DATA["x2"], "x2": DATA["x1"]}
    nudged = DATA | {"x3": DATA["x3"] + 1e-6 * (np.arange(200) == 7)}
    for other in (part(DATA, slice(1, None)), swapped, nudged, DATA | {"y": DATA["y"][::-1]}):
        answer = row_diagnostics(model, other)
        assert answer.cooks_distance is answer.studentized_residual is None
        assert "not_training_rows" in codes(answer)


def test_held_out_rows_have_no_influence():
    answer = row_diagnostics(fit(DATA, test_size=0.25), DATA)
    assert answer.cooks_distance.count(None) == 50
    assert None not in answer.residual


def test_keep_sample_false_keeps_no_row():
    data = DATA | {"y": np.where(np.arange(200) == 9, 2.718281828, DATA["y"])}
    assert np.float64(2.718281828).tobytes() in storage.dump(fit(data))
    model = fit(data, keep_sample=False)
    assert (model.sample, model.checks.influence) == (None, [])
    stored = storage.dump(model)
    # Arrays hold doubles in one byte order, and single numbers are in the other.
    spellings = [v.tobytes() for column in data.values() for v in column]
    assert not any(spelt in stored or spelt[::-1] in stored for spelt in spellings)
    assert "extrapolation" not in codes(predict(model, data))
    assert "extrapolation" in codes(predict(model, data | {"x1": data["x1"] * 1.05}))


def test_the_plot_sample_is_bounded_and_keeps_the_extremes():
    data = linear_data(50_000, 1)
    sample = fit(data).sample
    assert 1900 < len(sample.rows) < 2100
    assert {data[name].argmax() for name in data} | {data["y"].argmin()} <= set(sample.rows)
    assert (sample.axis == data["x1"][sample.rows]).all()


def test_vif_selection_drops_the_worst_and_reports_the_cost():
    data = DATA | {"near": DATA["x1"] + DATA["x2"] + 0.1 * linear_data(seed=1)["x1"]}
    model = fit(data, select="vif")
    start, step = model.summary.selection.steps
    x = np.array([data[name] for name in ("x1", "x2", "x3", "near")])
    assert (step.term, step.vif) == ("near", pytest.approx(np.linalg.inv(np.corrcoef(x))[3, 3]))
    assert step.r2_change == pytest.approx(
        fit(DATA).summary.metrics.r2 - fit(data).summary.metrics.r2
    )
    assert start.r2 > step.r2
    assert model.features == ["x1", "x2", "x3"]
    narrow, wide = (predict_rows(model, Arrays(rows.T), PredictOptions()) for rows in (x[:3], x))
    assert (
        narrow.predictions
        == wide.predictions
        == pytest.approx(predict(fit(DATA), DATA).predictions)
    )
    assert row_diagnostics(model, DATA).cooks_distance is not None


@pytest.mark.parametrize("protector", ["I(near^2)", "near:x3"])
def test_vif_selection_spares_a_term_that_another_contains(protector):
    data = DATA | {"near": DATA["x1"] + 0.1 * linear_data(seed=1)["x1"]}
    model = fit(data, f"y ~ x1 + near + x3 + {protector}", select="vif")
    assert model.summary.selection.dropped == ["x1"]


def test_selection_is_redone_inside_each_fold():
    """On pure noise, terms chosen on all the rows would seem to predict the held-out ones."""
    data = linear_data(60, 30, seed=2) | {"y": linear_data(60, 1, seed=3)["x1"]}
    chosen = fit(data, select="aic", cv=10)
    leaky = fit(data, features=chosen.features, cv=10)
    assert chosen.summary.cv_metrics.r2 < leaky.summary.cv_metrics.r2 - 0.3


def test_standardised_coefficients():
    slope = fit(DATA, "y ~ x2").summary.coefficients[1]
    assert slope.standardized == pytest.approx(np.corrcoef(DATA["x2"], DATA["y"])[0, 1])


def test_models_are_ranked_by_aic():
    data = DATA | {"noise": linear_data(seed=5)["x1"]}
    small, right, large = (fit(data, f) for f in ("y ~ x3", "y ~ . - noise", "y ~ ."))
    ridge = fit(data, solver="ridge", alpha=0.5)
    result = compare([ridge, small, large, right])
    assert [m.model_id for m in result.models] == [m.model_id for m in (right, large, small, ridge)]
    gap = large.summary.metrics.aic - right.summary.metrics.aic
    assert [m.delta_aic for m in result.models[:2]] == pytest.approx([0, gap])
    assert result.models[0].akaike_weight == pytest.approx(1 / (1 + np.exp(-gap / 2)))
    assert result.models[3].excess_loss == pytest.approx(
        ridge.summary.metrics.rss / large.summary.metrics.rss - 1
    )
    assert (len(result.f_tests), codes(result)) == (3, ["no_aic"])
    (one_term,) = (test for test in result.f_tests if test.df == 1)
    assert one_term.p_value == pytest.approx(large.summary.coefficients[-1].p_value)


def test_a_nested_test_follows_the_robust_covariance():
    large = fit(DATA, covariance="hc3")
    (test,) = compare([fit(DATA, "y ~ x2 + x3"), large]).f_tests
    assert test.f_statistic == pytest.approx(large.summary.coefficients[1].t ** 2)


def test_the_same_name_for_other_numbers_is_not_nesting():
    assert compare([fit(DATA | {"x1": DATA["x1"] ** 2}, "y ~ x1"), fit(DATA)]).f_tests == []


def test_shuffled_rows_are_the_same_rows():
    models = [fit(DATA, "y ~ x1"), fit(part(DATA, slice(None, None, -1)))]
    assert len(compare(models).f_tests) == 1


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (part(DATA, slice(1, None)), {}, "different rows, 200 rows and 199"),
        (linear_data(seed=1), {}, "different rows"),
        (DATA | {"w": np.linspace(1, 2, 200)}, {"weights": "w"}, "weights differ"),
        (DATA, {"formula": "I(y/2) ~ ."}, "scales differ"),
    ],
)
def test_unlike_models_are_not_compared(data, options, words):
    with pytest.raises(InvalidError, match=words):
        compare([fit(DATA), fit(data, **options)])


def test_a_one_row_prediction_builds_no_data_frame():
    model = fit(DATA | {"g": ["u", "v"] * 100}, "y ~ poly(x1, 2) * g + exp(x2)")
    script = """if True:
        import sys
        from fitline.contract.options import PredictOptions
        from fitline.model.storage import load
        from fitline.operations.predict import predict
        from fitline.tables.json_table import table_from_json
        options = PredictOptions(interval="prediction")
        row = table_from_json([{"x1": 1, "x2": 0.5, "g": "v"}], options)
        print(predict(load(sys.stdin.buffer.read()), row, options).predictions[0])
        assert not {"polars", "pandas", "pyarrow"} & set(sys.modules)
    """
    output = subprocess.check_output([sys.executable, "-c", script], input=storage.dump(model))
    assert [float(output)] == predict(model, [{"x1": 1, "x2": 0.5, "g": "v"}]).predictions
