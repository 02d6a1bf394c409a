"""Tries remedies on held-out rows of a sample, before any is offered."""
