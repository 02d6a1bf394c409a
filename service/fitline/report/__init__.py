"""Plots of a model, and a page that says how far to trust it."""
