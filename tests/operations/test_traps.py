"""Inputs on which other tools give a wrong answer or none. Values are R's, or exact."""

import numpy as np
import pytest

from tests.support.fitting import DESCENT

X, Y, Z = np.arange(1.0, 7), [1, 3, 2, 5, 4, 6], np.array([1, 0, 0, 1, 0, 1.0])
BASE_SLOPE = {"estimate": 0.885714286, "std_error": 0.232115383, "p_value": 0.0188454811}


def rows(*columns):
    return np.column_stack(columns).tolist()


def estimates(answer):
    return [row["estimate"] for row in answer["coefficients"]]


def warned(answer):
    return {notice["code"]: notice["message"] for notice in answer["warnings"]}


def has_base_slope(answer):
    return {name: answer["coefficients"][1][name] for name in BASE_SLOPE} == pytest.approx(
        BASE_SLOPE, 1e-8
    )


@pytest.fixture
def refused(http):
    def send(route="/fit", **request):
        stored = http.get("/models").json()
        response = http.post(route, json=request)
        assert response.status_code == 422, response.text
        assert http.get("/models").json() == stored
        return response.json()

    return send


@pytest.fixture
def predict(http):
    def send(answer, **request):
        response = http.post("/predict", json={"model_id": answer["model_id"], **request})
        assert response.status_code == 200, response.text
        return response.json()

    return send


@pytest.fixture
def diagnostics(http):
    return lambda answer: http.get("/diagnostics", params={"model_id": answer["model_id"]}).json()


def test_timestamps_lose_no_digits(server, predict):
    answer = server.fit(X=(X + 1.7e9).tolist(), y=Y)
    assert has_base_slope(answer)
    assert predict(answer, X=[1.7e9 + 3.5])["predictions"] == pytest.approx([3.5], rel=1e-14)


def test_features_of_very_different_sizes(server):
    answer = server.fit(X=rows(1e6 * X, Z), y=(X + 10 * Z).tolist())
    assert estimates(answer) == pytest.approx([0, 1e-6, 10], rel=1e-14, abs=1e-20)
    assert (answer["metrics"]["r2"], answer["metrics"]["rss"]) == (1, 0)
    assert answer["metrics"]["aic"] is answer["metrics"]["f_statistic"] is None
    assert "exact_fit" in warned(answer)


def test_vif_is_centred(server, diagnostics):
    answer = server.fit(X=rows([101, 102, 101, 102], [101, 101, 102, 102]), y=[1, 3, 2, 5])
    assert [row["vif"] for row in diagnostics(answer)["collinearity"]["vif"]] == pytest.approx(
        [1, 1]
    )


@pytest.mark.parametrize("twin", [X, np.full(6, 7.0), np.zeros(6), 0.1 * X - 3])
@pytest.mark.parametrize("solver", ["ols", *DESCENT])
def test_the_later_of_two_equal_columns_is_aliased(server, diagnostics, twin, solver):
    answer = server.fit(X=rows(X, twin), y=Y, solver=solver)
    assert has_base_slope(answer) or solver != "ols"
    assert estimates(answer) == [
        pytest.approx(0.4, abs=2e-3),
        pytest.approx(0.885714286, abs=5e-4),
        None,
    ]
    assert set(answer["coefficients"][2].values()) == {"x2", None}
    assert '"x2"' in warned(answer)["aliased_terms"]
    assert diagnostics(answer)["collinearity"]["aliased"] == ["x2"]


def dependent_up_to_rounding(n):
    generator = np.random.default_rng(0)
    start, duration = 1.7e9 + generator.uniform(0, 1e6, n), generator.uniform(0, 1, n)
    tenths = np.where(np.arange(n) % 2, 0.3, 0.1 + 0.2)
    return [[start, start / 86_400], [start, start + duration, duration], [duration, tenths]]


