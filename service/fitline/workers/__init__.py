"""Worker processes for work that is too slow for the event loop, or may need stopping."""
