import pytest

from fitline.tables.labels import label
from fitline.tables.names import find, name_columns, resolve
from tests.tables.samples import refusal


def test_an_exact_name_wins_over_others_like_it():
    assert resolve("Price", ["price", "Price"], "`target`") == "Price"


def test_case_and_padding_are_forgiven():
    assert resolve(" PRICE", ["area", "Price"], "`target`") == "Price"
    assert find("cost", ["area", "Price"]) is None


@pytest.mark.parametrize("names", [["price", "Price"], ["PRICE", "PRICE"]])
def test_two_matches_are_refused(names):
    assert refusal(resolve, "PRICE", names, "`target`").code == "ambiguous_column"
    assert refusal(find, "PRICE", names).code == "ambiguous_column"


def test_a_wrong_name_gets_the_nearest():
    error = refusal(resolve, "qualty", ["quantity sold", "Quality"], "The formula")
    assert (error.status, error.code) == (422, "unknown_column")
    assert error.detail.startswith('The formula names "qualty"')
    assert 'Did you mean "Quality"?' in error.detail


def test_unnamed_columns_get_names_that_no_other_has():
    names, unnamed = name_columns(["", "Unnamed: 0", "__index_level_0__", " unnamed_1 "])
    assert names == ["unnamed_1_", "unnamed_2", "unnamed_3", "unnamed_1"]
    assert unnamed == set(names[:3])


@pytest.mark.parametrize(
    ("value", "kind", "spelt"),
    [
        (1.0, "number", "1"),
        (-0.0, "number", "0"),
        (0.1, "number", "0.1"),
        (1e300, "number", "1e+300"),
        (1.0, "boolean", "true"),
        (0.0, "boolean", "false"),
        (365.0, "date", "1971-01-01"),
        (-0.25, "date", "1969-12-31T18:00:00"),
    ],
)
def test_labels(value, kind, spelt):
    assert label(value, kind) == spelt
