"""The shape of every error."""

from pydantic import ConfigDict, Field

from fitline.contract.base import Answer

PROBLEM_JSON = "application/problem+json"


class Problem(Answer):
    """RFC 9457 problem details. Some codes add fields of their own."""

    model_config = ConfigDict(extra="allow")

    status: int = Field(description="The HTTP status.")
    title: str = Field(description="The kind of error, in a few words.")
    code: str = Field(description="A stable name to branch on.")
    detail: str = Field(description="The cause, the place, and how to mend it.")
    request_id: str = Field(description="Finds this request in the service's log.")
