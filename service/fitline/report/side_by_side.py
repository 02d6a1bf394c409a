"""Several models' coefficients in one table, as a paper prints them."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from html import escape

from fitline.contract.fit import Coefficient
from fitline.contract.metrics import Smooth
from fitline.errors import InvalidError
from fitline.formatting.numbers import number, r_squared
from fitline.formatting.text import visible
from fitline.model import Model
from fitline.operations.compare import refuse_groups, require_comparable
from fitline.wording import listing

Cell = float | str | None

_STARS = (0.05, 0.01, 0.001)
_STYLE = (
    "table{border-collapse:collapse;font-family:serif;font-variant-numeric:tabular-nums}"
    "th,td{padding:.1em .8em;font-weight:normal;text-align:center}"
    "tbody th{text-align:left}thead,tbody{border-top:1px solid;border-bottom:1px solid}"
    "p{font-family:serif;font-size:smaller;margin:.3em .8em}"
)
_STYLE_HASH = b64encode(sha256(_STYLE.encode()).digest()).decode()
TABLE_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'"
# Whatever could start markup, a link, a cell or a formula. `a_b` and `x:z` cannot.
_MARKUP = re.compile(
    r"[\\`*\[\]~$^@{}]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/|(?<=www)\.|:(?=\w+:)", re.I
)


@dataclass(frozen=True)
class Measure:
    name: str
    values: list[Cell]
    spell: Callable[[float], str] = number


class SideBySide:
    """The models stay in the order given, and need not share their rows or their target."""

    def __init__(self, models: Sequence[Model], labels: Sequence[str] | None = None) -> None:
        refuse_groups(models)
        self.models, self.headings = models, _headings(models, labels)
        self.terms: dict[tuple[str, int], list[Coefficient | Smooth | None]] = {}
        for at, model in enumerate(models):
            uses: dict[str, int] = {}  # Two terms of a model can be spelt alike.
            rows: list[Coefficient | Smooth] = [
                row.led_by_robust() for row in model.summary.coefficients
            ]
            for row in [*rows, *(model.summary.smooths or ())]:
                uses[row.term] = uses.get(row.term, 0) + 1
                self.terms.setdefault((row.term, uses[row.term]), [None] * len(models))[at] = row
        try:
            require_comparable(models)
            self.is_ranked = True
        except InvalidError:
            self.is_ranked = False

    def html(self) -> str:
        def section(rows: Iterator[list[str]]) -> str:
            lines = (
                f'<tr><th scope="row">{_as_html(name)}</th>'
                + "".join(f"<td>{_as_html(cell)}</td>" for cell in cells)
                + "</tr>\n"
                for name, *cells in rows
            )
            return f"<tbody>\n{''.join(lines)}</tbody>\n"

        heads = "".join(f'<th scope="col">{_as_html(one)}</th>' for one in self.headings)
        notes = "".join(f"<p>{_as_html(note)}</p>\n" for note in self._notes())
        return (
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
            f"<title>Models side by side</title>\n<style>{_STYLE}</style>\n"
            f"<table>\n<thead><tr><td></td>{heads}</tr></thead>\n"
            f"{section(self._term_rows())}{section(self._measure_rows())}</table>\n{notes}</html>\n"
        )

    def markdown(self) -> str:
        rows = [["", *self.headings], *self._term_rows(), *self._measure_rows()]
        lines = [f"| {' | '.join(map(_as_markdown, row))} |" for row in rows]
        lines.insert(1, "|:--" + "|--:" * len(self.models) + "|")
        return "\n\n".join(["\n".join(lines), *map(_as_markdown, self._notes())]) + "\n"

    def columns(self) -> dict[str, Sequence[Cell]]:
        """For CSV: whole numbers, since a spreadsheet takes (0.5) for −0.5 and 1.2* for text."""
        rows: list[Sequence[Cell]] = []
        for (term, _), own in self.terms.items():
            is_smooth = any(isinstance(row, Smooth) for row in own)
            for name in ("edf", "p_value") if is_smooth else ("estimate", "std_error", "p_value"):
                rows.append([term, name, *(getattr(row, name, None) for row in own)])
        rows += [[None, measure.name, *measure.values] for measure in self._measures()]
        return dict(
            zip(["term", "statistic", *self.headings], zip(*rows, strict=True), strict=True)
        )

    def _term_rows(self) -> Iterator[list[str]]:
        for (term, _), own in self.terms.items():
            yield [term, *map(_estimate, own)]
            errors = [getattr(row, "std_error", None) for row in own]
            if any(error is not None for error in errors):
                yield ["", *("" if error is None else f"({number(error)})" for error in errors)]

    def _measure_rows(self) -> Iterator[list[str]]:
        for one in self._measures():
            cells = (
                v if isinstance(v, str) else "" if v is None else one.spell(v) for v in one.values
            )
            yield [one.name, *cells]

    def _measures(self) -> Iterator[Measure]:
        fits = [model.summary for model in self.models]
        metrics = [fit.metrics for fit in fits]
        measures = [Measure("Target", [fit.target for fit in fits])]
        if any(model.family for model in self.models):
            links = (f"{fit.family} ({fit.link})" for fit in fits)
            measures.append(Measure("Family", list(links)))
        if any(fit.solver != "ols" for fit in fits):
            measures.append(Measure("Solver", [fit.solver for fit in fits]))
        measures += [
            Measure("Absorbed effects", list(map(_absorbed, self.models))),
            Measure("Weights", [model.design.weights for model in self.models]),
            Measure("Standard errors", list(map(_errors, self.models))),
            Measure("Observations", [fit.n_obs for fit in fits], "{:,}".format),
            Measure("R²", [one.r2 if one.deviance is None else None for one in metrics], r_squared),
            Measure("Within R²", [one.within_r2 for one in metrics], r_squared),
            Measure("Adjusted R²", [one.adj_r2 for one in metrics], r_squared),
        ]
        measures.append(Measure("Deviance", [one.deviance for one in metrics], _to_one_decimal))
        for name in ("aic", "bic") if self.is_ranked else ():
            values = [getattr(one, name) for one in metrics]
            measures.append(Measure(name.upper(), values, _to_one_decimal))
        return (one for one in measures if any(value is not None for value in one.values))

    def _notes(self) -> Iterator[str]:
        stars = "; ".join(f"{'*' * n} p < {limit}" for n, limit in enumerate(_STARS, start=1))
        yield f"Standard errors are in parentheses. {stars}."
        if not self.is_ranked:
            yield "AIC and BIC are left out, since they cannot be compared between these models."
        pairs = list(zip(self.headings, self.models, strict=True))
        if unasked := [h for h, model in pairs if model.robust_errors]:
            yield f"A finding rejects the classical errors of {listing(unasked)}."
        if doubted := [
            h for h, model in pairs if model.result().verdict.p_values == "do_not_trust"
        ]:
            yield f"Do not trust the p values of {listing(doubted)}: the fit's verdict says why."


def _headings(models: Sequence[Model], labels: Sequence[str] | None) -> list[str]:
    headings: list[str] = []
    for n, model in enumerate(models, start=1):
        own = f"{model.name}@{model.version}" if model.name and model.version else f"Model {n}"
        heading = labels[n - 1] if labels else own
        while heading in ("term", "statistic", *headings):
            heading += f" #{n}"
        headings.append(heading)
    return headings


def _estimate(row: Coefficient | Smooth | None) -> str:
    if row is None:
        return ""
    stars = "*" * sum(row.p_value is not None and row.p_value < limit for limit in _STARS)
    return (f"edf {row.edf:.2f}" if isinstance(row, Smooth) else number(row.estimate)) + stars


def _absorbed(model: Model) -> str | None:
    return ", ".join(factor.spelt() for factor in model.design.absorbed) or None


def _errors(model: Model) -> str | None:
    unasked = model.robust_errors
    kind = unasked.covariance if unasked else model.summary.covariance
    by = unasked.cluster if unasked else model.request.get("cluster")
    if kind == "cluster" and by:
        return f"clustered by {by if isinstance(by, str) else listing(by)}"
    return kind


def _to_one_decimal(value: float) -> str:
    return f"{value:,.1f}".replace("-", "−")


def _as_html(text: str) -> str:
    return escape(visible(text))


def _as_markdown(text: str) -> str:
    escaped = escape(_MARKUP.sub(r"\\\g<0>", visible(text)), quote=False)
    return escaped.replace("|", "&#124;")
