"""The answer to a probe."""

from typing import Literal

from pydantic import Field

from fitline.contract.base import Answer


class Health(Answer):
    status: Literal["ok"] = Field(description="Anything else is an error answer.")
    version: str = Field(description="Fitline's version.")
