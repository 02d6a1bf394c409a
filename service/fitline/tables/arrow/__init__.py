"""Reads Parquet and Arrow IPC files."""
