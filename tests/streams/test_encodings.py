"""Text in any common encoding reads as it was written, uploaded or streamed. Rows are synthetic."""

import pytest

from fitline.streams import csv_files
from tests.streams.helpers import estimates, refusal, streamed, warning
from tests.tables.samples import contents, from_file

TOWNS = {
    "cp1250": ("miasto", "Łódź", "Gdańsk"),
    "cp1251": ("город", "Пермь", "Москва"),
    "cp1252": ("ville", "Genève", "Orléans"),
    "cp1253": ("πόλη", "Αθήνα", "Πάτρα"),
    "cp1254": ("şehir", "Şanlıurfa", "Diyarbakır"),
    "cp932": ("都市", "東京都ソウル", "大阪府さかい"),
    "euc_kr": ("도시", "서울특별시", "부산광역시"),
    "gb18030": ("城市", "北京市", "上海市"),
}


def towns(name, first, second):
    rows = zip([first, second] * 3, range(1, 7), [2, 5, 4, 9, 7, 11], strict=True)
    return f"{name};x;y\n" + "".join(f"{town};{x};{y}\n" for town, x, y in rows)


def terms(name, *levels):
    return {"Intercept", "x", f"{name}[{max(levels)}]"}


@pytest.mark.parametrize("encoding", TOWNS)
def test_a_guess_is_right_and_is_named_with_a_word(fit_file, encoding):
    model = fit_file(towns(*TOWNS[encoding]).encode(encoding), target="y")
    assert set(estimates(model)) == terms(*TOWNS[encoding])
    message = warning(model, "encoding_guessed")
    assert f"read as {encoding}" in message
    assert any(f'"{word}"' in message for word in TOWNS[encoding])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_no_guess(fit_file, encoding):
    model = fit_file(towns(*TOWNS["cp1250"]).encode(encoding), target="y")
    assert set(estimates(model)) == terms(*TOWNS["cp1250"])
    assert warning(model, "encoding_guessed") is None


@pytest.mark.parametrize("encoding", ["KOI8-R", "cp866", "utf-16-be", "utf-32", "iso8859_5"])
def test_a_given_encoding_is_used(fit_file, encoding):
    model = fit_file(towns(*TOWNS["cp1251"]).encode(encoding), target="y", encoding=encoding)
    assert set(estimates(model)) == terms(*TOWNS["cp1251"])
    assert warning(model, "encoding_guessed") is None


@pytest.mark.parametrize("name", ["klingon", "zlib", "unicode_escape", "punycode", "a\0", ""])
def test_an_encoding_must_be_one_of_text(fit_file, name):
    assert refusal(fit_file, "x,y\n1,2\n", target="y", encoding=name).code == "unknown_encoding"


def test_text_that_is_not_in_the_given_encoding_is_placed(fit_file):
    content = towns("town", "Oslo", "Genève").encode("cp1252")
    error = refusal(fit_file, content, target="y", encoding="utf-8")
    assert error.code == "mixed_encoding"
    assert "line 3 is not in utf-8" in error.detail


@pytest.mark.parametrize("rows", [3, 3000])
@pytest.mark.parametrize(
    "text",
    [
        "Price (£)",
        "temp °F",
        "T_°C",
        "µg/m³",
        "m²",
        "Größe",
        "Año",
        "Città",
        "Nº",
        "€",
        "Lämpötila",
    ],
)
def test_western_names_among_numbers_stay_western(text, rows):
    content = f"id,{text},y\n" + "".join(f"{row},{row / 7:.1f},1\n" for row in range(rows))
    assert from_file(content.encode("cp1252")).names[1] == text


@pytest.mark.parametrize(("cell", "value"), [("£{}", 4), ("¥{}", 4), ("{}\xa0000", 4000)])
def test_western_amounts_stay_numbers(cell, value):
    content = "id,x\n" + "".join(f"{row},{cell.format(row + 4)}\n" for row in range(900))
    assert contents(from_file(content.encode("cp1252")))["x"][0] == value


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp1252", "cp932"])
def test_the_first_odd_byte_may_come_late(fit_file, encoding, monkeypatch):
    monkeypatch.setattr(csv_files, "_HEAD_BYTES", 5000)
    _, *late = TOWNS[encoding]
    plain = "".join(f"A;{row % 7}{'0' * 200};{row % 5}\n" for row in range(1100))  # over 200 kB
    content = "g;z;y\n" + plain + "".join(f"{town};1;2\n{plain[:4120]}" for town in late * 2)
    model = fit_file(content.encode(encoding), formula="y ~ g")
    assert {f"g[{town}]" for town in late} <= set(estimates(model))
    assert encoding in warning(model, "encoding_guessed")


def test_each_streamed_file_has_its_own_encoding(tmp_path):
    for name, encoding in {"a": "utf-8", "b": "cp1250", "c": "cp1250"}.items():
        (tmp_path / name).write_bytes(towns(*TOWNS["cp1250"]).encode(encoding))
    model = streamed(tmp_path, target="y")
    assert set(estimates(model)) == terms(*TOWNS["cp1250"])
    assert '"b" (and likewise 1 other file)' in warning(model, "encoding_guessed")


@pytest.mark.parametrize("byte", "\0\x01\x08")
def test_control_characters_are_not_text(fit_file, byte):
    assert refusal(fit_file, f"x,y\n1,2{byte}\n", target="y").status == 415


def test_every_route_takes_the_option_and_tells_of_a_guess(http):
    text = towns(*TOWNS["cp1251"])

    def codes(route, encoding, **fields):
        answer = http.post(route, files={"file": text.encode(encoding)}, data=fields)
        assert answer.is_success, answer.text
        return [notice["code"] for notice in answer.json()["warnings"]]

    assert "encoding_guessed" in codes("/fit", "cp1251", target="y", name="towns")
    for route in ("/predict", "/metrics", "/diagnostics", "/models/towns/append"):
        model = {} if "towns" in route else {"model_id": "towns"}
        assert "encoding_guessed" in codes(route, "cp1251", **model), route
        given = {"encoding": "koi8-r", **model}
        answer = http.post(route, files={"file": text.encode("koi8-r")}, data=given)
        assert answer.is_success, answer.text
