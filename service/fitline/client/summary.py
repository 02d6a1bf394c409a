"""A fit as plain text, laid out much as R lays out `summary(lm(…))`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from fitline.client import digest
from fitline.contract.diagnostics import Diagnostics
from fitline.contract.fit import FitResult
from fitline.formatting.numbers import number, plain
from fitline.formatting.text import align_decimals, flow, visible, wrap

_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
_LEGEND = "Significance: *** p < 0.001, ** p < 0.01, * p < 0.05, . p < 0.1"
_USUAL_LEVEL = 0.95


def as_keywords(remedy: Mapping[str, Any]) -> list[str]:
    return [visible(", ".join(f"{name}={value!r}" for name, value in remedy.items()))]


@dataclass(frozen=True)
class Style:
    """The defaults speak Python. The command line puts its flags in their place."""

    width: int = 80
    all_terms: bool = False
    all_terms_option: str = "all_terms=True"
    heading: Callable[[str], str] = str
    message: Callable[[str], str] = str
    # Lines to paste, which are therefore never wrapped.
    remedy: Callable[[Mapping[str, Any]], list[str]] = as_keywords


def render_summary(result: FitResult, diagnostics: Diagnostics, style: Style) -> str:
    """Warnings and findings come last, where they stay on the screen."""
    width = style.width
    sections = [
        [
            *map(style.heading, wrap(digest.formula(result), width, rest="    ")),
            *(line for fact in digest.setting(result) for line in wrap(fact, width)),
        ],
        _residuals(diagnostics, style),
        _coefficients(result, style),
        [line for group in digest.measures(result) for line in flow(group, width)],
        _warnings(digest.cautions(result, diagnostics), style),
        *_findings(diagnostics, style),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def _residuals(diagnostics: Diagnostics, style: Style) -> list[str]:
    if (quantiles := diagnostics.residuals.quantiles) is None:
        return []
    labels = ("Min", "1Q", "Median", "3Q", "Max")
    values = [plain(number(value)) for value in dict(quantiles).values()]
    width = max(map(len, [*labels, *values])) + 2
    rows = ["".join(cell.rjust(width) for cell in row) for row in (labels, values)]
    sampled = any(notice.code == "approximate_quantiles" for notice in diagnostics.warnings)
    return [style.heading(f"Residuals{' (quartiles from a sample)' * sampled}:"), *rows]


def _coefficients(result: FitResult, style: Style) -> list[str]:
    rows, note = digest.shown_terms(result, style.all_terms)
    terms = ["", *(visible(row.term) for row in rows)]
    stars = ["", *(_stars(row.p_value) for row in rows)]
    columns = [_column(*column) for column in digest.table(rows, result.level).items()]
    if any(stars):
        columns[3] = [f"{cell} {mark:3}" for cell, mark in zip(columns[3], stars, strict=True)]
    longest = max(map(cell_len, terms))
    if longest + sum(len(column[0]) for column in columns) > style.width:
        columns = _fewer(columns, result.level)
    room = max(style.width - sum(len(column[0]) for column in columns), 0)
    room = max(size for size in map(cell_len, terms) if size <= room)
    lines = [style.heading("Coefficients:")]
    for term, *cells in zip(terms, *columns, strict=True):
        if cell_len(term) > room:  # Cut short, it could pass for another term.
            lines += wrap(term, style.width, rest="  ")
            term = ""
        lines.append((term + " " * (room - cell_len(term)) + "".join(cells)).rstrip())
    notes = [_LEGEND] * any(stars) + [f"{note} {style.all_terms_option} lists all."] * bool(note)
    return lines + [line for text in notes for line in wrap(text, style.width)]


def _fewer(columns: list[list[str]], level: float) -> list[list[str]]:
    """The interval gives way to the tests, unless a `level` shows that it was asked for."""
    if level == _USUAL_LEVEL or len(columns) <= 2:
        return columns[:4]
    estimate, _, _, p, low, high = columns
    return [estimate, p, low, high]


def _column(heading: str, values: Sequence[str]) -> list[str]:
    cells = [heading, *(values if heading.endswith("value") else align_decimals(values))]
    width = max(map(len, cells)) + 2
    return [cell.rjust(width) for cell in cells]


def _stars(p: float | None) -> str:
    return next((mark for limit, mark in _STARS if p is not None and p < limit), "")


def _warnings(messages: Sequence[str], style: Style) -> list[str]:
    lines = [line for m in messages for line in wrap(style.message(m), style.width, "- ", "  ")]
    return [style.heading("Warnings:"), *lines] if lines else []


def _findings(diagnostics: Diagnostics, style: Style) -> list[list[str]]:
    findings = diagnostics.findings
    if not findings:
        return [[f"{style.heading('Findings:')} {digest.no_findings(diagnostics)}"]]
    sections = []
    for place, finding in enumerate(findings, 1):
        lines = [style.heading(f"{place}. {visible(digest.title(finding))}")]
        lines += wrap(style.message(finding.message), style.width, "   ", "   ")
        first = [other.remedy for other in findings].index(finding.remedy) + 1
        if finding.remedy and first < place:
            lines.append(f"   Remedy: the same as for {first}.")
        elif finding.remedy:
            lines += ["   Remedy:", *(f"     {line}" for line in style.remedy(finding.remedy))]
        sections.append(lines)
    sections[0].insert(0, style.heading("Findings:"))
    return sections
