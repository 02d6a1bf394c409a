"""Tries to work rows out of exports, as whoever is handed one could."""

import base64
import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import fitline
from fitline.errors import InvalidError
from fitline.model import storage
from fitline.operations.append import append
from fitline.operations.compare import compare
from fitline.operations.diagnose import diagnose
from fitline.report.page import render_report
from tests.support.fitting import codes, fit, message, predict, row_diagnostics, scored, table
from tests.support.server import FITLINE, environment

SECRET = {"x": 0.7312589, "z": -0.4129873, "g": "lone", "w": 1.0, "y": 2.6180339}


def synthetic(n, seed=0, extra=None):
    generator = np.random.default_rng(seed)
    x, z, noise = generator.normal(size=(3, n))
    rows = {"x": x, "z": z, "g": np.resize(["a", "b", "c"], n), "y": 1 + x - z + noise}
    rows["w"] = generator.uniform(1, 2, n)
    return {name: [*rows[name].tolist(), *([extra[name]] if extra else [])] for name in rows}


WITH_LONE = synthetic(200, extra=SECRET)


def array(packed):
    cells = np.zeros(int(np.prod(packed["shape"])))
    bits = np.frombuffer(base64.b64decode(packed["nonzero"]), np.uint8)
    values = np.frombuffer(base64.b64decode(packed["values"]))
    cells[np.unpackbits(bits, count=cells.size) == 1] = values
    return cells.reshape(packed["shape"])


def arrays(part):
    if isinstance(part, dict) and "nonzero" in part:
        yield array(part)
    elif isinstance(part, dict | list):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from arrays(inner)


def sums(export):
    """Of [1, X, y], about zero."""
    state = json.loads(export)["state"]
    r = array(state["r"])
    r[:, 1:] += r[:, :1] * array(state["shift"])
    return r.T @ r


def cause(export):
    return json.loads(export)["caveats"][-1]["facts"]["cause"] if b"sums_left" in export else None


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"keep_sample": False},
        {"weights": "w"},
        {"covariance": "hc1"},
        {"fit_intercept": False},
        {"solver": "ridge", "alpha": 1.0},
        {"solver": "pls"},
        {"solver": "sgd"},
    ],
    ids=str,
)
def test_the_only_row_of_a_level_comes_back_from_the_sums_and_they_are_left_out(options):
    model = fit(WITH_LONE, features=["x", "z", "g"], **options)
    row = sums(storage.export(model, sums=True))[-2]
    assert row[[1, 2, -1]] == pytest.approx([SECRET[name] for name in "xzy"])

    export = storage.export(model)
    assert (cause(export), sums(export).any()) == ("lone_row", False)
    assert "no standard errors" in json.loads(export)["warnings"][0]["message"]
    assert (
        predict(storage.load(export), WITH_LONE).predictions
        == predict(model, WITH_LONE).predictions
    )
    assert cause(storage.export(fit(synthetic(200), features=["x", "z", "g"], **options))) is None


def test_so_for_a_lone_baseline_a_wide_category_and_a_number_that_one_row_has():
    baseline = synthetic(200, extra=SECRET | {"g": "A"})
    wide = WITH_LONE | {"g": [f"g{row % 50}" for row in range(200)] + ["lone"]}
    sparse = WITH_LONE | {"g": [0.0] * 200 + [2.5]}
    for rows in (baseline, wide, sparse):
        assert cause(storage.export(fit(rows, "y ~ x + g"))) == "lone_row"
        assert cause(storage.export(fit(rows, "y ~ x + g", solver="ridge"))) == "lone_row"


def test_a_penalty_hides_the_row_from_the_fit_but_not_from_the_sums():
    model = fit(WITH_LONE, "y ~ x + s(z) + s(g)")
    assert model.sample.leverage.max() < 0.9
    lone = 1 + next(at for at, name in enumerate(model.design.column_names) if "lone" in name)
    row = sums(storage.export(model, sums=True))[lone]
    assert row[[1, -1]] == pytest.approx([SECRET["x"], SECRET["y"]])
    export = storage.export(model)
    assert (cause(export), "hat" in json.loads(export)["equation"]) == ("lone_row", False)
    assert cause(storage.export(fit(synthetic(200), "y ~ x + s(z) + s(g)"))) is None


