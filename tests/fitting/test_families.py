"""Targets, scores, predictions and limits under a `family`. All tables are synthetic."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from fitline.contract.options import PredictOptions
from fitline.design.splits import Split, held_out
from fitline.engine.families import sample, scores
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.predict_one import predict_one
from tests.streams.helpers import streamed
from tests.support.families import FAMILIES, family_data
from tests.support.fitting import codes, column, fit, predict, scored, table

DATA = family_data()
WORDS = DATA | {"y": np.where(DATA["binomial"], "yes", "no")}
NOISE = [f"noise{number}" for number in range(25)]
DEVIANCES = {
    "binomial": lambda *given, **more: 2 * metrics.log_loss(*given, **more),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
}


def refusal(work, *arguments, **options):
    with pytest.raises(InvalidError) as caught:
        work(*arguments, **options)
    return caught.value


def rows_of(data, chosen):
    return {name: values[chosen] for name, values in data.items()}


@pytest.mark.parametrize(
    ("spellings", "positive"),
    [
        (["no", "yes", "no", "yes"], "yes"),
        (["No", "YES", "no", "yes"], "yes"),
        (["healthy", "Sick"] * 2, "Sick"),
        ([False, True] * 2, "true"),
    ],
)
def test_two_words_or_booleans_are_binomial_untold(spellings, positive):
    y = [spellings[value + 2 * (row % 2)] for row, value in enumerate(DATA["binomial"])]
    model, told = fit(DATA | {"y": y}, "y ~ a"), fit(DATA, "binomial ~ a", family="binomial")
    assert (model.summary.family, model.summary.positive_level) == ("binomial", positive)
    assert column(model) == pytest.approx(column(told))
    reloaded = storage.load(storage.export(model))
    assert scored(reloaded, DATA | {"y": y}).auc == pytest.approx(told.summary.metrics.auc)


def test_words_that_come_in_different_files(tmp_path):
    frame = pl.DataFrame(WORDS).sort("y")
    for word, part in frame.group_by("y"):
        part.write_csv(tmp_path / f"{word[0]}.csv")
    expected = column(fit(WORDS, "y ~ a"))
    assert column(streamed(tmp_path, formula="y ~ a")) == pytest.approx(expected)


def test_a_condition_picks_the_other_word():
    other = fit(WORDS, 'I(y == "no") ~ a', family="binomial")
    assert column(other) == pytest.approx(-column(fit(WORDS, "y ~ a")))


def test_zeros_and_ones_stay_gaussian_and_booleans_may():
    numbers = fit(DATA, "binomial ~ a")
    booleans = fit(DATA | {"y": DATA["binomial"] == 1}, "y ~ a", family="gaussian")
    assert numbers.summary.family == booleans.summary.family == "gaussian"
    assert column(booleans) == pytest.approx(np.polyfit(DATA["a"], DATA["binomial"], 1)[::-1])
    assert "ratio" not in numbers.summary.coefficients[0].model_dump()


@pytest.mark.parametrize(
    ("family", "good", "bad"),
    [
        ("binomial", [0, 1], 2),
        ("binomial", [0, 1], -1),
        ("binomial", ["no", "yes"], "maybe"),
        ("poisson", [0, 3], -1),
        ("gamma", [1, 2], 0),
    ],
)
def test_a_target_that_the_family_cannot_hold_is_refused_by_its_row(family, good, bad):
    clean = {"x": list(range(8)), "y": good * 4}
    dirty = clean | {"y": [*clean["y"][:5], bad, *clean["y"][6:]]}
    model = fit(clean, family=family)
    for error in (refusal(fit, dirty, family=family), refusal(scored, model, dirty)):
        assert error.code == "target_out_of_range"
        assert "row 5" in error.detail
    assert fit(dirty, family=family, exclude_rows=[5]).summary.n_obs == 7


def test_shares_score_as_their_trials_do():
    x, wins, trials = np.array([[1, 2, 3, 4], [1, 4, 3, 9], [8, 10, 5, 10]])
    shares = fit({"x": x, "y": wins / trials, "n": trials}, family="binomial", weights="n")
    ones = np.concatenate([np.arange(n) < k for k, n in zip(wins, trials, strict=True)])
    single = fit({"x": np.repeat(x, trials), "y": ones})
    assert column(shares, "std_error") == pytest.approx(column(single, "std_error"))
    for name in ("log_loss", "brier", "auc"):
        expected = getattr(single.summary.metrics, name)
        assert getattr(shares.summary.metrics, name) == pytest.approx(expected)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_fractions_that_are_no_counts_have_no_aic(family):
    model = fit(DATA | {"y": DATA["t"] / 2}, "y ~ a", family=family)
    assert model.summary.metrics.aic is None
    assert "not_counts" in codes(model)


def test_a_saturated_table_has_its_textbook_errors():
    table = {"g": ["a", "b"], "y": [10 / 40, 30 / 50], "n": [40, 50]}
    slope = fit(table, "y ~ g", family="binomial", weights="n").summary.coefficients[1]
    assert slope.ratio == pytest.approx((30 / 20) / (10 / 30))
    assert slope.std_error == pytest.approx(np.sqrt(1 / 10 + 1 / 30 + 1 / 30 + 1 / 20))
    assert slope.ratio_high == pytest.approx(slope.ratio * np.exp(1.959964 * slope.std_error))


@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_scores_are_those_of_refits(family):
    asked = {"formula": f"{family} ~ a + g + offset(log(t))", "family": family, "weights": "w"}
    y, w, n = DATA[family], DATA["w"], len(DATA["w"])

    test = held_out(np.arange(n), 0.3, 0)
    model = fit(DATA, **asked, test_size=0.3)
    means = predict(model, rows_of(DATA, test)).predictions
    for found in (model.summary.test_metrics, scored(model, rows_of(DATA, test))):
        expected = DEVIANCES[family](y[test], means, sample_weight=w[test])
        assert found.mean_deviance == pytest.approx(expected)
        assert found.r2 == pytest.approx(metrics.r2_score(y[test], means, sample_weight=w[test]))

    folds, means = Split(None, 3, 0, 3).rank(np.ones(n, dtype=bool)), np.zeros(n)
    for fold in range(3):
        refit = fit(rows_of(DATA, folds != fold), **asked)
        means[folds == fold] = predict(refit, rows_of(DATA, folds == fold)).predictions
    found = fit(DATA, **asked, cv=3).summary.cv_metrics
    assert found.deviance == pytest.approx(DEVIANCES[family](y, means, sample_weight=w) * w.sum())
    if family == "binomial":
        peers = (metrics.log_loss, metrics.brier_score_loss, metrics.roc_auc_score)
        expected = [peer(y, means, sample_weight=w) for peer in peers]
        assert [found.log_loss, found.brier, found.auc] == pytest.approx(expected)


@pytest.mark.parametrize(("most", "formula"), [(10**5, "y ~ g"), (100, "y ~ g"), (100, "y ~ a")])
def test_auc_counts_ties_as_halves_and_bins_many_rows(most, formula, monkeypatch):
    monkeypatch.setattr(scores, "_MOST_RANKED", most)
    model = fit(WORDS, formula)
    expected = metrics.roc_auc_score(DATA["binomial"], predict(model, DATA).predictions)
    assert model.summary.metrics.auc == pytest.approx(expected, abs=5e-4 if "a" in formula else 0)


def test_rows_of_one_outcome_have_no_auc():
    answer = scored(fit(WORDS, "y ~ a"), rows_of(WORDS, WORDS["y"] == "yes"))
    assert answer.auc is None
    assert any("AUC" in notice.message for notice in answer.warnings)
    assert answer.log_loss > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_stay_in_range_and_one_row_is_any_row(family):
    model = fit(DATA, f"{family} ~ a + g + offset(log(t))", family=family)
    far = predict(model, {"a": [-30, 30], "g": ["p", "q"], "t": [1, 1]}, interval="confidence")
    assert 0 < far.lower[0] < far.predictions[0] < far.upper[0]
    assert family != "binomial" or far.upper[1] <= 1
    row = {"a": 0.25, "g": "q", "t": 1.5}
    for options in ({}, {"scale": "link"}, {"interval": "confidence"}):
        alone = predict_one(model, row, PredictOptions(**options))
        assert dict(alone) == dict(predict(model, [row], **options))


def test_the_fits_scale_is_the_default_of_predictions_alone():
    plain, linked = fit(WORDS, "y ~ a", cv=2), fit(WORDS, "y ~ a", cv=2, scale="link")
    assert predict(linked, DATA).predictions == predict(plain, DATA, scale="link").predictions
    assert linked.summary.cv_metrics == plain.summary.cv_metrics
    assert scored(linked, WORDS).brier == scored(plain, WORDS).brier
    assert "contributions_on_link_scale" in codes(predict(plain, DATA, explain=True))


def test_scales_that_do_not_go_with_the_family():
    rooted = fit(DATA, "sqrt(gamma) ~ a", family="gamma")
    for error in (
        refusal(fit, DATA, "gamma ~ a", scale="link"),
        refusal(predict, fit(DATA, "gamma ~ a"), DATA, scale="link"),
        refusal(predict, rooted, DATA, scale="original"),
    ):
        assert error.code == "scale_unavailable"


def test_an_unseen_level_is_the_average_of_the_rows_on_the_link_scale():
    model = fit(DATA, "poisson ~ g", family="poisson")
    unseen = predict(model, {"g": ["new"]}, unseen="average", scale="link").predictions
    assert unseen == pytest.approx([np.mean(predict(model, DATA, scale="link").predictions)])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"solver": "lasso", "alpha": 0.01}])
def test_a_start_from_a_sample_changes_nothing(family, options, monkeypatch):
    data = family_data(3000)
    data["a"][1234], data[family][1234] = 40.0, 1  # far from any sample's fit
    for formula in (f"{family} ~ b + g + offset(log(t))", f"{family} ~ a"):
        expected = column(fit(data, formula, family=family, **options))
        with monkeypatch.context() as patch:
            patch.setattr(sample, "_MOST_ROWS", 300), patch.setattr(sample, "_FEWEST_ROWS", 300)
            assert column(fit(data, formula, family=family, **options)) == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["ridge", "lasso", "elastic_net"])
def test_a_tuned_penalty_beats_none_among_idle_columns(solver):
    def with_noise(n, seed):
        noise = np.random.default_rng(seed + 1).normal(size=(25, n))
        data = family_data(n, seed)
        return {"a": data["a"], "y": data["binomial"] == 1} | dict(zip(NOISE, noise, strict=True))

    training, fresh = with_noise(150, 10), with_noise(2000, 20)
    tuned = fit(training, solver=solver)
    assert scored(tuned, fresh).log_loss < 0.9 * scored(fit(training), fresh).log_loss
    used = tuned.summary.regularization
    assert min(used.tuning.curve, key=lambda point: point.rmse).value == used.alpha
    assert column(fit(training, solver=solver, alpha=used.alpha)) == pytest.approx(column(tuned))


def test_select_by_vif_fits_what_it_keeps():
    data = WORDS | {"twin": DATA["a"] + DATA["b"] / 100}
    model = fit(data, "y ~ a + twin + g", select="vif")
    assert column(model) == pytest.approx(column(fit(data, model.summary.formula)))
    assert [(step.r2, step.aic) for step in model.summary.selection.steps] == [(None, None)] * 2


def test_hac_follows_the_order_of_time():
    order = np.argsort(DATA["t"])
    asked = {"formula": "poisson ~ a + offset(log(t))", "family": "poisson", "covariance": "hac"}
    expected = column(fit(rows_of(DATA, order), **asked), "std_error")
    assert column(fit(DATA, **asked, order_by="t"), "std_error") == pytest.approx(expected)


def test_an_export_hides_a_lone_row_whose_working_weight_is_nothing():
    assert fit(WORDS, "y ~ a").exposure == "none"
    far = WORDS | {"a": np.append(1e4, DATA["a"][1:]), "y": np.append("yes", WORDS["y"][1:])}
    assert storage.load(storage.export(fit(far, "y ~ a"))).state.left_out


def test_a_model_whose_family_was_taken_out_is_refused():
    model = fit(WORDS, "y ~ a")
    damaged = model.model_copy(update={"design": replace(model.design, family="gaussian")})
    assert refusal(storage.load, storage.dump(damaged)).code == "invalid_model"


def test_what_a_family_cannot_do_is_refused_by_name():
    assert refusal(append, fit(WORDS, "y ~ a"), table(WORDS)).code == "not_appendable"
    for options in ({"solver": "pls"}, {"solver": "sgd"}, {"select": "aic"}):
        error = refusal(fit, WORDS, "y ~ a", **options)
        assert (error.code, error.detail[:8]) == ("unsupported_combination", "`family`")
