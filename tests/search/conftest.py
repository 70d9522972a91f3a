import pytest

from cbir_plugin.search import VisualSearch
from tests.support.shop import shop  # noqa: F401


@pytest.fixture(scope="session")
def visual(client):
    return VisualSearch(client)


@pytest.fixture(scope="session")
def find(visual, shop):  # noqa: F811
    """Search the shared catalogue."""
    return lambda query, **body: visual.search(shop, {"query": query, **body})
