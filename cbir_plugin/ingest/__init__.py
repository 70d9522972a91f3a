"""A document in, a described document out."""