@pytest.mark.parametrize("covariance", ["classical", "hc1"])
def test_a_covariance_gives_the_row_as_well_so_it_goes_too(covariance):
    model = fit(WITH_LONE, "y ~ x + z + g", covariance=covariance)
    factor = model.covariance().factor
    v = factor @ factor.T
    # Its fitted value is its own target, whatever the slopes are.
    slopes = [1, 2]
    x = model.equation.shift[:2] - np.linalg.solve(
        v[np.ix_(slopes, slopes)], v[slopes, 0] + v[slopes, -1]
    )
    assert x == pytest.approx([SECRET["x"], SECRET["z"]])
    size = len(v)
    left = [one.shape for one in arrays(json.loads(storage.export(model))) if one.ndim == 2]
    assert [shape for shape in left if shape[0] == size and shape[1]] == []


def test_no_number_in_the_export_is_the_rows_value_or_its_share_of_a_mean():
    def shows(export):
        found = np.abs(np.concatenate([one.ravel() for one in arrays(json.loads(export))]))
        secrets = np.outer([SECRET["x"], SECRET["y"]], [1, 1 / 201]).ravel()
        return np.isclose(found[:, None], secrets, rtol=1e-6, atol=0).any()

    model = fit(WITH_LONE, "y ~ x * g")  # x:g[lone] is aliased with g[lone], times that row's x
    assert (shows(storage.export(model, sums=True)), shows(storage.export(model))) == (True, False)


def test_few_more_rows_than_columns():
    pair = fit({"x": [3.25, 8.5], "y": [1.0, 7.0]})
    (n, total), (_, squares) = sums(storage.export(pair, sums=True))[:2, :2]
    half = np.sqrt(squares / n - (total / n) ** 2)
    assert [total / n - half, total / n + half] == pytest.approx([3.25, 8.5])
    found = [cause(storage.export(fit(synthetic(n), "y ~ x + z"))) for n in (3, 12, 13)]
    assert [cause(storage.export(pair)), *found] == ["few_rows"] * 3 + [None]


def test_two_exports_around_a_one_row_append():
    first = fit(synthetic(200), "y ~ x + z")
    second, secret = append(first, table([SECRET])), [SECRET[name] for name in "xzy"]
    before = sums(storage.export(first))
    assert (sums(storage.export(second, sums=True)) - before)[0, 1:] == pytest.approx(secret)
    export = storage.export(second)
    assert (cause(export), sums(export).any()) == ("small_append", False)
    assert json.loads(export)["state"]["hashes"] == ["0" * 16] * 2

    # What the warning says: the earlier sums and the later coefficients are enough.
    step = storage.load(export).equation.line.coefficients - first.equation.line.coefficients
    scaled = before[:-1, :-1] @ step
    assert scaled[1:] / scaled[0] == pytest.approx(secret[:2])
    assert "even now" in json.loads(export)["warnings"][0]["message"]
    assert not sums(storage.export(first, sums=False)).any()


def test_an_append_is_judged_by_its_own_rows():
    def after(model, rows):
        return cause(storage.export(append(model, table(rows))))

    healthy, many = fit(synthetic(200), "y ~ x + g"), synthetic(90, seed=1)
    assert after(healthy, many) is None
    assert after(healthy, many | {"g": ["a", "b"] * 45}) is None
    assert after(healthy, many | {"g": ["a"] * 89 + ["b"]}) == "small_append"
    assert after(append(healthy, table([SECRET | {"g": "a"}])), many) is None
    lone = fit(WITH_LONE, "y ~ x + g")
    assert after(lone, many) == "unknown"
    assert after(lone, many | {"g": ["a", "b", "c", "lone", "lone"] * 18}) is None


