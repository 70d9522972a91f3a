"""The one home of what is stored: descriptions, a document's values, configurations and models."""
