import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fitline.formatting.numbers import number, p_value, plain, r_squared
from fitline.formatting.text import visible, wrap

pytestmark = pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")


@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_number_is_short_and_right_to_five_digits(value):
    assert float(plain(number(value, 5))) == pytest.approx(value, rel=5.001e-5, abs=0)
    assert len(plain(number(value, 5))) <= 12


@pytest.mark.parametrize(
    ("typeset", "on_a_page", "on_a_terminal"),
    [
        (number(-12345678.9), "−12,345,679", "-12345679"),
        (number(None), "–", "null"),
        (p_value(0.01884), "0.0188", "0.0188"),
        (p_value(3.14e-7), "3.1e−7", "3.1e-7"),
        (p_value(0.0), "< 2e−16", "<2e-16"),
        (r_squared(0.99996, 4), "> 0.9999", ">0.9999"),
    ],
)
def test_a_terminal_gets_the_digits_of_the_report_in_ascii(typeset, on_a_page, on_a_terminal):
    assert (typeset, plain(typeset)) == (on_a_page, on_a_terminal)


@given(st.text(), st.integers(10, 40))
def test_wrapping_fits_and_loses_nothing(text, width):
    lines = wrap(text, width, "- ", "  ")
    assert max(map(cell_len, lines)) <= width
    assert "".join("".join(lines)[1:].split()) == "".join(visible(text).split())


def test_what_a_terminal_would_obey_is_spelt_out():
    assert visible("a\x1b[0m\r\n\x9b\u202e\x07é漢") == "a\\x1b[0m\\r\\n\\x9b\\u202e\\x07é漢"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"level": 0.9, "covariance": "hc3", "cv": 3},
        {"solver": "sgd", "max_epochs": 1, "test_size": 0.2},
        {"solver": "elastic_net"},
        {"solver": "pcr"},
        {"select": "bic"},
    ],
)
def test_awkward_names_and_sizes_fit_80_columns(client, options):
    random = np.random.default_rng(0)
    scales = {"漢字" * 9: 1e-9, "a long name " * 9 + "end": 1e9, "b": 1}
    rows = {name: scale * random.normal(size=60) for name, scale in scales.items()}
    model = client.fit(rows | {"copy": rows["b"]}, rows["b"] + random.normal(size=60), **options)
    text = model.summary().partition("Findings:")[0]
    assert max(map(cell_len, text.splitlines())) <= 80
    for term, row in model.coefficients.items():
        assert "".join(term.split()) + plain(number(row.estimate, 5)) in "".join(text.split())


def test_401_coefficients_show_the_strongest(client):
    random = np.random.default_rng(0)
    x = random.normal(size=(600, 400))
    model = client.fit(x, 5 * x[:, 299] + random.normal(size=600))
    short, whole = model.summary(), model.summary(all_terms=True)
    assert "\nx300 " in short
    assert "25 of 400 terms" in short
    assert (short.count("\nx"), whole.count("\nx")) == (25, 400)
    assert max(map(len, short.partition("Findings:")[0].splitlines())) <= 80
