"""Ordering candidates by how much they look like the examples."""
