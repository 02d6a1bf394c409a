"""What the plots draw, held against numpy, scipy and statsmodels."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
import statsmodels.api as sm
from PIL import Image
from scipy import stats

from fitline.errors import InvalidError, NotFoundError
from fitline.report.drawing.lettering import for_png
from fitline.report.drawing.residuals import normal_band, trend
from fitline.report.plots import applicable, draw, render_plot
from tests.report.shapes import GROUP, NOISE, X, Y, Z, fitted, request, shape, texts

OF_ROWS = {"fit", "residuals", "scale_location", "qq", "influence"}
OF_TERMS = {"coefficients", "vif", "correlation"}


def axes_of(model, kind):
    return draw(model, kind, "svg", titled=False).figure.axes[0]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("line", OF_ROWS | {"coefficients"}),
        ("sgd", OF_ROWS | OF_TERMS | {"cost"}),
        ("lasso", OF_ROWS | OF_TERMS | {"cv"}),
        ("intercept only", {"fit", "qq"}),
        ("two rows", {"fit", "coefficients"}),
        ("no rows", {"fit", "coefficients"}),
        ("no rows, two features", OF_TERMS),
    ],
)
def test_the_plots_that_apply(name, kinds):
    assert set(applicable(shape(name))) == kinds


def test_a_refusal_says_why_and_what_there_is():
    with pytest.raises(NotFoundError, match=r"keep_sample: false.*`fit` and `coefficients`"):
        render_plot(shape("no rows"), "qq")
    with pytest.raises(NotFoundError, match="imported"):
        render_plot(shape("line").without_rows(), "qq")
    with pytest.raises(InvalidError, match="`svg` or `png`"):
        render_plot(shape("line"), "fit", "gif")


def test_the_line_and_its_bands_are_those_of_statsmodels():
    axes = axes_of(shape("line"), "fit")
    dots, line = axes.lines
    np.testing.assert_array_equal(dots.get_xydata(), np.column_stack([X, Y]))
    grid, curve = line.get_data()
    frame = sm.OLS(Y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(grid))
    np.testing.assert_allclose(curve, frame.predicted_mean)
    for band, of_a_row in zip(axes.collections, (False, True), strict=True):
        corners = band.get_paths()[0].vertices
        ends = [np.unique(corners[corners[:, 0] == x, 1]) for x in grid]
        np.testing.assert_allclose(ends, frame.conf_int(obs=of_a_row))


def test_each_point_has_the_colour_of_its_own_level():
    lines = axes_of(shape("groups"), "fit").lines
    dots = {line.get_color(): line.get_xdata() for line in lines if line.get_marker() == "o"}
    curves = {line.get_label().strip(): line for line in lines if line.get_marker() != "o"}
    assert set(curves) == {"a", "b", "_c"}
    for level, curve in curves.items():
        np.testing.assert_array_equal(dots[curve.get_color()], X[level == GROUP])


def test_influence_is_that_of_statsmodels_and_names_the_worst_row():
    x, y = np.append(X, 25), np.append(Y, 0)
    axes = axes_of(fitted(request(x=x, y=y)), "influence")
    reference = sm.OLS(y, sm.add_constant(x)).fit().get_influence()
    np.testing.assert_allclose(axes.lines[0].get_xdata(), reference.hat_matrix_diag)
    np.testing.assert_allclose(axes.lines[0].get_ydata(), reference.resid_studentized_internal)
    assert axes.texts[0].get_text() == "120"
    leverage, size = axes.lines[1].get_data()
    np.testing.assert_allclose(size**2 * leverage / (2 * (1 - leverage)), 0.5)


def test_effects_are_the_coefficients_of_standardised_columns():
    axes = axes_of(shape("sgd"), "coefficients")
    columns = sm.add_constant(stats.zscore(np.column_stack([X, Z])))
    reference = sm.OLS(stats.zscore(Y), columns).fit().conf_int()[1:]
    drawn = [segment[:, 0] for bars in axes.collections for segment in bars.get_segments()]
    np.testing.assert_allclose(drawn, reference, atol=1e-3)


def test_correlations_skip_a_wide_category():
    x, z = np.tile(X, 2), np.tile(X + Z, 2)
    levels = [f"g{row % 40}" for row in range(len(x))]
    axes = axes_of(fitted(request(g=levels, x=x, z=z, y=np.tile(Y, 2))), "correlation")
    assert [label.get_text() for label in axes.get_yticklabels()] == ["x", "z"]
    assert axes.images[0].get_array()[0, 1] == pytest.approx(np.corrcoef(x, z)[0, 1])


def test_the_cost_plot_marks_the_least_squares_optimum():
    optimum = axes_of(shape("unconverged"), "cost").lines[1].get_ydata()[0]
    rss = sm.OLS(Y, sm.add_constant(np.column_stack([X, Z]))).fit().ssr
    assert optimum == pytest.approx(rss / (2 * len(Y)))


@pytest.mark.parametrize(("n", "step"), [(8, 1), (50, 1), (1000, 37)])
def test_the_normal_band_holds_95_percent_of_simulated_values(n, step):
    offset = 3 / 8 if n <= 10 else 1 / 2
    quantiles = stats.norm.ppf((np.arange(1, n + 1) - offset) / (n + 1 - 2 * offset))
    lower, upper = normal_band(quantiles[::step])
    draws = np.sort(np.random.default_rng(0).normal(size=(4000, n)))[:, ::step]
    np.testing.assert_allclose(((lower < draws) & (draws < upper)).mean(axis=0), 0.95, atol=0.015)


def test_the_trend_follows_a_line_exactly_and_a_bow_closely():
    grid, mean, _ = trend(X, 1 - 2 * X)
    np.testing.assert_allclose(mean, 1 - 2 * grid, atol=1e-5)
    grid, mean, _ = trend(X, (X - 5) ** 2 + NOISE / 10)
    np.testing.assert_allclose(mean, (grid - 5) ** 2, atol=1.6)  # a tenth of its depth
    np.testing.assert_allclose(trend(np.resize([0.0, 1], 40), np.resize([3.0, 7], 40))[1], [3, 7])


def test_a_sample_says_so_and_shows_the_outlier():
    x, noise = np.random.default_rng(1).normal(size=(2, 30_000))
    noise[12_345] = 500
    model = fitted(request(x=x, y=x + noise))
    for kind in OF_ROWS:
        assert any("of 30,000 rows" in text for text in texts(render_plot(model, kind)))
    dots, _, smooth = axes_of(model, "residuals").lines
    assert len(dots.get_ydata()) < 2100
    assert dots.get_ydata().max() > 490
    assert np.abs(smooth.get_ydata()).max() < 0.3
    assert not any("sample" in text for text in texts(render_plot(shape("line"), "fit")))


def test_dates_read_as_dates():
    assert {"2022", "2023", "day"} <= set(texts(render_plot(shape("dates"), "fit")))
    assert "2022" in texts(render_plot(shape("date target"), "residuals"))
    assert "9999-12-31" in texts(render_plot(shape("last date"), "fit"))


def test_names_stay_text():
    written = texts(render_plot(shape("awkward features"), "coefficients"))
    assert {r"$\frac$", "価格と面積"} <= set(written)
    assert any(text.startswith("<script>") for text in written)
    assert all(text.isprintable() and len(text) < 40 for text in written)


def test_png_spells_a_letter_that_no_font_has():
    assert for_png("é\U00013000") == r"é\U00013000"


@pytest.mark.parametrize("name", ["awkward features", "awkward levels"])
def test_png_takes_any_name(name):
    for kind in ("fit", "correlation"):
        image = Image.open(io.BytesIO(render_plot(shape(name), kind, "png")))
        assert (image.format, image.width) == ("PNG", 940)
        assert image.convert("L").getextrema()[0] < 60


def test_plots_drawn_at_once_are_the_same_and_change_no_setting():
    settings = dict(matplotlib.rcParams.copy())
    jobs = [(shape("sgd"), kind, form) for kind in ("cost", "fit") for form in ("svg", "png")]
    alone = [render_plot(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: render_plot(*job), jobs * 2)) == alone * 2
    assert dict(matplotlib.rcParams.copy()) == settings


def test_the_server_process_loads_no_drawing_library():
    script = "import sys, fitline.api.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert b"fitline.report.page" in loaded.split()
    assert b"matplotlib" not in loaded.split()


def test_nothing_is_cut_at_the_edge_of_many_panels():
    model = fitted(request("y ~ ns(x, 3) * g + ns(z, 3) * g", x=X, z=Z, g=GROUP, y=Y))
    pixels = np.array(Image.open(io.BytesIO(render_plot(model, "effects", "png"))).convert("L"))
    assert min(pixels[[0, -1]].min(), pixels[:, [0, -1]].min()) == 255
