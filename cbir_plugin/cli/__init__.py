"""The ``cbir`` command: a thin layer over the library. Heavy imports wait until a command runs."""
