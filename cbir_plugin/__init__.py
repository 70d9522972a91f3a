"""Search by appearance for an existing OpenSearch index."""
