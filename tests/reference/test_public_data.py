"""Fits of well-known public data sets, over HTTP. The right answers are R 4.2.2's, as rounded."""

import csv
from decimal import Decimal

import numpy as np
import pytest

from tests.support.fitting import DESCENT


def shown(text):
    """Equal to a value that was rounded to these digits."""
    return pytest.approx(float(text), abs=0.501 * 10.0 ** Decimal(text).as_tuple().exponent)


def by_term(answer, field="estimate"):
    return {row["term"]: row[field] for row in answer["coefficients"]}


def warned(answer):
    return {notice["code"]: notice["message"] for notice in answer["warnings"]}


@pytest.fixture
def post(http, shared_data):
    def send(name, route="/fit", **fields):
        response = http.post(route, data=fields, files={"file": (shared_data / name).read_bytes()})
        assert response.is_success, response.text
        return response.json()

    return send


@pytest.fixture
def diagnostics(http):
    return lambda answer: http.get("/diagnostics", params={"model_id": answer["model_id"]}).json()


def test_red_wine(post):
    answer = post("winequality-red.csv", target="quality", features="volatile acidity")
    assert by_term(answer) == {
        "Intercept": shown("6.56574550647179"),
        "volatile acidity": shown("-1.76143778011267"),
    }
    assert answer["metrics"]["r2"] == shown("0.15253537972475")
    assert answer["metrics"]["aic"] == shown("3594.624227")


def test_boston_on_rooms(post, http):
    answer = post("boston.csv", formula="MEDV ~ RM")
    assert by_term(answer) == {"Intercept": shown("-34.6706207764"), "RM": shown("9.10210898118")}
    metrics = [answer["metrics"][name] for name in ("rse", "aic", "bic")]
    assert metrics == [shown("6.61615974972"), shown("3352.151117"), shown("3364.830727")]
    request = {"model_id": answer["model_id"], "X": [6], "interval": "prediction"}
    request["interval_method"] = "classical"
    predicted = http.post("/predict", json=request).json()
    assert predicted["lower"] + predicted["upper"] == [shown("6.9284351"), shown("32.9556311")]


def test_a_flat_cost_curve_is_not_convergence(post):
    options = {"learning_rate": 0.001, "max_epochs": 500, "standardize": False, "tolerance": 0}
    answer = post("boston.csv", formula="MEDV ~ RM", solver="batch", **options)
    assert by_term(answer) == {"Intercept": shown("0.349055654707"), "RM": shown("3.59683830440")}
    assert answer["metrics"]["r2"] == shown("0.30454")
    assert answer["training"]["converged"] is False
    assert set(by_term(answer, "std_error").values()) == {None}
    assert "`ols`" in warned(answer)["not_converged"]


def test_boston_diagnostics(post, diagnostics):
    found = diagnostics(post("boston.csv", target="MEDV"))
    vif = {row["term"]: (row["vif"], row["level"]) for row in found["collinearity"]["vif"]}
    assert vif["TAX"] == (shown("9.00855395"), "high")
    assert vif["RAD"] == (shown("7.48449634"), "high")
    assert (vif["NOX"][1], vif["CHAS"][1]) == ("watch", "ok")
    assert found["residuals"]["breusch_pagan"]["statistic"] == shown("65.1217861")
    assert found["residuals"]["durbin_watson"] == shown("1.07837512")
    assert found["residuals"]["reset"]["statistic"] == shown("97.8531762")
    worst = found["influence"][0]
    assert (worst["row"], worst["cooks_distance"]) == (368, shown("0.16567369"))


def test_boston_stepwise(post):
    answer = post("boston.csv", target="MEDV", select="aic")
    assert [step["term"] for step in answer["selection"]["steps"]] == [None, "AGE", "INDUS"]
    assert answer["metrics"]["aic"] == shown("3023.726388")
    assert "post_selection_inference" in warned(answer)


@pytest.mark.parametrize("solver", DESCENT)
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("boston.csv", "MEDV ~ RM"),
        ("boston.csv", "MEDV ~ ."),
        ("winequality-red.csv", "quality ~ ."),
        ("real/housing.csv", "median_house_value ~ . - ocean_proximity"),
    ],
)
def test_descent_converges_on_raw_data(post, solver, name, formula):
    exact, answer = post(name, formula=formula), post(name, formula=formula, solver=solver)
    assert answer["training"]["converged"]
    errors = by_term(exact, "std_error")
    for term, estimate in by_term(exact).items():
        assert by_term(answer)[term] == pytest.approx(estimate, abs=0.1 * errors[term])


def test_auto_drops_question_marks(post):
    answer = post("real/Auto.csv", formula="mpg ~ horsepower")
    assert (answer["n_obs"], answer["rows_dropped"]) == (392, 5)
    assert list(by_term(answer).values()) == [shown("39.9358610"), shown("-0.157844733")]
    assert '"horsepower" (5 "?")' in warned(answer)["rows_dropped"]
    assert '"name"' in warned(post("real/Auto.csv", target="mpg"))["columns_left_out"]


