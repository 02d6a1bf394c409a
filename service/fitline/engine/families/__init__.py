"""Generalised linear models, as reweighted passes over the ordinary summary."""
