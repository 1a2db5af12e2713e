"""What a run stores: its records, the history that they add up to, and what it has spent."""
