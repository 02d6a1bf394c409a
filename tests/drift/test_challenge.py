"""POST /compare with rows, and both routes over HTTP."""

import numpy as np
import polars as pl
import pytest
from scipy import signal, stats

from fitline.engine.inference.means import Relations
from fitline.errors import InvalidError
from fitline.operations.compare import compare
from tests.drift.helpers import KINDS, TRAINING, compared, model, shops
from tests.support.fitting import codes, fit, message, predict, scored

FRESH = shops(400, 1)
SIMPLE = fit(shops(300, 2), "y ~ x + z")


def errors(fitted, rows, target="y", **options):
    return rows[target] - np.array(predict(fitted, rows, **options).predictions)


def by_id(answer, field):
    return {one.model_id: getattr(one, field) for one in answer.models}


@pytest.mark.parametrize(("loss", "of"), [("squared_error", np.square), ("absolute_error", np.abs)])
@pytest.mark.parametrize("kind", ["plain", "by", "robust", "offset"])
def test_the_interval_is_scipys_paired_t(kind, loss, of):
    answer = compared([SIMPLE, model(kind)], FRESH, loss=loss, level=0.9)
    expected = stats.ttest_rel(of(errors(model(kind), FRESH)), of(errors(SIMPLE, FRESH)))
    (one,) = answer.differences
    assert (one.ci_low, one.ci_high) == pytest.approx(tuple(expected.confidence_interval(0.9)))
    assert one.p_value == pytest.approx(expected.pvalue)
    assert (one.outcome, answer.models[0].model_id) == ("better", model(kind).model_id)
    assert f'"{model(kind).model_id}" beats "{SIMPLE.model_id}"' in answer.conclusion


def test_each_outcome_is_said_plainly():
    assert "is worse than" in compared([model("plain"), SIMPLE], FRESH).conclusion
    assert "do not show" in compared([model("plain"), model("interactions")], FRESH).conclusion
    again = compared([model("plain"), fit(TRAINING, "y ~ g + z + x")], FRESH)
    assert again.differences[0].outcome == "same"
    few = compared([SIMPLE, model("plain")], shops(6, 3))
    assert (few.differences[0].outcome, codes(few)) == ("undecided", ["too_few_rows"])
    assert compared([SIMPLE, model("plain")], shops(1, 3)).differences[0].ci_low is None
    three = compared([SIMPLE, model("no intercept"), model("plain")], FRESH)
    assert len(three.differences) == 3
    assert "Of the 2 challengers, 1 beats" in three.conclusion


def test_transformed_targets_and_families_meet_in_the_targets_units():
    models = [
        fit(TRAINING, "amount ~ x + z"),
        fit(TRAINING, "sqrt(amount) ~ x"),
        model("log"),
        model("gamma"),
    ]
    rows = FRESH | {"amount": np.append(0.0, FRESH["amount"][1:])}
    answer = compared(models[:3], rows)
    for one, scale in zip(models, ("model", "original", "original_mean"), strict=False):
        assert by_id(answer, "rmse")[one.model_id] == pytest.approx(
            scored(one, rows, scale=scale).rmse
        )
    assert (answer.scoring.target, answer.scoring.n_obs) == ("amount", 400)
    assert compared(models, FRESH).scoring.loss == "squared_error"
    with pytest.raises(InvalidError, match="needs one `family`"):
        compared(models, FRESH, loss="deviance")
    with pytest.raises(InvalidError, match="not one quantity"):
        compared(models[:2], FRESH, scale="model")
    with pytest.raises(InvalidError, match="not one quantity"):
        compared([models[0], SIMPLE], FRESH)


def test_one_family_is_judged_by_deviance_and_weights_as_in_metrics():
    pair = [model("binomial"), model("shrunk family")]
    expected = {one.model_id: scored(one, FRESH).mean_deviance for one in pair}
    assert by_id(compared(pair, FRESH), "loss") == pytest.approx(expected)
    pair = [model("weights"), fit(TRAINING, "y ~ x", weights="w")]
    expected = {one.model_id: scored(one, FRESH).rmse for one in pair}
    assert by_id(compared(pair, FRESH), "rmse") == pytest.approx(expected)
    assert codes(compared([pair[0], SIMPLE], FRESH))[-1] == "weights_ignored"


def test_only_the_rows_that_all_can_predict_are_scored():
    logged = fit(TRAINING, "y ~ log(x) + z + g")
    rows = FRESH | {
        "g": ["new"] * 20 + [*FRESH["g"][20:]],
        "x": np.append(FRESH["x"][:-5], [-1] * 5),
    }
    answer = compared([SIMPLE, logged], rows)
    assert (answer.scoring.n_obs, answer.scoring.rows_dropped) == (375, 25)
    assert {"unseen_levels", "outside_domain"} <= {*codes(answer)}
    kept = {name: values[20:-5] for name, values in FRESH.items()}
    assert by_id(answer, "rmse")[SIMPLE.model_id] == pytest.approx(scored(SIMPLE, kept).rmse)
    assert compared([SIMPLE, logged], rows, unseen="average").scoring.n_obs == 395


