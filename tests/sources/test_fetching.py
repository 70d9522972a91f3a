"""Fetching, from this module's own loopback servers. The resolver knows no other address."""

import base64
import gzip
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from cbir_plugin.errors import Cause, PictureError, TransientPictureError
from cbir_plugin.settings import Settings
from cbir_plugin.sources import connections
from cbir_plugin.sources.reader import Reader
from tests.support.pictures import jpeg

LOOPBACK = "127.0.0.1"


def reply(status=200, body=b"", **headers):
    lines = {"Content-Length": len(body)} | {name.replace("_", "-"): value for name, value in headers.items()}
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + body


PICTURE = reply(body=jpeg())


class Handler(BaseHTTPRequestHandler):
    """Plays its server's script: bytes to send, or a function to call. The last entry repeats."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.seen.append((self.path, self.headers, self.client_address))
        step = self.server.script[min(len(self.server.seen), len(self.server.script)) - 1]
        step(self) if callable(step) else self.wfile.write(step)

    def handle(self):
        with suppress(OSError):
            super().handle()


def then_hang_up(data):
    def step(handler):
        handler.wfile.write(data)
        handler.close_connection = True

    return step


def dripping(start):
    def step(handler):
        handler.wfile.write(start)
        while not handler.server.ending.wait(0.02):
            handler.wfile.write(b"a")

    return step


@pytest.fixture
def host():
    """Starts a server that plays a script, under a name of its own."""

    def start(*script, name="pictures.test", tls=None):
        server = stack.enter_context(ThreadingHTTPServer((LOOPBACK, 0), Handler))
        server.socket.listen(64)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.script, server.seen, server.ending = script, [], threading.Event()
        server.url = f"{'https' if tls else 'http'}://{name}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        stack.callback(server.shutdown)
        stack.callback(server.ending.set)
        return server

    with ExitStack() as stack:
        yield start


def reader_for(*allow, resolver=lambda name: [LOOPBACK], **settings):
    return Reader(allow, Settings(**settings), resolver=resolver)


def fetch(reader, url, **options):
    """The bytes, or the error."""
    try:
        with reader.open(url, **options) as data:
            return data
    except PictureError as error:
        assert "hush" not in str(error)
        return error


def test_the_request_is_escaped_named_and_kept_alive(host):
    server = host(PICTURE, reply(404, b"gone"), reply(302, Location="/ü b.jpg"), PICTURE)
    reader = reader_for(server.url)
    assert fetch(reader, "é 1.jpg?v=1", base=f"{server.url}/img") == jpeg()
    assert fetch(reader, f"{server.url}/a").cause is Cause.NOT_FOUND
    assert fetch(reader, f"{server.url}/b") == jpeg()
    paths, headers, clients = zip(*server.seen, strict=True)
    assert paths == ("/img/%C3%A9%201.jpg?v=1", "/a", "/b", "/%C3%BC%20b.jpg")
    assert headers[0].get_all("Host") == [server.url.removeprefix("http://")]
    assert len(set(clients)) == 1


@pytest.mark.parametrize(
    "step",
    [
        reply(body=gzip.compress(jpeg()), Content_Encoding="gzip"),
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(jpeg()), jpeg()),
        then_hang_up(b"HTTP/1.0 200 OK\r\n\r\n" + jpeg()),
        then_hang_up(PICTURE),
        b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n" + PICTURE,
        PICTURE + reply(body=bytes(20_000)),
    ],
    ids=["gzip", "chunked", "no length", "closed while idle", "interim reply", "surplus reply"],
)
def test_every_framing_gives_the_same_bytes_again_and_again(host, step):
    server = host(step)
    reader = reader_for(server.url)
    assert [fetch(reader, server.url) for _ in range(3)] == [jpeg()] * 3


@pytest.mark.parametrize(
    ("step", "cause", "tries"),
    [
        (reply(401), Cause.ACCESS_DENIED, 1),
        (reply(403, b"hush"), Cause.ACCESS_DENIED, 1),
        (reply(410), Cause.NOT_FOUND, 1),
        (reply(400), Cause.HOST_ERROR, 1),
        (reply(302), Cause.HOST_ERROR, 1),
        (reply(503), Cause.HOST_ERROR, 3),
        (then_hang_up(b"hush\r\n"), Cause.HOST_ERROR, 3),
    ],
    ids=range(7),
)
def test_a_failure_names_its_cause_and_only_passing_ones_are_retried(host, step, cause, tries):
    server = host(step)
    error = fetch(reader_for(server.url), server.url.replace("//", "//ann:hush@") + "/hush/a.jpg?key=hush")
    assert (error.cause, len(server.seen)) == (cause, tries)
    assert isinstance(error, TransientPictureError) is (tries > 1)


@pytest.mark.parametrize("fault", [reply(429), then_hang_up(b""), then_hang_up(PICTURE[:900])], ids=range(3))
def test_a_passing_fault_is_ridden_out(host, fault):
    server = host(fault, PICTURE)
    assert fetch(reader_for(server.url), server.url) == jpeg()


@pytest.mark.parametrize("when", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_host_that_asks_for_a_long_pause_is_not_asked_again(host, when):
    server = host(reply(429, Retry_After=when), PICTURE)
    assert fetch(reader_for(server.url), server.url).retry_after >= 3600


@pytest.mark.parametrize(
    "step",
    [
        dripping(reply(Content_Length=1 << 40)),
        then_hang_up(b"HTTP/1.0 200 OK\r\n\r\n" + jpeg() * 50),
        reply(body=gzip.compress(bytes(10 << 20)), Content_Encoding="gzip"),
    ],
    ids=["declared", "undeclared", "gzip"],
)
def test_too_many_bytes_are_refused(host, step):
    server = host(step)
    error = fetch(reader_for(server.url, max_picture_bytes=50_000, fetch_timeout=5), server.url)
    assert error.cause is Cause.TOO_MANY_BYTES


def test_a_chunk_of_negative_size_is_not_read_for_ever(host):
    server = host(dripping(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n-1\r\n" + bytes(1 << 20)))
    assert fetch(reader_for(server.url, fetch_timeout=5), server.url).cause is Cause.HOST_ERROR


def test_a_large_body_that_is_no_picture_is_abandoned(host):
    server = host(dripping(reply(body=bytes(2 << 20), Content_Length=500 << 20)))
    assert fetch(reader_for(server.url), server.url).cause is Cause.NOT_A_PICTURE


@pytest.mark.parametrize(
    "start", [b"", b"HTTP/1.1 200 OK\r\nX: ", reply(Content_Length=1 << 20)], ids=range(3)
)
def test_a_dripping_host_meets_one_deadline(host, start):
    server = host(dripping(start))
    assert fetch(reader_for(server.url, fetch_timeout=0.15), server.url).cause is Cause.TIMED_OUT


def test_a_stuck_name_lookup_meets_the_deadline_and_is_shared(host):
    server, release, asked = host(PICTURE), threading.Event(), []
    reader = reader_for(
        server.url, resolver=lambda name: asked.append(name) or (release.wait() and [LOOPBACK])
    )
    for _ in range(2):
        assert fetch(reader, server.url, deadline=time.monotonic() + 0.1).cause is Cause.TIMED_OUT
    assert asked == ["pictures.test"]
    release.set()
    assert fetch(reader, server.url) == jpeg()


def test_a_full_host_delays_no_other_and_its_queue_meets_the_deadline(host):
    slow, quick = host(dripping(reply(Content_Length=1 << 29))), host(PICTURE)
    reader = reader_for(slow.url, quick.url, fetch_per_host=2)
    with ThreadPoolExecutor(2) as pool:
        held = [pool.submit(fetch, reader, slow.url, deadline=time.monotonic() + 1.5) for _ in range(2)]
        while len(slow.seen) < 2 and not held[0].done():
            time.sleep(0.005)
        assert fetch(reader, slow.url, deadline=time.monotonic() + 0.1).cause is Cause.TIMED_OUT
        assert fetch(reader, quick.url) == jpeg()
        assert len(slow.seen) == 2
    assert [future.result().cause for future in held] == [Cause.TIMED_OUT] * 2


def test_a_dead_base_and_an_unknown_name_are_unreachable(host):
    def unknown(name):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    server = host(PICTURE)
    reader_for(server.url).check_base(f"{server.url}/img/")
    assert fetch(reader_for(server.url, resolver=unknown), server.url).cause is Cause.UNREACHABLE
    assert not server.seen
    with socket.socket() as deaf:
        deaf.bind((LOOPBACK, 0))
        url = f"http://pictures.test:{deaf.getsockname()[1]}"
        with pytest.raises(TransientPictureError, match="unreachable"):
            reader_for(url).check_base(url)


@pytest.mark.parametrize("allow", [(), ("public",)])
@pytest.mark.parametrize("name", ["pictures.test", LOOPBACK, "2130706433"])
def test_a_private_address_needs_its_own_prefix(host, allow, name):
    server = host(PICTURE, name=name)
    assert fetch(reader_for(*allow), server.url).cause is Cause.NOT_ALLOWED
    with pytest.raises(PictureError, match="--allow"):
        reader_for(*allow).check_base(server.url)
    assert not server.seen


def test_a_connection_made_for_a_prefix_is_not_lent_to_public(host):
    server = host(PICTURE)
    reader = reader_for("public", f"{server.url}/img/")
    assert fetch(reader, f"{server.url}/img/a.jpg") == jpeg()
    assert fetch(reader, f"{server.url}/admin").cause is Cause.NOT_ALLOWED


def test_each_connection_goes_to_the_address_that_was_checked_for_it(host, monkeypatch):
    server, asked = host(then_hang_up(PICTURE)), []
    # The name is "public" for its first look-up only, as under DNS rebinding.
    monkeypatch.setattr(connections, "is_public", lambda address: len(asked) == 1)
    reader = reader_for("public", resolver=lambda name: asked.append(name) or [LOOPBACK])
    assert fetch(reader, server.url) == jpeg()
    assert asked == ["pictures.test"]
    assert fetch(reader, server.url).cause is Cause.NOT_ALLOWED
    assert len(server.seen) == 1


@pytest.mark.parametrize("location", ["{other}/img/a.jpg", "/private/a.jpg", "../a.jpg", "file://{file}"])
def test_a_redirect_cannot_leave_the_allowed_places(host, tmp_path, location):
    (tmp_path / "a.jpg").write_bytes(jpeg())
    other = host(PICTURE)
    server = host(reply(302, Location=location.format(other=other.url, file=tmp_path / "a.jpg")), PICTURE)
    reader = reader_for("public", str(tmp_path), f"{server.url}/img/")
    assert fetch(reader, f"{server.url}/img/a.jpg").cause is Cause.NOT_ALLOWED
    assert (len(server.seen), len(other.seen)) == (1, 0)


def test_a_redirect_loop_ends(host):
    server = host(reply(301, Location="/again"))
    assert "redirects more than" in str(fetch(reader_for(server.url, fetch_per_host=1), server.url))


@pytest.mark.parametrize("name", ["pictures.test", "other.test"])
def test_headers_and_logins_follow_no_redirect_elsewhere(host, name):
    other = host(PICTURE, name=name)
    server = host(reply(302, Location="/b"), reply(307, Location=other.url))
    reader = reader_for(server.url, other.url, fetch_headers={"pictures.test": {"x-key": "hush"}})
    assert fetch(reader, server.url.replace("//", "//ann:p%40ss@")) == jpeg()
    sent = [(headers["X-Key"], headers["Authorization"]) for _, headers, _ in server.seen + other.seen]
    assert sent == [("hush", f"Basic {base64.b64encode(b'ann:p@ss').decode()}")] * 2 + [(None, None)]


def test_tls_checks_the_name_and_keeps_the_deadline(host, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("pictures.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    server = host(PICTURE, PICTURE, dripping(b"HTTP/1.1 200 OK\r\nX: "), tls=tls)
    assert "certificate" in str(fetch(reader_for(server.url), server.url))

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    misnamed = server.url.replace("pictures", "other")
    reader = reader_for(server.url, misnamed)
    assert "certificate" in str(fetch(reader, misnamed))
    assert [fetch(reader, server.url) for _ in range(2)] == [jpeg()] * 2
    assert fetch(reader, server.url, deadline=time.monotonic() + 0.2).cause is Cause.TIMED_OUT
    assert len({client for _, _, client in server.seen}) == 1
