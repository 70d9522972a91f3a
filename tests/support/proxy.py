"""The real ``cbir serve``, for a test that needs flags of its own."""

from cbir_plugin.local.serving import run_proxy


def serve(engine_url, *flags, variables=None):
    """A context manager for a one-worker proxy on a free port. It has ``url``, ``log`` and ``child``."""
    return run_proxy("--url", engine_url, "--port", "0", "--workers", "1", *flags, variables=variables)
