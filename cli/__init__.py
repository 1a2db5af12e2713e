"""Commands and the live terminal view."""
