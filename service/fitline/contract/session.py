"""A browser's sign-in."""

from datetime import datetime

from pydantic import Field

from fitline.contract.base import Answer


class Session(Answer):
    token: str | None = Field(
        description="Send it as `Authorization: Session <token>`, beside this answer's cookie. "
        "Null if the service has no keys."
    )
    expires_at: datetime | None = Field(description="When both stop working.")
