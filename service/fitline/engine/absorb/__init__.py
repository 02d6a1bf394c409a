"""Least squares with an effect for each level of some factors, which get no columns."""
