"""Linear regression as a service."""
