"""What the nodes work with. Each node names the parts of an open run that it may touch."""
