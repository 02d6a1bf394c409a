"""A fit as HTML for a notebook. It sets no colours, so it suits a dark theme too."""

from collections.abc import Iterable, Sequence
from html import escape

from fitline.client import summary
from fitline.contract.diagnostics import Diagnostics, Finding
from fitline.contract.fit import Coefficient, FitResult
from fitline.contract.metrics import Smooth
from fitline.formatting.text import visible

# Notebooks typeset whatever stands between dollar signs, except under these classes.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def render_html(result: FitResult, diagnostics: Diagnostics | None) -> str:
    measures = (_text("; ".join(group)) for group in summary.metric_groups(result))
    findings = map(_finding, diagnostics.findings) if diagnostics else map(_text, result.findings)
    verdict = summary.verdict_lines(result)
    parts = [
        f"<p><strong><code>{_text(summary.short_formula(result))}</code></strong><br>",
        f"{_text(' '.join(summary.describe_fit(result)))}</p>",
        _coefficients(result),
        _table(result.smooths, summary.smooth_columns(result.smooths)) if result.smooths else "",
        f"<p>{'<br>'.join(measures)}</p>",
        _list("Warnings", map(_text, summary.warning_messages(result, diagnostics))),
        _list("Findings", findings)
        or f"<p><strong>Findings:</strong> {summary.no_findings(diagnostics)}</p>",
        _list("Verdict", (_text(f"{use}: {words}") for use, words in verdict.items())),
    ]
    return f'<div class="{_NO_MATHS}" style="max-width:60em">{"".join(parts)}</div>'


def _coefficients(result: FitResult) -> str:
    rows, note = summary.shown_terms(result, all_terms=False)
    rest = f"<p>{note} <code>model.coefficients</code> has all.</p>" if note else ""
    return _table(rows, summary.coefficient_columns(rows, result)) + rest


def _table(rows: Sequence[Coefficient | Smooth], columns: dict[str, list[str]]) -> str:
    head = "".join(f"<th>{_text(heading)}</th>" for heading in ("", *columns))
    body = "".join(
        f'<tr><th scope="row" style="text-align:left">{_text(row.term)}</th>'
        + "".join(f"<td>{_text(cell)}</td>" for cell in cells)
        + "</tr>"
        for row, *cells in zip(rows, *columns.values(), strict=True)
    )
    return (
        '<table style="text-align:right;font-variant-numeric:tabular-nums">'
        f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    )


def _finding(finding: Finding) -> str:
    text = f"<strong>{_text(summary.finding_title(finding))}.</strong> {_text(finding.message)}"
    if not finding.remedy:
        return text
    return f"{text}<br>Remedy: <code>{_text(summary.as_keywords(finding.remedy)[0])}</code>"


def _list(heading: str, items: Iterable[str]) -> str:
    entries = "".join(f"<li>{item}</li>" for item in items)
    return f"<p><strong>{heading}</strong></p><ul>{entries}</ul>" if entries else ""


def _text(text: str) -> str:
    # JupyterLab looks for pairs of dollar signs within one run of text, whatever its class.
    return escape(visible(text)).replace("$", "<span>$</span>")
