"""Writes openapi.json from the app. Run it with `make openapi`."""

import json
from importlib.resources import files
from pathlib import Path

from fitline.api.example import synthetic_flats
from fitline.contract.options import FitOptions
from fitline.model import storage
from fitline.operations.fit import fit
from fitline.settings import MEMORY, Settings
from fitline.tables.json_table import table_from_json


def mend_import_example() -> None:
    """The example is a file, since a fresh fit would differ in its ID, time and last digits."""
    path = Path(str(files("fitline.api") / "exported_example.json"))
    if json.loads(path.read_bytes())["format_version"] != storage.FORMAT_VERSION:
        options = FitOptions(formula="rent ~ area")
        model = fit(table_from_json(synthetic_flats(30), options), options)
        path.write_bytes(storage.export(model) + b"\n")


def export() -> None:
    # Imported late, since the routes read the example as they load.
    from fitline.api.app import create_app
    from fitline.api.services import Services

    document = create_app(Services.from_settings(Settings(store=MEMORY))).openapi()
    text = json.dumps(document, indent=2, ensure_ascii=False) + "\n"
    Path(__file__).with_name("openapi.json").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    mend_import_example()
    export()
