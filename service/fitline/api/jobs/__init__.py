"""Requests that store a model, answered at once or as a job."""
