"""Warnings about how a file was read. Stored models hold these kinds and their facts' names."""

from collections.abc import Callable

WORDINGS: dict[str, str | Callable[..., str]] = {}
