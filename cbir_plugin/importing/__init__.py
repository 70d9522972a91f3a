"""A folder of pictures, and perhaps a CSV file, as a plain text index."""
