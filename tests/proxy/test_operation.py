"""Limits, faults, health and metrics."""

import gzip
import http.client
import threading
from contextlib import closing

import pytest
import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.proxy import serve
from tests.support.relay import DROP_BEFORE, Relay, fault
from tests.support.shop import like

VISUAL = {"query": like("0-0")}
LIMIT = 100_000


@pytest.fixture(scope="module")
def running(engine_url):
    flags = ("--max-body-bytes", str(LIMIT), "--search-timeout", "3", "--workers", "2")
    with Relay(engine_url) as relay, serve(relay.url, *flags) as proxy:
        yield relay, proxy.url


@pytest.fixture
def relay(running):
    yield running[0]
    running[0].hook = None


@pytest.fixture
def url(running):
    return running[1]


def test_a_body_past_the_limit_is_refused_before_it_is_sent(url):
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        connection.request("POST", "/_bulk", headers={"content-length": str(10**12)})
        assert connection.getresponse().status == 413


def test_the_limit_holds_for_chunked_and_compressed_bodies(url, shop):
    spaces, headers = b" " * LIMIT + b"{}", {"content-type": "application/json"}
    target = f"{url}/{shop}/_search"
    assert urllib3.request("POST", target, body=iter([b"{", b"}"]), headers=headers).status == 200
    assert urllib3.request("POST", target, body=iter([spaces]), headers=headers).status == 413
    headers["content-encoding"] = "gzip"
    assert (
        "max_body_bytes"
        in urllib3.request("POST", target, body=gzip.compress(spaces), headers=headers).data.decode()
    )
    assert urllib3.request("POST", target, body=b"not gzip", headers=headers).status == 400


def test_a_search_ends_at_its_time_limit(relay, url, shop):
    answered = threading.Event()
    relay.hook = lambda _: answered.wait(60) and None
    reply = urllib3.request("POST", f"{url}/{shop}/_search", json=VISUAL, timeout=30)
    answered.set()
    assert (reply.status, reply.json()["error"]["type"]) == (408, "timeout_exception")


def test_the_engines_back_pressure_reaches_the_caller(relay, url, shop):
    relay.hook = lambda request: fault(429) if request.path.endswith("_msearch") else None
    assert urllib3.request("POST", f"{url}/{shop}/_search", json=VISUAL).status == 429


def test_an_engine_that_is_down_is_a_502_and_fails_the_health_check(relay, url, shop):
    assert urllib3.request("GET", f"{url}/_cbir/health").status == 200
    relay.hook = lambda _: DROP_BEFORE
    assert urllib3.request("GET", f"{url}/_cbir/health").status == 503
    for body in (VISUAL, {}):
        reply = urllib3.request("POST", f"{url}/{shop}/_search", json=body)
        assert (reply.status, reply.json()["status"]) == (502, 502)


def test_metrics_add_up_over_the_workers(url, shop):
    def answered():
        families = text_string_to_metric_families(
            urllib3.request("GET", f"{url}/_cbir/metrics").data.decode()
        )
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.labels == {"kind": "visual", "status": "200"})

    before = answered()
    for _ in range(12):
        urllib3.request("POST", f"{url}/{shop}/_search", json=VISUAL, headers={"connection": "close"})
    assert answered() == before + 12
