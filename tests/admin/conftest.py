from tests.support.live import host, live, pipeline  # noqa: F401
