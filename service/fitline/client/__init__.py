"""The Python client. It loads none of the server's code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitline.client.client import Client as Client
    from fitline.client.client import Job as Job
    from fitline.client.documents import Document as Document
    from fitline.client.errors import FitlineWarning as FitlineWarning
    from fitline.client.errors import NetworkError as NetworkError
    from fitline.client.errors import ServerError as ServerError
    from fitline.client.model import Model as Model
    from fitline.errors import ConflictError as ConflictError
    from fitline.errors import FitlineError as FitlineError
    from fitline.errors import ForbiddenError as ForbiddenError
    from fitline.errors import InvalidError as InvalidError
    from fitline.errors import NotFoundError as NotFoundError
    from fitline.errors import StalledError as StalledError
    from fitline.errors import TooLargeError as TooLargeError
    from fitline.errors import UnauthorizedError as UnauthorizedError
    from fitline.errors import UnavailableError as UnavailableError
    from fitline.errors import UnreadableError as UnreadableError
    from fitline.errors import UnsupportedMediaError as UnsupportedMediaError

_MODULES = {
    **dict.fromkeys(("Client", "Job"), "fitline.client.client"),
    **dict.fromkeys(("FitlineWarning", "NetworkError", "ServerError"), "fitline.client.errors"),
    "Document": "fitline.client.documents",
    "Model": "fitline.client.model",
}


def __getattr__(name: str) -> Any:
    """On first use, so that a local command prints its summary without loading httpx."""
    return getattr(import_module(_MODULES.get(name, "fitline.errors")), name)