@pytest.mark.parametrize("n", [6, 50, 20_000])
@pytest.mark.parametrize("case", range(3))
def test_a_column_that_differs_only_by_rounding_is_aliased(server, n, case):
    y = np.random.default_rng(1).normal(size=n).tolist()
    *others, last = estimates(server.fit(X=rows(*dependent_up_to_rounding(n)[case]), y=y))
    assert last is None
    assert None not in others


def test_a_row_that_breaks_a_dependency_is_extrapolation(server, predict):
    answer = server.fit(X=rows(X, 2 * X), y=Y)
    assert predict(answer, X=[[2.5, 5]])["warnings"] == []
    assert "row 1" in warned(predict(answer, X=[[2, 4], [2, 5]]))["extrapolation"]


@pytest.mark.parametrize("solver", ["ols", *DESCENT, "ridge", "lasso", "pcr", "pls"])
@pytest.mark.parametrize("y", [[0.1] * 6, [0.0] * 6, [0.3, 0.1 + 0.2] * 3])
def test_a_constant_target(server, solver, y):
    answer = server.fit(X=X.tolist(), y=y, solver=solver)
    assert estimates(answer) == [pytest.approx(y[0], rel=1e-15), 0]
    assert answer["metrics"]["r2"] is answer["metrics"]["f_statistic"] is None
    assert "constant_target" in warned(answer)


def test_two_points(server, predict):
    answer = server.fit(X=[1, 3], y=[2, 8])
    assert estimates(answer) == [-1, 3]
    assert {row["std_error"] for row in answer["coefficients"]} == {None}
    assert "no_residual_df" in warned(answer)
    predicted = predict(answer, X=[2], interval="prediction")
    assert (predicted["predictions"], predicted["lower"]) == ([5], [None])
    assert "no_intervals" in warned(predicted)


def test_more_terms_than_rows(refused):
    problem = refused(X=[[1, 2, 4], [2, 1, 3], [5, 7, 1]], y=[1, 2, 3])
    assert problem["code"] == "more_terms_than_rows"
    assert "`pls` or `ridge`" in problem["detail"]


def test_r2_without_an_intercept_is_flagged(server):
    answer = server.fit(X=X.tolist(), y=[value + 100 for value in Y], fit_intercept=False)
    assert answer["metrics"]["r2"] == pytest.approx(0.819030264, abs=1e-9)
    assert "uncentred" in warned(answer)["uncentred_r2"]


@pytest.mark.parametrize("solver", DESCENT)
def test_descent_needs_no_scaling_by_the_caller(server, solver):
    answer = server.fit(X=(1000 * X).tolist(), y=Y, solver=solver)
    assert answer["training"]["converged"]
    assert estimates(answer) == [
        pytest.approx(0.4, abs=2e-3),
        pytest.approx(0.885714286e-3, abs=5e-7),
    ]


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize("max_epochs", [1, 2, 500])
def test_divergence_is_refused_with_a_rate_that_works(server, refused, solver, max_epochs):
    request = {"X": (1000 * X).tolist(), "y": Y, "solver": solver, "standardize": False}
    problem = refused(**request, learning_rate=0.5, max_epochs=max_epochs)
    assert problem["code"] == "diverged"
    rate = problem["suggested_learning_rate"]
    assert f"{rate:g}" in problem["detail"]
    history = server.fit(**request, learning_rate=rate, max_epochs=200)["training"]["cost_history"]
    assert history[-1]["cost"] < history[0]["cost"] / 5


@pytest.mark.parametrize("solver", DESCENT)
def test_descent_admits_defeat_on_an_ill_conditioned_design(server, predict, solver):
    x = np.linspace(3, 9, 40)
    data = {"x": x.tolist(), "y": np.sin(2 * x).tolist()}
    answer = server.fit(data=data, formula="y ~ poly(x, 9)", solver=solver)
    assert answer["training"]["converged"] is False
    assert len(answer["training"]["cost_history"]) == 1000
    assert "`ols`" in warned(answer)["not_converged"]
    assert answer["coefficients"][1]["p_value"] is answer["metrics"]["aic"] is None
    assert "not_converged" in warned(predict(answer, X=[4]))


