"""Measures of what may be wrong with a model."""
