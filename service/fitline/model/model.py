"""A fit's state with an identity, and what is derived from that state on first use."""

import secrets
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError

from fitline.contract.base import Notice
from fitline.contract.fit import FitResult, FitSummary
from fitline.contract.options import FitOptions
from fitline.design.averaging import training_sizes, with_sizes
from fitline.design.one_row import OneRowEncoder
from fitline.design.reduced import ReducedDesign
from fitline.engine.absorb.prediction import AbsorbedPredictor
from fitline.engine.bordered import Root, contiguous
from fitline.engine.factor import inverse_of_kept
from fitline.engine.inference.covariance import Covariance
from fitline.engine.prediction import Predictor
from fitline.errors import InvalidError
from fitline.fitting.caveats import caveat
from fitline.fitting.state import Fitted
from fitline.model import answers
from fitline.model.groups import answers as grouped
from fitline.model.groups.stored import size_bytes
from fitline.model.groups.verdict import overall
from fitline.model.verdict import Ruling, judge
from fitline.wording import quote


def new_model_id() -> str:
    """Unguessable: 128 random bits."""
    return secrets.token_hex(16)


def needs_newer_fitline(what: str) -> InvalidError:
    detail = f"The model comes from a newer Fitline: {what}. Open it with that release or later."
    return InvalidError("unknown_format_version", detail)


class Model(Fitted):
    model_id: str
    name: str | None = None
    version: int | None = None
    created_at: datetime
    seconds: Annotated[float, Field(ge=0)]
    # Sections from a later release, which are passed on untouched.
    unknown_sections: dict[str, Any] = Field(default_factory=dict)

    @property
    def identity(self) -> dict[str, Any]:
        """The fields by which an answer says which model gave it."""
        return {"model_id": self.model_id, "name": self.name, "version": self.version}

    @property
    def parts(self) -> dict[str, Any]:
        """Its fields, without what has been derived from them."""
        return {name: getattr(self, name) for name in Model.model_fields}

    @property
    def features(self) -> list[str]:
        return self.design.features

    @cached_property
    def numeric_features(self) -> bool:
        return all(self.design.input[name].kind != "text" for name in self.features)

    @property
    def options(self) -> FitOptions:
        """For an append, which needs every option and section to be understood."""
        for section in self.unknown_sections:
            raise needs_newer_fitline(f"it has the section {quote(section)}")
        try:
            return FitOptions(**self.request)
        except ValidationError as error:
            option = "".join(map(str, error.errors()[0]["loc"][:1])) or "options"
            raise needs_newer_fitline(f"this one cannot fit with its {quote(option)}") from None

    @cached_property
    def summary(self) -> FitSummary:
        summary = answers.fit_summary(self, self.created_at)
        return grouped.with_groups(summary, self, self.groups) if self.groups else summary

    @cached_property
    def warnings(self) -> list[Notice]:
        return [one.notice() for one in self.caveats]

    def warnings_with(self, *codes: str) -> list[Notice]:
        return [notice for notice in self.warnings if notice.code in codes]

    @cached_property
    def checks(self) -> answers.Checks:
        checks = answers.checks(self)
        return grouped.with_findings(checks, self, self.groups) if self.groups else checks

    @cached_property
    def group_ruling(self) -> Ruling | None:
        return overall(self, self.groups) if self.groups else None

    def result(self) -> FitResult:
        ruling = judge(self)
        return FitResult(
            **self.identity,
            warnings=self.warnings,
            **dict(self.summary),
            verdict=ruling.verdict,
            verdict_reasons=ruling.reasons,
        )

    @cached_property
    def hat(self) -> Root:
        """A row's leverage is ‖z·hat‖²."""
        equation, summary = self.equation, self.state.summary
        if equation.hat is not None:
            return equation.hat
        inverse = inverse_of_kept(summary, self.design.intercept, equation.unestimated)
        return contiguous(inverse)

    @property
    def reduced(self) -> ReducedDesign:
        return ReducedDesign(self.design, self.state.summary, self.equation.theta)

    def covariance(self) -> Covariance | None:
        return self.equation.covariance(self.hat)

    @cached_property
    def predictor(self) -> Predictor:
        equation, spec, summary = self.equation, self.design, self.state.summary
        layout = spec.layout and with_sizes(spec, training_sizes(spec, summary.means)).layout
        hat = None if self.state.left_out else self.hat
        covariance = None if hat is None else partial(equation.covariance, hat)
        parts = equation.line, layout, hat, covariance, equation.dependencies, summary
        if equation.absorbed is None:
            return Predictor(*parts)
        variance = equation.inference.error_variance if equation.inference else 0.0
        return AbsorbedPredictor(equation.absorbed.effects, variance, *parts)

    @cached_property
    def row_encoder(self) -> OneRowEncoder:
        return OneRowEncoder(self.design)

    @property
    def size_bytes(self) -> int:
        """Roughly, counting what prediction derives and keeps."""
        points = len(self.sample.rows) if self.sample else 0
        levels = sum(len(one.levels) for one in self.design.categories.values())
        size = len(self.equation.theta)
        width = size if self.state.margins is None else self.design.border_width
        arrays = 40 * size * width + self.equation.dependencies.nbytes
        if absorbed := self.equation.absorbed:
            levels, arrays = levels + len(absorbed.effects.values), arrays + absorbed.effects.nbytes
        arrays += size_bytes(self.groups)
        return arrays + 100 * points + 300 * levels + 4000 * size + 150_000

    def without_rows(self, *, blurred: bool = False) -> Self:
        """With no sample and no list of rows. `blurred` hides the features' extremes too."""
        values = self.diagnostics
        if len(values.influence):
            caveats = (*values.caveats, caveat("rows_not_kept"))
            values = replace(values, influence=values.influence[:0], caveats=caveats)
        design = self.design.without_extremes(blurred=blurred)
        # Built afresh, since a copy would keep the answers derived from the rows.
        kept = self.parts | {"state": replace(self.state, exposure=self.exposure)}
        return type(self)(**kept | {"sample": None, "diagnostics": values, "design": design})
