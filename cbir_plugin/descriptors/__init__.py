"""What is computed from a picture's pixels: one module a descriptor, and their table."""
