"""Linear regression as a service. `fitline.Client` calls one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitline.client import *  # noqa: F403

__all__ = [  # noqa: F405
    "Client",
    "ConflictError",
    "Document",
    "FitlineError",
    "FitlineWarning",
    "ForbiddenError",
    "InvalidError",
    "Job",
    "Model",
    "NetworkError",
    "NotFoundError",
    "ServerError",
    "StalledError",
    "TooLargeError",
    "UnauthorizedError",
    "UnavailableError",
    "UnreadableError",
    "UnsupportedMediaError",
]


def __getattr__(name: str) -> Any:
    """Loads the client on first use, so that the server and `fitline --help` never pay for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("fitline.client"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
