"""Finding evidence cards for the mutator, and choosing among them."""
