"""The graph's wiring and the ways into it."""
