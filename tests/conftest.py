"""Fixtures for the whole suite.

CBIR_TEST_ENGINE_URL names a running engine to use; otherwise the suite starts one, of the version in
CBIR_TEST_ENGINE_VERSION. CBIR_TEST_DATA names the folder of labelled pictures that a few tests read.
"""

import os
import uuid
from pathlib import Path

import hypothesis
import pytest
from opensearchpy import OpenSearch

from cbir_plugin.local.engine import TrialEngine
from cbir_plugin.local.install import DEFAULT_VERSION
from tests.support.proxy import serve

pytest_plugins = ["tests.support.live", "tests.support.shop"]

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def _without_the_users_settings():
    """No test may reach the engine, credentials or folders that the user's own shell names."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("CBIR_", "OPENSEARCH_")) and not name.startswith("CBIR_TEST_"):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def engine_version():
    return os.environ.get("CBIR_TEST_ENGINE_VERSION") or DEFAULT_VERSION


@pytest.fixture(scope="session")
def engine_url(engine_version):
    if url := os.environ.get("CBIR_TEST_ENGINE_URL"):
        yield url.rstrip("/")
    else:
        with TrialEngine(engine_version, quick=True) as engine:
            yield engine.url


@pytest.fixture(scope="session")
def client(engine_url):
    """An opensearch-py client that speaks straight to the engine."""
    client = OpenSearch(engine_url, timeout=120, pool_maxsize=32)
    yield client
    client.close()


@pytest.fixture(scope="session")
def proxy(engine_url, tmp_path_factory):
    """The real ``cbir serve`` in front of the engine. It may read pictures under every ``tmp_path``."""
    with serve(engine_url, "--allow", tmp_path_factory.getbasetemp()) as running:
        yield running


@pytest.fixture(scope="session")
def proxy_client(proxy):
    """An opensearch-py client that speaks to the proxy."""
    client = OpenSearch(proxy.url, timeout=120, pool_maxsize=32)
    yield client
    client.close()


def _unique_name(client):
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    client.indices.delete(index=f"{name}*", expand_wildcards="all")


@pytest.fixture
def index_name(client):
    """A name that no index has. Every index that starts with it is deleted after the test."""
    yield from _unique_name(client)


@pytest.fixture(scope="module")
def module_index_name(client):
    """The same, for an index that a module's tests share."""
    yield from _unique_name(client)


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("CBIR_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the labelled pictures are absent; CBIR_TEST_DATA names their folder")
    return folder.resolve()
