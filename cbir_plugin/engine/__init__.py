"""All that speaks to OpenSearch."""
