"""Every error that Fitline raises on purpose."""

from typing import Any, ClassVar


class FitlineError(Exception):
    """`code` is stable; `detail` names the cause, the place and the way to mend it."""

    status: ClassVar[int] = 500
    title: ClassVar[str] = "Internal error"

    def __init__(self, code: str, detail: str, extra: dict[str, Any] | None = None) -> None:
        super().__init__(code, detail, extra)
        self.code = code
        self.detail = detail
        self.extra = extra or {}

    def __str__(self) -> str:
        return self.detail


class UnreadableError(FitlineError):
    status = 400
    title = "Unreadable body"


class NotFoundError(FitlineError):
    status = 404
    title = "Not found"


class TooLargeError(FitlineError):
    status = 413
    title = "Over a limit"


class UnsupportedMediaError(FitlineError):
    status = 415
    title = "Unsupported media type"


class InvalidError(FitlineError):
    status = 422
    title = "Invalid content"


class UnauthorizedError(FitlineError):
    status = 401
    title = "No valid key"


class ForbiddenError(FitlineError):
    status = 403
    title = "Forbidden"


class StalledError(FitlineError):
    status = 408
    title = "Stalled request"


class ConflictError(FitlineError):
    status = 409
    title = "Conflict"


class UnavailableError(FitlineError):
    """The same request may succeed later."""

    status = 503
    title = "Unavailable"


class SetupError(FitlineError):
    """The service cannot start as it is configured."""

    title = "Wrong set-up"