@pytest.mark.parametrize("kind", KINDS)
def test_training_rows_are_recognised_in_any_order_and_fresh_ones_are_not(kind):
    fitted = model(kind)
    other = fit(shops(200, 4), f"{next(fitted.design.target.columns())} ~ 1")
    order = np.random.default_rng(0).permutation(1500) if kind != "selection" else slice(None)
    answer = compared([other, fitted], {name: values[order] for name, values in TRAINING.items()})
    assert fitted.model_id in message(answer, "training_rows")
    assert answer.differences[0].outcome == "undecided"
    assert "was fitted on them" in answer.conclusion
    assert "training_rows" not in codes(compared([other, fitted], shops(1500, 5)))


def test_training_rows_are_recognised_before_newer_ones():
    rows = {name: np.concatenate([TRAINING[name], FRESH[name]]) for name in FRESH}
    assert "training_rows" in codes(compared([SIMPLE, model("plain")], rows))


def test_the_models_clusters_give_the_t_test_of_the_clusters_means():
    rows = FRESH | {"firm": np.arange(400) % 40}
    answer = compared([SIMPLE, model("absorbed")], rows)
    gains = errors(model("absorbed"), rows) ** 2 - errors(SIMPLE, rows) ** 2
    expected = stats.ttest_1samp(gains.reshape(10, 40).mean(axis=0), 0).confidence_interval()
    (one,) = answer.differences
    assert (answer.scoring.covariance, one.ci_low) == ("cluster", pytest.approx(expected.low))
    clustered = fit(TRAINING, "y ~ x", cluster="firm")
    assert "relations_unknown" in codes(compared([SIMPLE, clustered], {n: rows[n] for n in "xzy"}))


def test_a_models_order_gives_a_serial_interval_whatever_the_order_sent():
    timed = fit(TRAINING | {"t": np.arange(1500)}, "y ~ x + z + g", order_by="t")
    rows, order = FRESH | {"t": np.arange(400)}, np.random.default_rng(0).permutation(400)
    answer = compared([SIMPLE, timed], rows)
    shuffled = compared([SIMPLE, timed], {name: values[order] for name, values in rows.items()})
    assert answer.scoring.covariance == "serial"
    assert shuffled.differences[0].ci_low == pytest.approx(answer.differences[0].ci_low)


@pytest.mark.parametrize("way", ["serial", "clusters"])
def test_intervals_cover_where_rows_are_related(way):
    generator, n = np.random.default_rng(0), 400
    codes = np.unique(generator.geometric(0.06, n), return_inverse=True)[1]
    related = Relations(times=np.arange(n)) if way == "serial" else Relations((codes,))
    covered = np.zeros(2)
    for noise in generator.normal(size=(1000, 2, n)):
        values = (
            signal.lfilter([1], [1, -0.8], noise[0])
            if way == "serial"
            else noise[0] + noise[1][codes]
        )
        means = related.mean(values), Relations().mean(values)
        covered += [abs(mean.estimate) < mean.margin(0.95) for mean in means]
    assert 930 <= covered[0] <= 975
    assert covered[1] < 700


def test_the_refusal_to_rank_points_to_rows():
    with pytest.raises(InvalidError, match="Send labelled rows"):
        compare([SIMPLE, model("plain")])


def test_versions_of_a_name_over_http(http):
    def csv(rows):
        return {"file": pl.DataFrame(rows).write_csv().encode()}

    for rows, formula in ((shops(200, 6), "y ~ x"), (TRAINING, "y ~ x + z")):
        http.post("/fit", files=csv(rows), data={"formula": formula, "name": "nightly"})
    ids = {"model_ids": ["nightly@1", "nightly"]}
    answer = http.post("/compare", files=csv(FRESH), data=ids).json()
    assert answer["conclusion"].startswith('"nightly@2" beats "nightly@1" on these 400 rows')
    arrays = {"X": np.column_stack([FRESH["x"], FRESH["z"]]).tolist(), "y": FRESH["y"].tolist()}
    assert http.post("/compare", json=ids | arrays).json()["differences"] == answer["differences"]
    for wrong in (arrays | {"format": "html"}, {"level": 0.9}, {"X": arrays["X"]}, {}):
        assert http.post("/compare", json=ids | wrong).status_code == 422

    named = {"model_id": "nightly"}
    moved = http.post("/drift", files=csv(FRESH | {"x": 5 * FRESH["x"]}), data=named).json()
    assert (moved["drifted"], moved["version"]) == (True, 2)
    assert moved["findings"][0]["code"] == "unit_changed"
    assert http.post("/drift", json=named | arrays).json()["performance"]["n_obs"] == 400
    bare = http.post("/drift", json=named | {"X": arrays["X"]}).json()
    assert (bare["drifted"], bare["performance"]) == (False, None)
    assert http.post("/drift", json=named | {"data": []}).json()["code"] == "no_rows"
