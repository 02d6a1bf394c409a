"""A family through the client, the report and the inference protocol. The rows are synthetic."""

import numpy as np
import pytest

from fitline.errors import InvalidError
from tests.support.families import family_data

DATA = family_data()
ROWS = {"a": DATA["a"], "left": np.where(DATA["binomial"], "yes", "no")}

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def model(client):
    return client.fit(ROWS, target="left", cv=3)


def test_the_summary_names_the_outcome_and_gives_odds_ratios(model):
    text, slope = model.summary(), model.coefficients["a"]
    for words in ("maximum likelihood", "left is yes", "z value", "Odds ratio", "Null deviance"):
        assert words in text
    assert f"{np.exp(slope.estimate):.3f}" in text
    assert "Cross-validated (300 rows) Log loss" in text
    assert "R-squared" not in text


def test_the_report_writes_the_link(model):
    page = model.report().content.decode()
    for words in ("logit P(left = yes)", "Odds ratio", "AUC, held out", "Null deviance"):
        assert words in page
    assert "OLS" not in page.partition("</header>")[0].rpartition("<header>")[2]


def test_scores_and_tensors_follow_the_family(model, http):
    assert model.score(ROWS).auc == pytest.approx(model.metrics.auc)
    link = model.coefficients["Intercept"].estimate + model.coefficients["a"].estimate
    inputs = [{"name": "a", "datatype": "FP64", "shape": [1], "data": [1.0]}]
    for parameters, expected in (({}, 1 / (1 + np.exp(-link))), ({"scale": "link"}, link)):
        body = {"inputs": inputs, "parameters": parameters}
        answer = http.post(f"/v2/models/{model.model_id}/infer", json=body).json()
        assert answer["outputs"][0]["data"] == pytest.approx([expected])


def test_separation_comes_with_its_remedy(client):
    with pytest.raises(InvalidError) as caught:
        client.fit({"x": [1, 2, 3, 4], "y": [False, False, True, True]}, target="y")
    assert (caught.value.code, caught.value.extra["remedy"]) == ("separation", {"solver": "ridge"})