def test_advertising_leaves_its_index_out(post):
    answer = post("real/Advertising.csv", target="Sales")
    assert by_term(answer) == {
        "Intercept": shown("2.93888937"),
        "TV": shown("0.0457646455"),
        "Radio": shown("0.188530017"),
        "Newspaper": shown("-0.00103749304"),
    }
    assert "columns_left_out" in warned(answer)


def test_penguins(post, diagnostics):
    answer = post("real/penguins.csv", formula="body_mass_g ~ flipper_length_mm + species + sex")
    assert answer["n_obs"] == 333
    assert by_term(answer)["species[Gentoo]"] == shown("836.260008")
    assert by_term(answer)["sex[male]"] == shown("530.381094")
    species = diagnostics(answer)["collinearity"]["vif"][1]
    assert species == {"term": "species", "vif": shown("5.65312259"), "df": 2, "level": "ok"}


def test_insurance(post):
    formula = "charges ~ age + bmi*smoker + region"
    answer = post("real/insurance.csv", formula=formula, covariance="hc3", select="vif")
    assert by_term(answer)["bmi:smoker[yes]"] == shown("1435.01014")
    assert by_term(answer, "std_error")["bmi:smoker[yes]"] == shown("63.2251750")
    assert answer["metrics"]["r2"] == shown("0.837901302")
    assert "multicollinearity" not in answer["findings"]
    assert answer["selection"]["dropped"] == []


@pytest.mark.parametrize("formula", ["MEDV ~ poly(RM, 2)", "MEDV ~ RM + I(RM^2)"])
def test_a_variable_is_not_collinear_with_its_own_square(post, formula):
    assert "multicollinearity" not in post("boston.csv", formula=formula)["findings"]
    assert post("boston.csv", formula=formula, select="vif")["selection"]["dropped"] == []


def test_california_housing(post):
    answer = post("real/housing.csv", target="median_house_value")
    assert (answer["n_obs"], answer["metrics"]["r2"]) == (20_433, shown("0.646463832"))


def test_diamonds_on_the_log_scale(post):
    answer = post("real/diamonds.csv", formula="log(price) ~ log(carat) + cut + color + clarity")
    assert by_term(answer)["log(carat)"] == shown("1.88371755")
    assert answer["metrics"]["r2"] == shown("0.982616139")


@pytest.mark.parametrize("covariance", ["classical", "hc3"])
def test_classical_intervals_of_diamond_prices_carry_a_warning(post, http, covariance):
    formula = "price ~ carat + cut + color + clarity"
    answer = post("real/diamonds.csv", formula=formula, covariance=covariance)
    stone = {"carat": 2.1, "cut": "Ideal", "color": "G", "clarity": "VS1"}
    request = {"model_id": answer["model_id"], "data": [stone], "interval": "prediction"}
    assert http.post("/predict", json=request).json()["interval_method"] == "calibrated"
    request["interval_method"] = "classical"
    assert "too narrow" in warned(http.post("/predict", json=request).json())["heteroscedasticity"]


@pytest.mark.parametrize(("solver", "rmse"), [("pls", "0.2341"), ("pcr", "0.4634")])
def test_gasoline_spectra(server, shared_data, solver, rmse):
    with (shared_data / "real/gasoline.csv").open() as lines:
        rows = np.array(list(csv.reader(lines))[1:])[:, 1:].astype(float)
    octane, spectra = rows[:, 0].tolist(), rows[:, 1:].tolist()
    options = {"solver": solver, "n_components": 3, "standardize": False}
    answer = server.fit(X=spectra[:50], y=octane[:50], **options)
    request = {"model_id": answer["model_id"], "X": spectra[50:], "y": octane[50:]}
    assert server.http.post("/metrics", json=request).json()["rmse"] == shown(rmse)


def test_families(post, shared_data):
    low = post("real/birthwt.csv", formula="low ~ age + lwt + smoke + ht + ui", family="binomial")
    figures = [by_term(low, field)["ht"] for field in ("estimate", "std_error", "p_value")]
    assert figures == [shown("1.89327417"), shown("0.68339276"), shown("0.00559868")]
    assert (low["metrics"]["deviance"], low["metrics"]["aic"]) == (
        shown("211.7778391"),
        shown("223.7778391"),
    )

    with (shared_data / "real/ships.csv").open() as file:
        idle = [at for at, row in enumerate(csv.DictReader(file)) if row["service"] == "0"]
    formula = "incidents ~ type + C(year) + C(period) + offset(log(service))"
    ships = post("real/ships.csv", formula=formula, family="poisson", exclude_rows=str(idle))
    assert by_term(ships)["type[B]"] == shown("-0.5433443012")
    assert by_term(ships, "std_error")["type[B]"] == shown("0.1775899074")
    assert ships["metrics"]["deviance"] == shown("38.69505154")
    assert ships["metrics"]["aic"] == shown("154.5615429")

    charges = post("real/insurance.csv", formula="charges ~ age + bmi + smoker", family="gamma")
    assert by_term(charges)["smoker[yes]"] == shown("1.470576373")
    assert by_term(charges, "std_error")["smoker[yes]"] == shown("0.046320145")
    assert charges["metrics"]["dispersion"] == shown("0.46718133")
