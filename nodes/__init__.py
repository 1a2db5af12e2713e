"""One file a node, and the state that they share."""
