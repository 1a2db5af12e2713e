"""Improve a prompt against a labelled corpus."""
