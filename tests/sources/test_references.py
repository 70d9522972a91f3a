"""References, addresses and allow lists as pure functions: nothing here opens a connection."""

import base64
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cbir_plugin.errors import Cause, PictureError, UsageError
from cbir_plugin.sources.headers import HostHeaders
from cbir_plugin.sources.policy import Policy, is_public
from cbir_plugin.sources.references import clean_reference, inline_bytes, is_inline, locate, resolve_base
from cbir_plugin.sources.urls import Url
from tests.support.pictures import encoded, jpeg


@pytest.mark.parametrize("value", [None, "", "  \r\n", "\ufeff\xa0", [], {}])
def test_empty_values_are_no_reference(value):
    assert clean_reference(value) is None


def test_stray_whitespace_goes_and_a_number_is_a_name():
    assert clean_reference("\ufeff a b.jpg\u200b\r\n") == "a b.jpg"
    assert [clean_reference(0), clean_reference(1234)] == ["0", "1234"]


@pytest.mark.parametrize(
    "text",
    [
        encoded(),
        encoded().rstrip("="),
        base64.encodebytes(jpeg()).decode().replace("\n", "\r\n"),
        base64.urlsafe_b64encode(jpeg()).decode(),
        f"data:image/jpeg;base64,{encoded()}",
        f"DATA:image/png;charset=utf-8;BASE64, {quote(encoded(), safe='')}",
        f"data:image/jpeg,{quote(jpeg())}",
    ],
    ids=range(7),
)
def test_inline_pictures_are_read_in_every_spelling(text):
    assert is_inline(text)
    assert inline_bytes(text) == jpeg()


@pytest.mark.parametrize(
    "text", ["photos/1234", "/9j/photo", "/srv/pictures/0123456789abcdef0123456789", "Qk12"]
)
def test_a_path_without_an_extension_is_not_taken_for_base64(text):
    assert not is_inline(text)


@pytest.mark.parametrize(
    ("reference", "base", "expected"),
    [
        ("HTTP://Shop.Example:80/a b/é.jpg#top", None, "http://shop.example/a%20b/%C3%A9.jpg"),
        (
            "https://shop.example/a%20b/100%.jpg?s=a%2Fb+c",
            None,
            "https://shop.example/a%20b/100%25.jpg?s=a%2Fb+c",
        ),
        ("https://bücher.example/a/../b.jpg", None, "https://xn--bcher-kva.example/b.jpg"),
        ("//shop.example/a.jpg", None, "https://shop.example/a.jpg"),
        ("//shop.example/a.jpg", "http://cdn.example/", "http://shop.example/a.jpg"),
        ("x\\a.jpg?v=2", "https://cdn.example/img", "https://cdn.example/img/x/a.jpg?v=2"),
        ("./a.jpg", "https://cdn.example/img/", "https://cdn.example/img/a.jpg"),
        ("/x/a.jpg", "https://cdn.example/img/", "https://cdn.example/img/x/a.jpg"),
        ("/img/a.jpg", "https://cdn.example/img/", "https://cdn.example/img/a.jpg"),
        ("@other.example/a.jpg", "https://cdn.example", "https://cdn.example/@other.example/a.jpg"),
        ("sku:12.jpg", "https://cdn.example", "https://cdn.example/sku:12.jpg"),
        ("12", "https://cdn.example/get?id=", "https://cdn.example/get?id=12"),
    ],
)
def test_urls_are_read_as_people_write_them(reference, base, expected):
    url = locate(reference, base)
    assert url.origin + url.target == expected


@pytest.mark.parametrize(
    "reference",
    [
        "a.jpg?hush",
        "s3://bucket/hush",
        "http:///hush",
        "http://a b/hush",
        "http://u:hush@h:99999/",
        "/hush\0",
    ],
)
def test_a_bad_reference_is_refused_without_being_repeated(reference):
    with pytest.raises(PictureError) as caught:
        locate(reference, None)
    assert caught.value.cause is Cause.BAD_REFERENCE
    assert "hush" not in str(caught.value)


@given(st.sampled_from(["", "http://", "//", "http://h.example/", "file://", "/"]), st.text(st.characters()))
def test_any_text_gives_a_sendable_url_absolute_paths_or_a_cause(start, rest):
    for base in (None, "/srv", "https://cdn.example/img/"):
        try:
            place = locate(start + rest, base)
        except PictureError as error:
            assert error.cause is Cause.BAD_REFERENCE
            continue
        if isinstance(place, Url):
            assert all("!" <= letter <= "~" for letter in place.origin + place.target)
        else:
            assert all(path.startswith("/") for path in place)


