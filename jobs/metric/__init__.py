"""Move the number that a shell command prints."""
