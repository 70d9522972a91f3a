"""A trial OpenSearch on this machine, and the demo that runs on it."""
