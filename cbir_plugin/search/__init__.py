"""Parse a request, resolve our clauses in it, and rewrite it into one that the engine can answer."""
