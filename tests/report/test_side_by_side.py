import csv
import io
from html.parser import HTMLParser

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from fitline.formatting.text import visible
from fitline.report.side_by_side import SideBySide
from fitline.requests.replies import write_csv
from tests.support.fitting import column, fit, linear_data

LINE = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0], "y": [1, 3, 2, 5, 4, 6]}
MODELS = [fit(LINE, "y ~ x"), fit(LINE, "y ~ z + x", covariance="hc1")]
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "a\\|b | `c` **d** _e_ ~~f~~ $g$ &amp;",
    "[link](http://a.example) ![i](x) <http://a.example>",
    "=1+1\n\n# heading\x1b[2J\u202e",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.rows, self.tags, self.in_cell = [], set(), False
        self.feed(text)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self.in_cell:
            self.rows[-1][-1] += data


def rendered(table):
    return Page(table.html()), Page(
        MarkdownIt("js-default", {"html": True}).render(table.markdown())
    )


def as_csv(table):
    return list(csv.reader(io.StringIO(write_csv(table.columns()).decode(), newline="")))


def test_the_table_of_a_paper():
    """The first column is R's `summary(lm(y ~ x))`."""
    page, markdown = rendered(SideBySide(MODELS, ["Plain", "Plain"]))
    assert page.rows == markdown.rows
    assert page.rows[0] == ["", "Plain", "Plain #2"]
    assert [row[:2] for row in page.rows[1:]] == [
        *(["Intercept", "0.4000"], ["", "(0.9040)"], ["x", "0.8857*"], ["", "(0.2321)"]),
        *(["z", ""], ["", ""], ["Target", "y"], ["Standard errors", "classical"]),
        *(["Observations", "6"], ["R²", "0.784"], ["Adjusted R²", "0.731"]),
        *(["AIC", "20.2"], ["BIC", "19.6"]),
    ]


def test_csv_holds_whole_numbers():
    rows = {tuple(row[:2]): row[2:] for row in as_csv(SideBySide(MODELS))}
    assert rows["term", "statistic"] == ["Model 1", "Model 2"]
    assert rows["z", "estimate"] == ["", repr(float(column(MODELS[1])[1]))]
    assert float(rows["x", "std_error"][1]) == column(MODELS[1], "std_error")[2]
    assert rows["", "Observations"] == ["6", "6"]


def test_models_of_other_rows_and_kinds_stand_together_without_aic():
    rows = linear_data()
    models = [MODELS[0], fit(rows, "y ~ s(x1) + x2 + I(2*x2)"), fit(rows, "y ~ x2", solver="ridge")]
    table = SideBySide(models)
    found = {row[0]: row[1:] for row in rendered(table)[0].rows}
    assert "AIC" not in found
    assert "AIC and BIC are left out" in table.markdown()
    assert found["s(x1)"][1].startswith("edf ")
    assert found["I(2 * x2)"] == ["", "–", ""]
    assert found["Solver"] == ["ols", "ols", "ridge"]
    assert "*" not in found["x2"][2]


@given(st.text("ab_*`\\|<>&[]()!#~$:/. \n", min_size=1, max_size=12))
@example("www.a.example")
def test_any_heading_stays_text(label):
    for page in rendered(SideBySide(MODELS, [label, "B"])):
        assert [cell.strip() for cell in page.rows[0]] == ["", visible(label).strip(), "B"]


@pytest.mark.parametrize("text", HOSTILE)
def test_names_stay_text(text):
    model = fit({text: LINE["x"], "y": LINE["y"]}, target="y")
    table = SideBySide([MODELS[0], model], ["A", text])
    for page, plain in zip(rendered(table), rendered(SideBySide(MODELS)), strict=True):
        assert page.tags == plain.tags
        assert visible(text) in [row[0] for row in page.rows]
    texts = [cell for row in as_csv(table) for cell in row[:2]] + as_csv(table)[0]
    assert not any(cell.startswith(tuple("=+-@")) for cell in texts)