def test_columns_are_matched_by_name(server, predict):
    answer = server.fit(data={"x": X.tolist(), "z": Z.tolist(), "y": Y}, target="y")
    expected = predict(answer, X=[[2, 1]])["predictions"]
    assert predict(answer, data={"z": [1], "x": [2]})["predictions"] == expected
    assert predict(answer, X=[[1, 2]], feature_names=["z", "x"])["predictions"] == expected


def test_a_formula_on_arrays_keeps_the_order_of_x(server, predict):
    answer = server.fit(X=rows(X, Z), y=(X + 10 * Z).tolist(), formula="y ~ x2 + x1")
    assert answer["features"] == ["x1", "x2"]
    assert predict(answer, X=[[2, 1]])["predictions"] == pytest.approx([12])


def test_a_gap_keeps_its_place_among_predictions(server, predict):
    predicted = predict(server.fit(X=X.tolist(), y=Y), X=[1, None, 3])
    assert predicted["predictions"] == [pytest.approx(9 / 7), None, pytest.approx(107 / 35)]
    assert "row 1" in warned(predicted)["missing_values"]


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"X": [[1, 2], [3], [5, 6]], "y": [1, 2, 3]}, ["X[1]"]),
        ({"X": [1, 2, 3], "y": [1, 2]}, ["3 rows", "2 values"]),
        ({"X": [], "y": []}, ["no rows"]),
        ({"data": [], "target": "y"}, ["no rows"]),
        ({"X": [1, 2, 1e200], "y": [1, 2, 3]}, ["X[2]", "too large"]),
        ({"X": [1e-200, 2e-200, 0], "y": [1, 2, 3]}, ["X[1]", "too small"]),
    ],
)
def test_bad_shapes_and_sizes_are_named(refused, request_, named):
    detail = refused(**request_)["detail"]
    assert all(words in detail for words in named), detail


def test_rows_of_weight_zero_do_not_count(server):
    data = {"x": X.tolist(), "y": Y, "w": [1, 1, 1, 1, 0, 0]}
    answer = server.fit(data=data, target="y", weights="w")
    slope = answer["coefficients"][1]
    assert [slope["estimate"], slope["std_error"]] == pytest.approx([1.1, 0.519615242])
    assert answer["metrics"]["df_resid"] == 2
    assert answer["metrics"]["aic"] == pytest.approx(4 * np.log(2 * np.pi * 2.7 / 4) + 4 + 6)


def test_an_unseen_level(server, refused, predict):
    answer = server.fit(data={"g": list("abcabc"), "y": Y}, target="y")
    detail = refused("/predict", model_id=answer["model_id"], data={"g": ["a", "z"]})["detail"]
    assert all(words in detail for words in ('"g"', '"z"', '"a", "b" and "c"', "row 1"))
    assert predict(answer, data={"g": ["a", "z"]}, unseen="skip")["predictions"] == [3, None]


def test_a_formula_runs_no_code(refused):
    problem = refused(data={"x": X.tolist(), "y": Y}, formula="y ~ I(x + len('abc'))")
    assert problem["position"] == 10
    assert '"len"' in problem["detail"]


def test_a_stray_word_among_numbers(refused):
    data = {"mass": [*range(300), "12kg"], "y": list(range(301))}
    detail = refused(data=data, target="y")["detail"]
    assert all(words in detail for words in ("12kg", "row 300", '"mass"'))


def test_na_that_looks_like_a_level(server, refused):
    data = {"region": ["EU", "NA", "APAC"] * 2, "y": Y}
    detail = refused(data=data, target="y")["detail"]
    assert '"region"' in detail
    assert "na_values" in detail
    answer = server.fit(data=data, target="y", na_values={"region": []})
    assert answer["coefficients"][2]["term"] == "region[NA]"
    sexes = {"sex": ["male", "NA", "female"] * 2, "y": Y}
    assert server.fit(data=sexes, target="y")["rows_dropped"] == 2


