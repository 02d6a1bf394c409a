"""Gives each column its type: number, boolean, date or text."""
