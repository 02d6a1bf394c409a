"""Reads CSV and TSV files, whole or in chunks."""
