"""Measurements of quality and speed. Each is run as ``python -m benchmarks.<name> --data FOLDER``."""
