"""The loop that brings an index's documents up to date, with its safe write and its checkpoints."""
