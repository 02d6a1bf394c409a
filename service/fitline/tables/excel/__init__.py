"""Reads xlsx workbooks."""
