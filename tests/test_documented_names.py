"""Every Python name that the README and the manual show can be imported."""

import pkgutil
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
# Not the end of a path or a host's name, such as /data/fitline.db.
DOTTED = re.compile(r"(?<![\w/.@-])fitline(?:\.[A-Za-z_]\w*)+")
IMPORT = re.compile(r"\bfrom (fitline[\w.]*) import (\([^)]*\)|[\w, ]+)")


def names_in(text):
    names = set(DOTTED.findall(text))
    for module, imported in IMPORT.findall(text):
        names |= {f"{module}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", imported)}
    return names


def documented_names():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    return sorted(names_in("\n".join(page.read_text(encoding="utf-8") for page in pages)))


def test_names_are_found_in_prose_and_in_imports():
    text = "`fitline.Job`, /data/fitline.db\nfrom fitline.a import (\n    b as c,\n    d,\n)"
    assert names_in(text) == {"fitline.Job", "fitline.a", "fitline.a.b", "fitline.a.d"}
    assert "fitline.Client" in documented_names()


@pytest.mark.parametrize("name", documented_names())
def test_a_name_imports(name):
    assert pkgutil.resolve_name(name) is not None
