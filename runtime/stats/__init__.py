"""Telling a gain from noise, and a broken tree from a passing failure."""
