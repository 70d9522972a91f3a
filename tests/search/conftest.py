import pytest

from cbir_plugin.search.client import VisualSearch


@pytest.fixture(scope="session")
def visual(client):
    return VisualSearch(client)


@pytest.fixture(scope="session")
def find(visual, shop):
    """Search the shared catalogue."""
    return lambda query, **body: visual.search(shop, {"query": query, **body})