def test_a_base_is_stored_whole_and_without_a_login(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert resolve_base("./my pictures/") == str(tmp_path / "my pictures")
    assert resolve_base(" https://CDN.example/img") == "https://cdn.example/img/"
    for wrong in ("https://ann:hush@cdn.example/", "s3://bucket/", ""):
        with pytest.raises(UsageError) as caught:
            resolve_base(wrong)
        assert "hush" not in str(caught.value)


def test_a_url_is_shown_without_its_secrets():
    url = Url.parse("https://ann:hush@cdn.example/s--hush--/a.jpg?signature=hush#hush")
    assert str(url) == "https://cdn.example/.../a.jpg"
    assert "hush" not in repr(url) + str(Url.parse("https://cdn.example/hush;id=hush"))


@pytest.mark.parametrize("rest", ["/img", "/img/a.jpg", ":443/img/x/../a..b.jpg", "/%69mg/a%2Fb.jpg"])
def test_a_prefix_admits_what_is_below_it(rest):
    policy = Policy(["https://cdn.example/img"])
    assert policy.needs_public_address(Url.parse(f"https://CDN.example{rest}")) is False


@pytest.mark.parametrize(
    "url",
    [
        "http://cdn.example/img/a.jpg",
        "https://cdn.example:8443/img/a.jpg",
        "https://cdn.example.other.example/img/a.jpg",
        "https://cdn.example@other.example/img/a.jpg",
        "https://other.example\\@cdn.example/img/a.jpg",
        "https://other.example#@cdn.example/img/a.jpg",
        "https://cdn.example/img-private/a.jpg",
        *(
            f"https://cdn.example/img/{up}private/a.jpg"
            for up in ("../", "..\\", "%2e%2E/", "..%2f", "..%5c", "%252e%252e/", "..;/")
        ),
    ],
)
def test_a_prefix_refuses_its_look_alikes(url):
    with pytest.raises(PictureError) as caught:
        Policy(["https://cdn.example/img"]).needs_public_address(Url.parse(url))
    assert caught.value.cause is Cause.NOT_ALLOWED


def test_an_empty_entry_allows_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Policy(["", " "]).admit_path(str(tmp_path / "a.jpg")) is None


def test_only_ordinary_internet_addresses_are_public():
    private = """
        0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 168.63.129.16 169.254.169.254 172.16.0.1 192.0.0.192 192.168.1.1
        198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1
        2001::1 2002:7f00:1:: fd00:ec2::254 fe80::1%eth0 fec0::1 ff0e::1
    """
    assert [address for address in private.split() if is_public(address)] == []
    assert all(
        map(is_public, ["93.184.215.14", "2606:2800:21f::1", "::ffff:93.184.215.14", "64:ff9b::5db8:d70e"])
    )


@pytest.mark.parametrize(
    ("key", "first", "url", "sent"),
    [
        ("CDN.example", "https://cdn.example", "https://cdn.example/b", True),
        ("cdn.example", "http://cdn.example", "https://cdn.example", True),
        ("cdn.example", "https://shop.example", "https://cdn.example", True),
        ("cdn.example", "https://cdn.example", "http://cdn.example", False),
        ("cdn.example", "https://cdn.example", "https://cdn.example:8443", False),
        ("cdn.example", "https://cdn.example", "https://sub.cdn.example", False),
        ("cdn.example:8443", "https://cdn.example", "https://cdn.example", False),
        ("https://cdn.example/", "https://cdn.example", "https://cdn.example", True),
        ("https://cdn.example", "http://cdn.example", "http://cdn.example", False),
    ],
)
def test_headers_go_only_to_their_host(key, first, url, sent):
    headers = HostHeaders({key: {"X-Key": "hush"}}).for_request(Url.parse(url), Url.parse(first))
    assert ("X-Key" in headers) is sent


@pytest.mark.parametrize("setting", [{"cdn.example/img": {}}, {"cdn.example": {"X-Key": "hush\r\nHost: b"}}])
def test_wrong_headers_are_refused_without_being_repeated(setting):
    with pytest.raises(UsageError, match="fetch_headers") as caught:
        HostHeaders(setting)
    assert "hush" not in str(caught.value)
