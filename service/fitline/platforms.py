"""The systems that have what the service and streamed fits need: signals, locks and `openat`."""

import sys

from fitline.errors import SetupError


def require_linux_or_macos(feature: str) -> None:
    if sys.platform not in ("linux", "darwin"):
        raise SetupError(
            "unsupported_platform",
            f"{feature} needs Linux or macOS, and this is {sys.platform}. Use the Docker image "
            "or, on Windows, WSL.",
        )
