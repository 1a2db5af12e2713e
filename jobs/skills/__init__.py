"""Improve SKILL.md files against a deterministic scorer."""
