"""The report: one self-contained HTML page."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from markupsafe import Markup, escape

from fitline.contract.fit import Coefficient
from fitline.contract.verdict import RATINGS
from fitline.fitting.findings import CHECKS
from fitline.formatting import numbers, text
from fitline.model import Model
from fitline.model.verdict import RATING_OF, judge, why_unchecked
from fitline.report import figures
from fitline.report.command import as_json, prediction_command
from fitline.report.effects import MOST_EFFECTS, Effect, FeatureEffects, is_curved_or_searched
from fitline.report.plots import KINDS, TITLES, PlotKind, draw, draw_effect, why_absent
from fitline.report.refit import Refit, on_a_server
from fitline.report.status import Status, status_of
from fitline.wording import count, quoted

if TYPE_CHECKING:
    from jinja2 import Template

_TEMPLATES = files("fitline.report") / "templates"
_STYLE = (_TEMPLATES / "report.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
# The page carries this itself, so that it still holds once the page is saved or mailed.
CONTENT_POLICY = (
    f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)

_GRADES = {grade: RATINGS[rating] for grade, rating in RATING_OF.items()}
_MOST_ROWS = 40
_LARGEST_ROWS = 15
# A quoted name is matched first, so that backticks within one stay as they are.
_CODE = re.compile(r'"[^"]*"|`([^`"]+)`')


@dataclass(frozen=True)
class _Plot:
    title: str
    svg: Markup
    caption: str
    status: Status | None


def render_report(
    model: Model,
    *,
    url: str = "http://localhost:8000",
    served: bool = False,
    needs_key: bool = False,
    refit: Refit | None = None,
    group: Sequence[str] | None = None,
) -> str:
    """`url` is the service that the page's `curl` calls. Unless the model is already `served`
    there, the command first imports it from a file. `refit` spells a remedy for its reader."""
    faults = {code: check.title for code, check in CHECKS.items()}
    if model.groups or group:
        from fitline.report.groups import contents  # Loads matplotlib.

        page = contents(model, group) | {"served": served, "needs_key": needs_key}
        page["command"] = prediction_command(model, url, served=served, needs_key=needs_key)
        return template("groups").render(page, model=model, summary=model.summary, faults=faults)
    reasons = {kind: why_absent(model, kind) for kind in KINDS}
    is_yes_or_no = model.design.family == "binomial" and reasons["calibration"] is None
    return template("report").render(
        model=model,
        summary=model.summary,
        verdict=judge(model),
        faults=faults,
        notes=list(dict.fromkeys(notice.message for notice in model.warnings)),
        unchecked=why_unchecked(model),
        opening_plot="calibration" if is_yes_or_no else "fit",
        plots={
            kind: _plot(model, kind)
            for kind in KINDS
            if kind != "effects" and reasons[kind] is None
        },
        effects=[] if reasons["effects"] else _effects(model),
        undrawn=[] if reasons["effects"] else FeatureEffects(model).undrawn,
        absences=_missing_plots(model, reasons),
        leading_rows=_leading_rows(model),
        command=prediction_command(model, url, served=served, needs_key=needs_key),
        refit=refit or on_a_server(model, url, needs_key=needs_key),
        served=served,
        needs_key=needs_key,
    )


@cache
def template(name: str) -> "Template":
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: text.visible(value) if type(value) is str else value,
    )
    helpers = (
        numbers.number,
        numbers.p_value,
        numbers.percent,
        text.shorten,
        count,
        quoted,
        as_json,
    )
    environment.filters |= {helper.__name__: helper for helper in helpers}
    environment.filters |= {"prose": _prose, "breakable": _breakable}
    constants = {"style": Markup(_STYLE), "policy": CONTENT_POLICY, "figures": figures}
    source = (_TEMPLATES / f"{name}.html").read_text(encoding="utf-8")
    return environment.from_string(
        source, constants | {"grades": _GRADES, "most_effects": MOST_EFFECTS}
    )


def _prose(message: str) -> Markup:
    """A message, with its `options` set as code."""
    message, pieces, done = text.visible(message), [], 0
    for found in _CODE.finditer(message):
        if found[1]:
            pieces += [escape(message[done : found.start()]), Markup("<code>%s</code>") % found[1]]
            done = found.end()
    return Markup().join([*pieces, message[done:]])


def _breakable(term: str) -> Markup:
    """In a narrow column, a term wraps where its level or its next factor starts."""
    return Markup("<wbr>").join(re.split(r"(?=\[)|(?<=:)", text.visible(term)))


def _plot(model: Model, kind: PlotKind) -> _Plot:
    chart, status = draw(model, kind, "svg", titled=False), status_of(model, kind)
    caption = " ".join(filter(None, [chart.caption, status and status.meaning]))
    return _Plot(TITLES[kind], Markup(chart.svg()), caption, status)


def _effects(model: Model) -> list[tuple[Effect, Markup]]:
    return [
        (effect, Markup(draw_effect(model, effect, f"effect{number}").svg()))
        for number, effect in enumerate(FeatureEffects(model).largest())
    ]


def _missing_plots(model: Model, reasons: dict[PlotKind, str | None]) -> dict[str, str]:
    """Grouped by reason, without those that belong to other kinds of model."""
    titles: dict[str, list[str]] = {}
    unexpected = ["cost", "cv"] + ["effects"] * (not is_curved_or_searched(model))
    unexpected += ["residuals", "scale_location", "qq"] if model.family else ["calibration"]
    for kind, reason in reasons.items():
        if reason and kind not in unexpected:
            titles.setdefault(reason, []).append(f"`{kind}`")
    return {reason: ", ".join(missed) for reason, missed in titles.items()}


def _leading_rows(model: Model) -> list[Coefficient]:
    """All the coefficients or, if they are many, the intercept and the largest effects."""
    rows, first = model.summary.coefficients, int(model.design.shows_intercept)
    if len(rows) <= _MOST_ROWS:
        return rows
    by_size = sorted(rows[first:], key=lambda row: -abs(row.standardized or 0.0))
    return rows[:first] + by_size[:_LARGEST_ROWS]
