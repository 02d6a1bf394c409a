"""Reads a request's body from the network."""
