import pytest

from tests.support.live import Host, Live
from tests.support.proxy import serve
from tests.support.relay import Relay


@pytest.fixture(scope="session")
def running_stage(engine_url):
    with (
        Host() as host,
        Relay(engine_url) as relay,
        serve(relay.url, "--allow", host.url, "--workers", "2") as proxy,
    ):
        yield host, relay, proxy


@pytest.fixture
def stage(running_stage, client, engine_url, index_name):
    """An index yet to be made, with ``url`` for a two-worker ``proxy`` that reaches it through ``relay``."""
    host, relay, proxy = running_stage
    live = Live(client, engine_url, index_name, host)
    live.relay, live.proxy, live.url = relay, proxy, f"{proxy.url}/{index_name}"
    host.special.clear()
    host.fetched()
    relay.requests.clear()
    yield live
    relay.hook = None
