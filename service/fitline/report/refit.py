"""A remedy as the whole request that applies it, ready to paste."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from fitline.contract.options import FitOptions
from fitline.formatting.text import shell_word
from fitline.model import Model
from fitline.report.command import WITH_KEY, as_json

# A remedy → its spellings, each under words that say where it goes, such as "in Python".
Refit = Callable[[Mapping[str, Any]], dict[str, str]]


def on_a_server(model: Model, url: str, *, needs_key: bool) -> Refit:
    url = url.rstrip("/")

    def spelt(remedy: Mapping[str, Any]) -> dict[str, str]:
        defaults = {name: field.default for name, field in FitOptions.model_fields.items()}
        merged = {**model.request, **remedy}
        options = {k: v for k, v in merged.items() if v is not None and v != defaults.get(k)}
        start = f"curl {shell_word(url + '/fit')}{f' {WITH_KEY}' * needs_key} -F file=@rows.csv"
        keywords = "".join(f", {name}={value!r}" for name, value in options.items())
        return {
            "with curl": " \\\n  ".join([start, *_form_fields(options)]),
            "in Python": f"fitline.Client({url!r}).fit('rows.csv'{keywords})",
            "as JSON, beside your rows": as_json(options),
        }

    return spelt


def _form_fields(options: Mapping[str, Any]) -> Iterator[str]:
    """With --form-string, since -F would read a file for a name that starts with @ or <."""
    for name, value in options.items():
        for item in value if isinstance(value, list) and value else [value]:
            text = item if isinstance(item, str) else as_json(item)
            yield f"--form-string {shell_word(f'{name}={text}')}"
