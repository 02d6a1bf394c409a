"""A fit's answer as a service gives it."""

from pydantic import Field

from fitline.contract.base import Answer
from fitline.contract.fit import FitResult


class Links(Answer):
    report: str = Field(description="The path of a page with the verdict, findings and plots.")
    diagnostics: str = Field(description="The path of the findings as JSON.")


class StoredFit(FitResult):
    """A fitted model, as the service holds it."""

    links: Links = Field(description="Where to look next.")
