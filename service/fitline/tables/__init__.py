"""Turns JSON and files into one table type. Knows nothing of regression."""
