from tests.support.live import host, live  # noqa: F401
