"""A fitted model: immutable, with one stored form."""

from fitline.model.model import Model

__all__ = ["Model"]