def test_a_model_with_no_record_is_judged_by_its_sample_or_not_trusted():
    def unrecorded(rows, **options):
        model = fit(rows, "y ~ x + g", **options)
        return storage.export(
            model.model_copy(update={"state": replace(model.state, exposure=None)})
        )

    assert [cause(unrecorded(rows)) for rows in (WITH_LONE, synthetic(200))] == ["lone_row", None]
    assert cause(unrecorded(synthetic(200), keep_sample=False)) == "unknown"


@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ x * g", "y ~ 0 + x", "y ~ s(x) + s(g)"])
def test_without_its_sums_a_model_answers_what_it_can_and_says_why_not(formula):
    model = fit(WITH_LONE, formula)
    bare = storage.load(storage.dump(storage.load(storage.export(model, sums=False))))
    assert [c.estimate for c in bare.summary.coefficients] == [
        c.estimate for c in model.summary.coefficients
    ]
    assert {c.std_error for c in bare.summary.coefficients} == {None}
    assert (bare.summary.metrics.r2, scored(bare, WITH_LONE).rmse) == (
        model.summary.metrics.r2,
        scored(model, WITH_LONE).rmse,
    )
    new = [SECRET | {"g": "new"}]
    assert predict(bare, new, unseen="average") == predict(model, new, unseen="average")
    answer = predict(bare, WITH_LONE, interval="confidence")
    assert (set(answer.lower), "no_intervals" in codes(answer)) == ({None}, True)
    rows = row_diagnostics(bare, WITH_LONE)
    assert (set(rows.leverage), rows.residual) == (
        {None},
        row_diagnostics(model, WITH_LONE).residual,
    )
    assert "sums=true" in message(diagnose(bare), "sums_left_out")
    assert "leaves out the sums" in render_report(bare)
    assert cause(storage.export(bare, sums=True)) == "asked"
    other = bare.model_copy(update={"model_id": "other"})
    for use in (lambda: append(bare, table(WITH_LONE)), lambda: compare([bare, other])):
        with pytest.raises(InvalidError, match="sums=true"):
            use()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_reciprocal_target_is_turned_back_as_before(sign):
    rows = WITH_LONE | {"y": [sign / (20 + y) for y in WITH_LONE["y"]]}
    model = fit(rows, "1/y ~ x + g")
    bare = storage.load(storage.export(model))
    assert (
        predict(bare, rows, scale="original").predictions
        == predict(model, rows, scale="original").predictions
    )


def test_calibrated_intervals_still_hold_without_the_sums():
    bare, new = (
        storage.load(storage.export(fit(synthetic(2000, extra=SECRET), "y ~ x + z + g"))),
        synthetic(4000, seed=1),
    )
    answer = predict(bare, new, interval="prediction")
    covered = (np.array(answer.lower) <= new["y"]) & (np.array(answer.upper) >= new["y"])
    assert covered.mean() == pytest.approx(0.95, abs=0.015)
    assert "rare level" in message(answer, "sums_left_out")


def test_the_service_and_the_client_say_so(server, http):
    model_id = server.fit(data=WITH_LONE, formula="y ~ x + g")["model_id"]
    answer = http.get(f"/models/{model_id}/export")
    assert answer.headers["fitline-warnings"] == "sums_left_out"
    copy = http.post("/models/import", content=answer.content).json()["model_id"]
    ours, theirs = (
        http.post("/predict", json={"model_id": one, "data": [SECRET]}).json()["predictions"]
        for one in (model_id, copy)
    )
    assert ours == theirs
    with fitline.Client(server.url) as client:
        with pytest.warns(fitline.FitlineWarning, match="only row of a level"):
            assert not sums(client.model(model_id).export().content).any()
        assert sums(client.model(model_id).export(sums=True).content).any()


def test_the_command_line_says_so(tmp_path):
    def save(*flags):
        command = [FITLINE, "fit", "-", "--target", "y", "--save", tmp_path / "m.json", *flags]
        done = subprocess.run(
            command,
            input=b"x,y\n1,2\n2,5\n3,5\n",
            env=environment(tmp_path),
            capture_output=True,
            check=True,
        )
        return b"--sums" in done.stderr, sums((tmp_path / "m.json").read_bytes()).any()

    assert (save(), save("--sums")) == ((True, False), (False, True))
