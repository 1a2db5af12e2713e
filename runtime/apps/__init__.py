"""The user's own application, as the worker."""
