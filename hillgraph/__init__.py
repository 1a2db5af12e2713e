"""Improve a git repository one change at a time."""
