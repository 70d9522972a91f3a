"""The HTTP proxy: visual searches and writes are handled, and all else passes through."""
