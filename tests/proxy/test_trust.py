"""Whose credentials reach the engine, and what a refused caller can make the proxy do."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import urllib3
from opensearchpy import OpenSearch

from cbir_plugin.engine.catalog import CATALOG_INDEX
from cbir_plugin.engine.connection import HttpEngine
from cbir_plugin.errors import EngineError, EngineUnavailableError
from cbir_plugin.search.client import VisualSearch
from cbir_plugin.settings import Settings
from tests.support.pictures import jpeg
from tests.support.proxy import serve
from tests.support.relay import Relay, fault
from tests.support.shop import ids, like

USERS = {"ann": "pässword", "bob": "other", "operator": "secret"}
HYBRID = {"query": {"hybrid": {"queries": [{"match": {"title": "hat"}}, like("0-0")]}}}


@pytest.fixture(scope="module")
def pictures():
    class Host(BaseHTTPRequestHandler):
        def do_GET(self):
            server.fetches += 1
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + jpeg(2, 2))

    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.fetches, server.url = 0, f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def guarded(engine_url, pictures):
    """A proxy whose own environment holds credentials, in front of a relay that wants TLS and a password."""
    with Relay(engine_url, users=USERS, tls=True) as relay:
        own = {"OPENSEARCH_USERNAME": "operator", "OPENSEARCH_PASSWORD": "secret"}
        url = relay.url.replace("://", "://operator:secret@")
        with serve(
            url, "--ca-cert", str(relay.ca_cert), "--allow-query", pictures.url, variables=own
        ) as proxy:
            yield relay, proxy


@pytest.fixture
def relay(guarded):
    guarded[0].requests.clear()
    guarded[0].hook = None
    return guarded[0]


@pytest.fixture
def ask(guarded, shop):
    def search(user, body, **headers):
        login = f"{user}:{USERS.get(user, 'wrong')}".encode().decode("latin-1")
        headers |= urllib3.make_headers(basic_auth=login) if user else {}
        return urllib3.request("POST", f"{guarded[1].url}/{shop}/_search", json=body, headers=headers)

    return search


def test_every_call_carries_the_callers_credentials(relay, ask):
    reply = ask(
        "ann", HYBRID, opendistro_security_impersonate_as="guest", securitytenant="a", x_forwarded_for="b"
    )
    assert reply.status == 200
    assert len(relay.requests) > 3
    for request in relay.requests:
        assert request.user == "ann"
        assert request.headers["opendistro_security_impersonate_as"] == "guest"
        assert request.headers["securitytenant"] == "a"
        assert request.headers["x-forwarded-for"] is None


@pytest.mark.parametrize("user", [None, "mallory"])
def test_the_proxy_lends_nobody_its_own(relay, ask, user):
    assert ask("ann", HYBRID).status == 200
    for body in (HYBRID, {}):
        reply = ask(user, body)
        assert (reply.status, reply.headers["www-authenticate"]) == (401, 'Basic realm="relay"')
    assert "operator" not in {request.user for request in relay.requests}


def test_nothing_is_fetched_or_decoded_for_a_refused_caller(relay, ask, pictures):
    by_url, broken = (
        {"query": {"visual": {"like": e}}} for e in ({"url": pictures.url + "a.jpg"}, {"image": "AAAA"})
    )
    relay.hook = lambda request: fault(403) if request.user == "bob" and "search" in request.path else None
    assert [ask(user, body).status for user in (None, "bob") for body in (by_url, broken)] == [
        401,
        401,
        403,
        403,
    ]
    assert pictures.fetches == 0
    assert ids(ask("ann", by_url).json())[0] == "2-2"
    assert (pictures.fetches, ask("ann", broken).status) == (1, 400)


def test_what_one_caller_read_is_not_served_to_another(relay, ask):
    assert ask("ann", HYBRID).status == 200
    relay.hook = lambda request: fault(403) if CATALOG_INDEX in request.path else None
    assert ask("operator", HYBRID).status == 403


def test_the_log_shows_no_credential_query_or_id(relay, ask, guarded, shop):
    ask("ann", HYBRID)
    urllib3.request("GET", f"{guarded[1].url}/{shop}/_doc/private-id?q=private-words")
    assert f'"path":"/{shop}/_search","kind":"visual","status":200' in guarded[1].log.read_text()
    assert not any(word in guarded[1].log.read_text() for word in ("private", "Basic", "secret", "hat"))


def test_an_engine_that_the_ca_did_not_sign_is_not_trusted(relay):
    with pytest.raises(EngineUnavailableError, match="certificate"):
        HttpEngine(Settings(url=relay.url)).call("GET", "/")


def test_commands_use_the_processs_credentials_and_certificate(engine_url, shop):
    with Relay(engine_url, users=USERS, mutual=True) as relay:
        files = {"ca_cert": relay.ca_cert, "client_cert": relay.client_cert}
        settings = Settings(url=relay.url, username="ann", password=USERS["ann"], **files)
        assert len(ids(VisualSearch(HttpEngine(settings)).search(shop, HYBRID))) == 10
        with pytest.raises(EngineUnavailableError):
            HttpEngine(settings, anonymous=True).call("GET", "/")


def test_the_listener_speaks_tls(engine_url, relay, shop, tmp_path):
    relay.ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    with (
        serve(engine_url, "--tls-cert", str(tmp_path / "server.pem")) as proxy,
        OpenSearch(proxy.url, ca_certs=str(relay.ca_cert)) as client,
    ):
        assert proxy.url.startswith("https://")
        assert len(ids(client.search(index=shop, body=HYBRID))) == 10


def test_the_library_refuses_to_work_through_the_proxy(proxy_client, shop):
    with pytest.raises(EngineError, match="engine's own address"):
        VisualSearch(proxy_client).search(shop, HYBRID)
