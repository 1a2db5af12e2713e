"""Build a plan to its contract."""
