"""The prompt job beside GEPA, in a simulation of a capable proposer."""
