import gzip
import json
import threading

import pytest
import urllib3

from cbir_plugin.admin.sync import sync
from cbir_plugin.proxy.app import create_app
from cbir_plugin.settings import Settings
from tests.support.live import Host, name
from tests.support.pictures import encoded
from tests.support.relay import Reply

JSON = {"content-type": "application/json"}


@pytest.fixture
def enabled(live):
    live.create(mapping={"properties": {"image": {"type": "text", "index": False}}}).enable()
    return live


def tally(headers):
    return tuple(int(headers[f"x-cbir-{state}"]) for state in ("described", "failed", "pending"))


def test_each_kind_of_write_is_described_by_the_real_proxy(enabled, proxy):
    def send(method, target, body, **headers):
        reply = urllib3.request(method, f"{proxy.url}/{target}", body=body, headers=JSON | headers)
        assert reply.status < 300, reply.data
        assert b"_cbir" not in reply.data
        return tally(reply.headers)

    index, sources = enabled.index, [json.dumps({"image": encoded(family)}) for family in range(7)]
    assert send("PUT", f"{index}/_doc/a%2Fb", sources[0]) == (1, 0, 0)
    assert send("POST", f"{index}/_doc/", sources[1]) == (1, 0, 0)
    assert send("PUT", f"{index}/_create/c?routing=r", sources[2]) == (1, 0, 0)
    assert send("POST", f"{index}/_update/a%2Fb?_source=true", f'{{"doc": {sources[3]}}}') == (1, 0, 0)
    bulk = f'{{"index": {{"_index": "{index}"}}}}\n{sources[4]}\n{{"index": {{"_index": "{index}"}}}}\n'
    zipped = gzip.compress(f'{bulk}{{"image": "/etc/hostname"}}\n'.encode())
    assert send("POST", "_bulk", zipped, **{"content-encoding": "gzip"}) == (1, 1, 0)
    assert send("PUT", f"{index}/_bulk", f'{{"create": {{}}}}\n{sources[5]}\n') == (1, 0, 0)
    assert enabled.states() == {"described": 5, "failed": 1}
    assert enabled.similar(3)[0] == "a/b"


def test_a_host_that_hangs_costs_the_budget_and_only_its_own_pictures(enabled):
    released = threading.Event()
    with Host() as dead:
        dead.hook = lambda request: Reply(404) if released.wait(60) else None
        settings = Settings(url=enabled.settings.url, allow=(dead.url, enabled.host.url), write_budget=2)
        http = create_app(settings).test_client()
        assert tally(http.put(f"/{enabled.index}/_doc/warm", json={"image": name(9)}).headers)[1] == 0
        images = [f"{dead.url}/{number}.jpg" for number in range(60)] + [name(0), "gone"]
        body = "".join(f'{{"index": {{}}}}\n{{"image": "{image}"}}\n' for image in images)
        reply = http.post(f"/{enabled.index}/_bulk", data=body, headers=JSON)
        assert (reply.json["errors"], tally(reply.headers)) == (False, (1, 1, 60))
        released.set()
        assert enabled.run(sync, settings={"allow": settings.allow}).status.counts.failed == 61


@pytest.mark.parametrize(
    ("target", "body", "kind"),
    [
        ("_doc/a", b'{"image": ', "application/json"),
        ("_doc/a", b"[1]", "application/json"),
        ("_doc/a", b"", "application/json"),
        ("_doc/a", b'{"a": NaN}', "application/json"),
        ("_doc/a", b'{"a": 1, "a": 2}', "application/json"),
        ("_doc/a", b"{}", "text/plain"),
        ("_update/a", b'{"doc": 5}', "application/json"),
        ("_bulk", b'{"index": {}}\n{}', "application/x-ndjson"),
        ("_bulk", b"[]\n{}\n", "application/x-ndjson"),
    ],
)
def test_a_malformed_write_gets_the_engines_own_error(enabled, engine_url, proxy, target, body, kind):
    ours, engines = (
        urllib3.request("POST", f"{url}/{enabled.index}/{target}", body=body, headers={"content-type": kind})
        for url in (proxy.url, engine_url)
    )
    assert ours.status == engines.status >= 400
    assert ours.data == engines.data


@pytest.mark.parametrize(
    ("kind", "innocent", "forged"),
    [
        ("yaml", b"---\nimage: a.jpg\n", b'---\n"\\x5fcb\\\n  ir": {image: {model: 1}}\n'),
        ("*", b'{"image": "a.jpg"}', b'{"_cbir": {}}'),
        ("cbor", b"\xa1\x65image\x65a.jpg", b"\xa1\x7f\x62_c\x63bir\xff\xa0"),
        ("json", '{"image": "a.jpg"}'.encode("utf-16-le"), '{"_cbir": {}}'.encode("utf-16-le")),
    ],
)
def test_other_formats_pass_undescribed_unless_they_hold_our_key(enabled, proxy, kind, innocent, forged):
    def status(body):
        headers = {"content-type": f"application/{kind}"}
        return urllib3.request(
            "PUT", f"{proxy.url}/{enabled.index}/_doc/a", body=body, headers=headers
        ).status

    assert (status(forged), status(innocent)) == (400, 201)
    assert enabled.states() == {"pending": 1}
    report = enabled.put({"b": {"image": name(0)}}).run(sync)
    assert (report.status.counts.described, report.pictures_failed, report.refused) == (1, 1, kind == "json")
