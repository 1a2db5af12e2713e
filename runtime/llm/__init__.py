"""Calling chat models, hosted or local."""