def test_a_gap_in_every_row(server, refused):
    cells = np.random.default_rng(0).normal(size=(400, 80)).astype(object)
    cells[np.arange(400), np.arange(400) % 40] = "NA"
    cells[::2, 7] = "NA"
    data = {f"c{j}": cells[:, j].tolist() for j in range(80)}
    detail = refused(data=data, target="c79")["detail"]
    assert detail.index('"c7"') < detail.index('"c0"')
    assert "`missing: fill`" in detail
    assert server.fit(data=data, target="c79", missing="fill")["n_obs"] == 400


def test_wide_categories_are_not_collinear(server, diagnostics):
    generator = np.random.default_rng(0)
    a, b = (np.char.add("level ", generator.integers(0, 50, 1000).astype(str)) for _ in range(2))
    data = {"a": a.tolist(), "b": b.tolist(), "y": generator.normal(size=1000).tolist()}
    answer = server.fit(data=data, target="y", select="vif")
    assert (answer["findings"], answer["selection"]["dropped"]) == ([], [])
    for row in diagnostics(answer)["collinearity"]["vif"]:
        assert (row["vif"] > 10, row["df"], row["level"]) == (True, 49, "ok")


@pytest.mark.parametrize("covariance", ["hc0", "hc3", "hac"])
def test_robust_errors_of_a_level_with_one_row(server, predict, covariance):
    data = {"x": [*X.tolist(), 3], "g": [*"aaaaaa", "b"], "y": [*Y, 9]}
    options = {"covariance": covariance, "lags": 0 if covariance == "hac" else None}
    answer = server.fit(data=data, target="y", **options)
    assert "row 6" in warned(answer)["full_leverage"]
    alone = server.fit(X=X.tolist(), y=Y, **options)
    errors = [row["std_error"] for row in answer["coefficients"]]
    correction = np.sqrt(7 / 6) if covariance == "hac" else 1
    assert errors == [
        *(pytest.approx(r["std_error"] * correction) for r in alone["coefficients"]),
        None,
    ]
    bounded = predict(answer, data={"x": [3, 3], "g": ["a", "b"]}, interval="confidence")
    assert [bound is None for bound in bounded["lower"]] == [False, True]


def test_clusters_with_coefficients_of_their_own(server):
    request = {"data": {"g": list("aabbcc"), "x": X.tolist(), "y": Y}, "target": "y"}
    request |= {"covariance": "cluster", "cluster": "g"}
    between = server.fit(**request, features=["g"])
    assert {row["p_value"] for row in between["coefficients"]} == {None}
    within = server.fit(**request, features=["g", "x"])
    # The groups' own slopes are 2, 3 and 2: scores of ∓1/6 and 1/3, over Σx² = 3/2, corrected.
    assert within["coefficients"][3]["std_error"] == pytest.approx((3 / 2 * 5 / 2 / 6) ** 0.5 / 1.5)
    assert all("singular_covariance" in warned(answer) for answer in (between, within))
    assert "singular_covariance" not in warned(server.fit(**request, features=["x"]))


@pytest.mark.parametrize("solver", ["pls", "pcr", "ridge", "lasso", "elastic_net"])
def test_reported_coefficients_reproduce_predictions(server, predict, solver):
    options = {"n_components": 1} if solver in ("pls", "pcr") else {"alpha": 0.1}
    answer = server.fit(X=rows(1000 * X, Z), y=Y, solver=solver, **options)
    expected = np.column_stack([np.ones(6), 1000 * X, Z]) @ estimates(answer)
    assert predict(answer, X=rows(1000 * X, Z))["predictions"] == pytest.approx(expected, rel=1e-12)
