"""Commands that change or inspect a whole index."""
