"""Which files a source names, in what order, and that nothing leads out of the data folder."""

import os

import pytest

from fitline.streams import files
from fitline.streams.files import find_anywhere, find_in_folder
from tests.streams.helpers import refusal, sales, streamed, write_parts

NAMES = ["a/part-2.csv", "a/part-10.csv", "a/old/x.csv", "a[1].csv", "b.csv"]


@pytest.fixture
def data(tmp_path):
    for name in [*NAMES, "a/_SUCCESS", "a/.x.csv", "_temporary/x.csv", "../outside/secret.csv"]:
        path = tmp_path / "data" / name
        path.parent.resolve().mkdir(parents=True, exist_ok=True)
        path.write_text("x,y\n1,2\n")
    return tmp_path / "data"


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        (["a/*"], ["a/part-2.csv", "a/part-10.csv"]),
        (["**/*.csv"], ["a/old/x.csv", "a/part-2.csv", "a/part-10.csv", "a[1].csv", "b.csv"]),
        (["a/**"], ["a/old/x.csv", "a/part-2.csv", "a/part-10.csv"]),
        (["b.csv", "a/part-?.csv", "b*"], ["b.csv", "a/part-2.csv"]),
        (["a[1].csv"], ["a[1].csv"]),
        (["_temporary/*"], ["_temporary/x.csv"]),
    ],
)
def test_patterns_come_in_turn_each_in_natural_order(data, patterns, expected, monkeypatch):
    assert [file.name for file in find_in_folder(patterns, data)] == expected
    monkeypatch.chdir(data)
    assert [file.name for file in find_anywhere(patterns)] == expected


@pytest.mark.parametrize(
    "pattern",
    ["../outside/{}", "a/../../outside/{}", "ROOT/outside/{}", "file://ROOT/outside/{}", "{}\0"],
)
def test_a_way_out_is_refused_whether_or_not_it_leads_anywhere(data, pattern):
    for name in ("secret.csv", "absent.csv"):
        asked = pattern.format(name).replace("ROOT", str(data.parent))
        assert refusal(find_in_folder, [asked], data).code == "invalid_source"


@pytest.mark.parametrize("pattern", ["link", "link/secret.csv", "l*/*.csv", "**/secret.csv", "*"])
def test_links_are_not_followed_and_tell_nothing_of_their_target(data, pattern):
    details = set()
    for target in ("outside", "outside/secret.csv", "absent"):
        (data / "link").symlink_to(data.parent / target)
        details.add(refusal(find_in_folder, [pattern], data).detail)
        (data / "link").unlink()
    (detail,) = details
    assert detail.startswith('"link" is a symbolic link')


@pytest.mark.parametrize("swapped", ["a", "a/part-2.csv"])
def test_a_link_swapped_in_after_the_search_is_not_followed(data, swapped):
    (file,) = find_in_folder(["a/part-2.csv"], data)
    (data / swapped).rename(data.parent / "moved")
    (data / swapped).symlink_to(data.parent / "moved")
    error = refusal(file.open().__enter__)
    assert error.code in ("invalid_source", "source_unreadable")
    assert str(data) not in error.detail


def test_the_folder_itself_may_be_a_link(data):
    (data.parent / "current").symlink_to(data)
    assert len(find_in_folder(["b.csv"], data.parent / "current")) == 1


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("c*.csv", "No file matches"), ("a", '"a/*.parquet"'), ("pipe", "not a regular file")],
)
def test_what_is_no_file_is_explained(data, pattern, words):
    os.mkfifo(data / "pipe")
    detail = refusal(find_in_folder, ["b.csv", pattern], data).detail
    assert words in detail
    assert str(data) not in detail


def test_the_number_of_files_is_bounded(data, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 3)
    assert refusal(find_in_folder, ["**"], data).code == "too_many_files"


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("when", [0, 1000])
def test_a_file_that_changes_during_the_fit_is_an_error(tmp_path, kind, when):
    write_parts(tmp_path, sales(), kind)
    path = tmp_path / f"part-11.{kind}"
    before = path.stat()

    def rewrite(stage, done, _total):
        if stage.endswith("pass 2") and done >= when:
            path.write_bytes(path.read_bytes())  # The same size, and the time is put back.
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    error = refusal(streamed, tmp_path, formula="y ~ x", progress=rewrite)
    assert (error.code, error.status) == ("source_changed", 409)
    assert path.name in error.detail
