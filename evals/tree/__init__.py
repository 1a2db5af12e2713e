"""Search strategies compared under one proposer. This compares searches, not models."""
