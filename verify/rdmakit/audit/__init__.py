"""A first look at a cluster: asks each node for its facts, and holds it to the majority of like nodes."""
