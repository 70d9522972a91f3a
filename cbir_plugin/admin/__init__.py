"""The commands that change or inspect a whole index."""
