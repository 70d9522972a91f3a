import ssl

import pytest
import urllib3

from tests.support import pictures
from tests.support.relay import DROP_AFTER, DROP_BEFORE, Relay, fault


@pytest.fixture
def http():
    with urllib3.PoolManager(retries=False) as pool:
        yield pool


def test_pictures_are_repeatable_and_distinct():
    assert pictures.picture(1, 2).tobytes() == pictures.picture(1, 2).tobytes()
    assert len({pictures.jpeg(family, member) for family in range(4) for member in range(4)}) == 16


@pytest.mark.parametrize(("drop", "arrives"), [(DROP_BEFORE, False), (DROP_AFTER, True)])
def test_the_relay_drops_before_or_after_the_engine_acts(engine_url, client, index_name, http, drop, arrives):
    with Relay(engine_url, lambda request: drop) as relay, pytest.raises(urllib3.exceptions.ProtocolError):
        http.request("PUT", f"{relay.url}/{index_name}")
    assert client.indices.exists(index=index_name) == arrives


def test_the_relay_records_and_injects_faults(engine_url, http):
    with Relay(engine_url, lambda request: fault(429) if request.path == "/_bulk" else None) as relay:
        assert http.request("POST", f"{relay.url}/_bulk?refresh", body=iter([b"a", b"b"])).status == 429
        assert "version" in http.request("GET", relay.url).json()
        assert http.request("HEAD", relay.url).status == 200
    assert [(request.path, request.text) for request in relay.requests[:2]] == [("/_bulk", "ab"), ("/", "")]


def test_the_relay_demands_certificates_and_passwords(engine_url):
    with Relay(engine_url, users={"ann": "secret"}, mutual=True) as relay:
        trust = {"ca_certs": relay.ca_cert, "retries": False}
        with urllib3.PoolManager(**trust, cert_file=relay.client_cert) as pool:
            assert pool.request("GET", relay.url).status == 401
            headers = urllib3.make_headers(basic_auth="ann:secret")
            assert pool.request("GET", relay.url, headers=headers).status == 200
        with (
            urllib3.PoolManager(**trust) as pool,
            pytest.raises((urllib3.exceptions.HTTPError, ssl.SSLError)),
        ):
            pool.request("GET", relay.url)
    assert [request.user for request in relay.requests] == [None, "ann"]


def test_the_shared_proxy_stands_in_front_of_the_engine(client, proxy_client):
    assert proxy_client.info() == client.info()
